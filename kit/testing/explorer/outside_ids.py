"""The ids that an outside system hands out. A fake often counts them up, so they tell only what was made before."""

import re
from collections.abc import Iterator
from typing import Any

_ID = re.compile(r"(?=.*[A-Za-z])(?=.*\d)[\w:/.@-]+")
_DEEPEST = 3


class OutsideIds:
    """A text counts as an id if a call has returned it, it has letters and digits, and no call was given it before."""

    def __init__(self) -> None:
        self._given: set[str] = set()
        self._ids: dict[str, bool] = {}  # each with whether the outside system's state has ever shown it

    def note(self, arguments: Any, result: Any) -> None:
        self._given.update(each for each in _texts(arguments) if each not in self._ids)
        for text in _texts(result):
            if text not in self._given and _ID.fullmatch(text):
                self._ids.setdefault(text, False)

    def meanings(self, state: bytes | None, inputs: bytes) -> dict[bytes, bytes]:
        """The ids that `state` shows are numbered anew. A text that the user has written, in `inputs`, is no id."""
        found, count = {}, 0
        for text, was_shown in self._ids.items():
            if (encoded := text.encode()) in inputs:
                continue
            if b'"%s"' % encoded in (state or b""):
                self._ids[text], count = True, count + 1
                found[encoded] = b"(id number %d)" % count
            else:
                found[encoded] = b"(an id that is gone)" if was_shown else b"(an id)"
        return found


def _texts(value: Any, depth: int = 0) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif depth < _DEEPEST:
        if isinstance(value, dict):
            value = [*value, *value.values()]
        elif not isinstance(value, list | tuple):
            names = getattr(value, "__dict__", None) or getattr(value, "__slots__", ())
            value = [getattr(value, name, None) for name in names]
        for inner in value:
            yield from _texts(inner, depth + 1)
