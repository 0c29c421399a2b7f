"""What somebody else does to the children: each one is deleted, and some of its fields are edited."""

import re
from collections.abc import Iterator
from typing import Any

from kit.objects import Object
from kit.objects.codec import decode, encode
from kit.objects.paths import FieldPath
from kit.operator.children import SPARED
from kit.testing.explorer.comparison import Noise
from kit.testing.explorer.inputs import Inputs
from kit.testing.explorer.snapshot import Snapshot
from kit.testing.explorer.steps import Tamper
from kit.testing.explorer.values import next_base64, next_value

_NOT_EDITED = {
    *("apiVersion", "kind", "metadata", "status", "name", "type", "immutable"),
    *("matchLabels", "serviceName", "volumeClaimTemplates", "clusterIP", "roleRef"),  # these cannot be changed
}
_PREFERRED = ("replicas", "image", "targetPort", "value")
_KEYWORD = re.compile(r"[A-Z][A-Za-z]*")  # such as TCP or Always, which has no next value


def tamperings(inputs: Inputs, snapshot: Snapshot, child: Object, noise: Noise) -> Iterator[Tamper]:
    """The deletion comes first. Then there is one edit for each part of the child that the controller has sent."""
    title = snapshot.title(child)
    entry = snapshot.entries.get(title)
    if entry is None or child.kind in SPARED or child.deleting:
        return
    deletion = Tamper(inputs, child.kind, child.namespace, child.name, expects_repair=not entry.is_left_out)
    yield deletion
    # A controller cannot know what a generated password was, so it rightly never writes that Secret again.
    # The same goes for any Secret that it makes with a plain create.
    is_generated = child["kind"] == "Secret" and any(each == title and path[0] == "data" for each, path in noise.leaves)
    request = snapshot.children[child.uid]
    if entry.is_left_out or is_generated or (child["kind"] == "Secret" and request.method == "POST"):
        return
    edits: dict[FieldPath, Any]
    if child["kind"] == "Secret":
        data = (child.get("data") or {}).items()
        edits = {("data", key): next_base64(it) for key, it in data}
    else:
        edits = {path: _edited(path, it) for path, it in _sent(decode(request.body or b"{}"), child, ())}
    parts: dict[FieldPath, FieldPath] = {}
    for path in sorted(edits, key=lambda each: each[-1] not in _PREFERRED):
        parts.setdefault(path[: 2 if path[0] == "spec" else 1], path)
    for path in parts.values():
        yield Tamper(inputs, child.kind, child.namespace, child.name, path, encode(edits[path]))


def _edited(path: FieldPath, value: Any) -> Any:
    """Free text stays whole, so that a Secret's value in it is still recognised and kept out of the report."""
    return f"{value}2" if isinstance(value, str) and (path[0] == "data" or "containers" in path) else next_value(value)


def _sent(sent: Any, live: Any, path: FieldPath) -> Iterator[tuple[FieldPath, Any]]:
    """The scalars that the live object still has as the controller has sent them."""
    if isinstance(sent, dict) and isinstance(live, dict):
        for name in sent:
            if name in live and (name not in _NOT_EDITED or path == ("data",)):
                yield from _sent(sent[name], live[name], (*path, name))
    elif isinstance(sent, list) and isinstance(live, list):
        for index, pair in enumerate(zip(sent, live, strict=False)):
            yield from _sent(*pair, (*path, index))
    elif sent == live and sent is not None and (path[0] == "data" or not _KEYWORD.fullmatch(str(sent))):
        yield path, sent
