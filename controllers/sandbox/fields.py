"""Reading envs, members and pool specs. A Pod template has no schema, so nothing here trusts its shape."""

from collections.abc import Mapping
from typing import Any

from controllers.sandbox.kinds import Json

AGENT_NAME = "sandbox-controller"
DEFAULT_CLUSTER_ID = "local"
BODY = ("template", "idleImage", "runtimes")
TIMEOUTS = ("defaultStartupTimeout", "defaultIdleTimeout")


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


def is_snapshot(member: Json) -> bool:
    containers = dig(member, "spec", "template", "spec", "containers")
    return isinstance(containers, list) and bool(containers)


def template_name(env: Json) -> str:
    return dig(env, "spec", "templateRef", "name") or ""


def segments(env: Json) -> dict[str, list[Json]]:
    """The members of each cluster id."""
    return {each["clusterID"]: each.get("members") or [] for each in dig(env, "spec", "clusters") or ()}


def update_strategy(env: Json, member: Json, name: str, default: Any) -> Any:
    """The member's value, else the env's, else the default. `false` and `0` count as set."""
    values = (dig(member, "config", "updateStrategy", name), dig(env, "spec", "overrides", "updateStrategy", name))
    return next((value for value in values if value is not None), default)
