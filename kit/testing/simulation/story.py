"""What happened in a run, as numbered lines. They are put into words only if somebody reads them."""

import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from kit.objects.codec import encode, same
from kit.testing.calls import Call
from kit.testing.fake.storage import Revision

LOOPS = 10
MOST_FIELDS = 3
_UNTOLD = ("resourceVersion", "generation", "deletionGracePeriodSeconds", "lastTransitionTime")


class Write(NamedTuple):
    """`call` is `None` for the garbage collector and the stand-ins for workloads."""

    who: str
    call: Call | None
    status: int
    revisions: Sequence[Revision]

    def __str__(self) -> str:
        effects = "; ".join(map(_effect, self.revisions))
        if self.call is None:
            return f"{self.who}: {effects}"
        if self.status >= 400:
            return f"{self.who}: {self.call} is answered {self.status}"
        return f"{self.who}: {effects or f'{self.call} changes nothing'}"


Line = str | Write


def cut(text: str, length: int) -> str:
    """It leaves no part of a word. That part could be of a Secret's value, which is recognised only as a whole."""
    return text if len(text) <= length else re.sub(r"[^\s\"',:{\[(]*$", "", text[:length]) + "…"


def numbered(story: Sequence[Line]) -> str:
    lines = [str(line) for line in story]
    if loop := _loop([re.sub(r"[0-9a-f]*\d[0-9a-f]*", "", line) for line in lines]):
        start, length = loop
        lines[start + max(2 * length, 3) :] = [f"and so on, {len(lines) - start} lines in all"]
    return "\n".join(f"{number:3}. {line}" for number, line in enumerate(lines, 1))


def _loop(shapes: list[str]) -> tuple[int, int] | None:
    """Where the story begins to repeat itself until its end, and every how many lines."""
    for length in range(1, min(len(shapes) // LOOPS, 50)):
        start = len(shapes) - length
        while start and shapes[start - 1] == shapes[start - 1 + length]:
            start -= 1
        if len(shapes) - start >= LOOPS * length:
            return start, length
    return None


def _effect(revision: Revision) -> str:
    either = revision.new or revision.old
    assert either is not None
    new, title = either.obj, f"{either.obj['kind']} {either.obj.name}"
    if revision.old is None:
        return f"creates {title}"
    if revision.new is None:
        if new.deleting and new.metadata.get("finalizers"):
            return f"takes the last finalizer off {title}, which is then gone"
        return f"removes {title}" if new.deleting else f"deletes {title}"
    if new.deleting and not revision.old.obj.deleting:
        awaited = new.metadata.get("finalizers", ["the kubelet" if new["kind"] == "Pod" else "its contents"])
        return f"deletes {title}, which waits for {', '.join(awaited)}"
    changes = list(_changes(revision.old.obj, new, "", hidden=new["kind"] == "Secret"))
    more = [f"and {len(changes) - MOST_FIELDS} more"] if len(changes) > MOST_FIELDS else []
    return f"changes {title}: {', '.join(changes[:MOST_FIELDS] + more) or 'its managers'}"


def _changes(old: Any, new: Any, path: str, *, hidden: bool) -> Iterator[str]:
    if isinstance(new, dict) and isinstance(old, dict | None):
        for name in sorted((old or {}).keys() | new.keys()):
            if name not in _UNTOLD:
                yield from _changes((old or {}).get(name), new.get(name), f"{path}.{name}", hidden=hidden)
    elif isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        for index, pair in enumerate(zip(old, new, strict=True)):
            yield from _changes(*pair, f"{path}[{index}]", hidden=hidden)
    elif not same(old, new):
        text = "…" if hidden else encode(new).decode()
        yield f"{path[1:]} is removed" if new is None else f"{path[1:]} = {cut(text, 60)}"
