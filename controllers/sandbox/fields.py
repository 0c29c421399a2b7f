"""Reads and edits nested fields. A Pod template has no schema, so these functions accept values of any shape."""

from collections.abc import Mapping
from typing import Any

from controllers.sandbox.kinds import Json


def dig(value: Any, *path: str) -> Any:
    """Return the value at `path`, or `None` if a field on the path is missing or its parent is not a map."""
    for name in path:
        if not isinstance(value, dict):
            return None
        value = value.get(name)
    return value


def map_at(value: Json, *path: str) -> Json | None:
    """Return the map at `path`, and create it if it is missing.

    Return `None` if a field on the path is not a map. Validation reports that mistake.
    """
    for name in path:
        if value.get(name) is None:
            value[name] = {}
        if not isinstance(value := value[name], dict):
            return None
    return value


def main_container(spec: Mapping[str, Any] | None) -> Json | None:
    containers = dig(spec, "template", "spec", "containers")
    return containers[0] if isinstance(containers, list) and containers and isinstance(containers[0], dict) else None
