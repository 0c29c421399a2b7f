"""Reading envs, members and pool specs. A Pod template has no schema, so nothing here trusts its shape."""

from collections.abc import Mapping
from typing import Any

from controllers.sandbox.kinds import Json


def dig(value: Any, *path: str) -> Any:
    """The value at `path`, or `None` if the way there is missing or is not all maps."""
    for name in path:
        value = value.get(name) if isinstance(value, dict) else None
    return value


def map_at(value: Json, *path: str) -> Json | None:
    """The map at `path`, made if it is absent. `None` if something else is in the way, which validation reports."""
    for name in path:
        if value.get(name) is None:
            value[name] = {}
        if not isinstance(value := value[name], dict):
            return None
    return value


def main_container(spec: Mapping[str, Any] | None) -> Json | None:
    containers = dig(spec, "template", "spec", "containers")
    return containers[0] if isinstance(containers, list) and containers and isinstance(containers[0], dict) else None
