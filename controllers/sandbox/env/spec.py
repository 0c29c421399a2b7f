"""Reads the fields of a SandboxEnv's spec and of its members."""

from typing import Any

from controllers.sandbox.fields import dig
from controllers.sandbox.kinds import HASH_LABEL, Json

BODY = ("template", "idleImage", "runtimes")
TIMEOUTS = ("defaultStartupTimeout", "defaultIdleTimeout")
# The fields of a pool's spec that rendering decides. `replicas` is not among them, because an autoscaler may own it.
RENDERED_FIELDS = (
    *BODY,
    *TIMEOUTS,
    "templateName",
    "podCreationImagePolicy",
    "maxUnavailable",
    "networkPolicy",
    "gateway",
)


def is_snapshot(member: Json) -> bool:
    containers = dig(member, "spec", "template", "spec", "containers")
    return isinstance(containers, list) and bool(containers)


def snapshot_hash(member: Json) -> str:
    """Return the hash label of a snapshot, or "". Agent-Sandbox sets that label when it stores a render in a member."""
    if not is_snapshot(member):
        return ""
    labels = (dig(each, "metadata", "labels", HASH_LABEL) for each in (dig(member, "spec", "template"), member))
    return next((each for each in labels if each and isinstance(each, str)), "")


def template_name(env: Json) -> str:
    return dig(env, "spec", "templateRef", "name") or ""


def segments(env: Json) -> dict[str, list[Json]]:
    """Return the members that the env lists for each cluster ID."""
    return {each["clusterID"]: each.get("members") or [] for each in dig(env, "spec", "clusters") or ()}


def update_strategy(env: Json, member: Json, name: str, default: Any) -> Any:
    """Return one `updateStrategy` field: the member's value if it is set, else the env's, else the default.

    `false` and `0` count as set.
    """
    if (value := dig(member, "config", "updateStrategy", name)) is None:
        value = dig(env, "spec", "overrides", "updateStrategy", name)
    return default if value is None else value


def auto_updates(env: Json, member: Json) -> bool:
    return bool(update_strategy(env, member, "autoUpdate", True))
