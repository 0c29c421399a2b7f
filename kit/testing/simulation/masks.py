"""The paths that a test leaves out of every comparison."""

import re
from typing import Any

OUTSIDE = "outside"
_MASK = re.compile(r"(?:(\w+):)?((?:\.?(?:[^.\[\]:]+|\[[^\]]+\]))*)")


class Mask:
    """`status.note`, `Widget:metadata.annotations[a.example/b]`, `ConfigMap:` or `outside:buckets.*.made`."""

    def __init__(self, text: str) -> None:
        found = _MASK.fullmatch(text)
        if not (found and text):
            raise ValueError(f"{text!r} is not a mask, such as status.note or Widget:metadata.labels[a.example/b]")
        self.kind = found[1]
        self.path = [bracketed or plain for bracketed, plain in re.findall(r"\[([^\]]+)\]|([^.\[\]]+)", found[2])]

    def hide(self, kind: str, value: Any) -> Any:
        return _without(value, self.path) if self.kind == kind or (not self.kind and kind != OUTSIDE) else value


def _without(value: Any, path: list[str]) -> Any:
    if not path:
        return None
    if isinstance(value, list):
        return [_without(item, path) for item in value]
    if not isinstance(value, dict):
        return value
    hidden = {name: _without(inner, path[1:]) for name, inner in value.items() if path[0] in ("*", name)}
    return {name: inner for name, inner in (value | hidden).items() if name not in hidden or inner not in (None, {})}
