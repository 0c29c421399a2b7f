"""Finds the fields of an env or a template that are set, but that the controller does not act on."""

import functools
from collections.abc import Iterator
from typing import Any, NamedTuple

from controllers.sandbox.env.spec import is_snapshot, segments, snapshot_hash
from controllers.sandbox.env.spec_parts import Part, env_spec, groups_of, members_of
from controllers.sandbox.fields import dig
from controllers.sandbox.kinds import ENV, NODE_SELECTOR_ANNOTATION, Json, schemas
from controllers.sandbox.settings import Settings

_NOT_ENFORCED = "--run-pools does not restrict or inspect a sandbox's traffic; use a Kubernetes NetworkPolicy"
_STORED_ONLY = "sandbox-controller only stores this for other programs"
_NOT_A_SNAPSHOT = (
    "a member with no containers in spec.template follows the template; delete this, or use spec.overrides"
)
_FROZEN = "a frozen snapshot is used as it is; remove the member's spec.template to render it"
_NO_AUTOSCALER = "only a controller with --run-pools scales pools"
_NO_PROBES = "--run-pools does not probe or configure a runtime"

_MEMBER_BOUNDS = ("config.minReplicas", "config.maxReplicas")
_STORED_NUMBERS = ("multiplier", "priority", "scaleUpPriority", "scaleDownPriority")
_STORED_IN_CONFIG = tuple(("config", name) for name in ("instanceType", *_STORED_NUMBERS))
_STORED_IN_POLICIES = (
    "scaleUpPolicy.mode",
    "scaleUpPolicy.saturationCooldownSeconds",
    "scaleDownPolicy.protectionWindowSeconds",
)
_RUNTIME_SETTINGS = ("readinessProbe", "logDir", "config")
_SELECTOR = ("metadata", "annotations", NODE_SELECTOR_ANNOTATION)


class UnusedField(NamedTuple):
    """A field that has no effect. `steps` leads to it from `part`, and `owner` is what it has no effect for."""

    part: Part
    steps: tuple[str, ...]
    reason: str
    owner: Part


def unused_in_template(template: Json, settings: Settings) -> Iterator[UnusedField]:
    whole = Part(template, ())
    yield from _unused(whole, "any env can use any template", "spec.visibility")
    yield from _unused(whole, "only a member's metadata.annotations can select nodes", _SELECTOR)
    if settings.run_pools:
        yield from _in_runtimes(whole)


def unused_in_env(env: Json, settings: Settings) -> Iterator[UnusedField]:
    """Yield the unused fields, the ones that bear on security first. Other clusters' members are not looked at."""
    spec, members = env_spec(env), list(members_of(env, settings.cluster_id))
    if settings.run_pools:
        yield from _unused(spec, _NOT_ENFORCED, "overrides.networkPolicy", "overrides.gateway")
        for member in (each for each in members if _is_frozen(each, settings)):
            yield from _unused(member, _NOT_ENFORCED, "spec.networkPolicy", "spec.gateway")
            yield from _in_runtimes(member)
    yield from _unused(spec, _STORED_ONLY, "templateRef.version", "mode", "defaults")
    for member in members:
        if "config" in member.value:
            yield from _unused(member, _STORED_ONLY, *_STORED_IN_CONFIG)
        if _is_frozen(member, settings):
            yield from _of_frozen_member(spec, member)
        elif (fields := _fields_in(member, "spec", but=("replicas",))) and not is_snapshot(member.value):
            yield from _unused(member, _NOT_A_SNAPSHOT, *fields)
    if "autoscaling" in spec.value or any("config" in each.value for each in members):
        yield from _in_autoscaling(env, members, settings)


def _is_frozen(member: Part, settings: Settings) -> bool:
    return is_snapshot(member.value) and not (settings.refresh_snapshots and snapshot_hash(member.value))


def _of_frozen_member(spec: Part, member: Part) -> Iterator[UnusedField]:
    reason = f"{_FROZEN}, or pass --refresh-snapshots" if snapshot_hash(member.value) else _FROZEN
    strategy = ("updateStrategy.autoUpdate", "updateStrategy.maxUnavailable")
    overrides = _fields_in(spec, "overrides", but=("updateStrategy",))
    config = ("labels", "annotations", "inlineResources", *strategy)
    yield from _unused(spec, reason, *overrides, *(f"overrides.{name}" for name in strategy), owner=member)
    yield from _unused(member, reason, *(f"config.{name}" for name in config), _SELECTOR)


def _in_runtimes(parent: Part) -> Iterator[UnusedField]:
    for runtime in parent.items("runtime", "spec", "runtimes"):
        yield from _unused(runtime, _NO_PROBES, *_RUNTIME_SETTINGS)


def _in_autoscaling(env: Json, members: list[Part], settings: Settings) -> Iterator[UnusedField]:
    named = {dig(each, "config", "scalingGroup") for listed in segments(env).values() for each in listed}
    enabled = set()
    for group in groups_of(env):
        fields = _fields_in(group, but=("name",))
        if not settings.run_pools:
            yield from _unused(group, _NO_AUTOSCALER, *fields)
        elif not group.value.get("enabled"):
            yield from _unused(group, "the group is not enabled", *fields)
        elif group.name not in named:
            yield from _unused(group, "no member's config.scalingGroup names the group", *fields)
        else:
            enabled.add(group.name)
            yield from _unused(group, _STORED_ONLY, *_STORED_IN_POLICIES)
    for member in members:
        if not settings.run_pools:
            yield from _unused(member, _NO_AUTOSCALER, *_MEMBER_BOUNDS)
        elif dig(member.value, "config", "scalingGroup") not in enabled:
            yield from _unused(member, "the member is in no enabled autoscaling group", *_MEMBER_BOUNDS)
        elif dig(member.value, "spec", "replicas") is not None:
            reason = "a member that sets spec.replicas is never scaled"
            yield from _unused(env_spec(env), reason, "autoscaling", owner=member)
            yield from _unused(member, reason, *_MEMBER_BOUNDS)


def _fields_in(part: Part, *steps: str, but: tuple[str, ...]) -> list[tuple[str, ...]]:
    return [(*steps, name) for name in dig(part.value, *steps) or () if name not in but]


def _unused(
    part: Part, reason: str, *fields: str | tuple[str, ...], owner: Part | None = None
) -> Iterator[UnusedField]:
    """Yield those of the part's `fields` that are set. A field is given as its steps, or as a name with dots."""
    for field in fields:
        steps = tuple(field.split(".")) if isinstance(field, str) else field
        value = dig(part.value, *steps)
        if value is not None and value not in ("", [], {}, dig(_neutral_values(), part.noun, *steps)):
            yield UnusedField(part, steps, reason, owner or part)


@functools.cache
def _neutral_values() -> dict[str, Any]:
    """Return, for each kind of part, the values that ask for nothing: the CRD's defaults, and switches that are off."""
    off = {"gateway": {"enabled": False}, "updateStrategy": {"autoUpdate": False}}
    zeros = dict.fromkeys((*_STORED_NUMBERS, "minReplicas", "maxReplicas"), 0)
    member = {"spec": off, "config": off | zeros}
    spec = {"overrides": off, "clusters": [{"members": [member]}], "autoscaling": {"groups": [{}]}}
    spec = schemas()[ENV.name].with_defaults({"spec": spec})["spec"]
    return {"spec": spec, "member": spec["clusters"][0]["members"][0], "group": spec["autoscaling"]["groups"][0]}
