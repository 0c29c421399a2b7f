"""Tells whether an object that another owner made already says what this owner wants, so that both can use it."""

import base64
from typing import Any

from kit.objects import Object, without_nulls
from kit.objects.object import SECRET, content_of


def has_content(live: Object, wanted: Object) -> bool:
    """Return whether `live` has each label, annotation and other value that `wanted` sets, apart from its status."""
    metadata = {"labels": dict(wanted.labels), "annotations": dict(wanted.annotations)}
    content = without_nulls(content_of(wanted) | {"metadata": metadata, "status": None})
    if wanted.kind == SECRET:
        for key, text in content.pop("stringData", {}).items():
            content.setdefault("data", {})[key] = base64.b64encode(str(text).encode()).decode()
    return _includes(live, content)


def _includes(live: Any, wanted: Any) -> bool:
    """The server adds defaults to a map, and leaves out zero values."""
    if isinstance(live, dict) and isinstance(wanted, dict):
        return all(_includes(live[name], each) if name in live else not each for name, each in wanted.items())
    if isinstance(live, list) and isinstance(wanted, list):
        return len(live) == len(wanted) and all(map(_includes, live, wanted))
    return bool(live == wanted)
