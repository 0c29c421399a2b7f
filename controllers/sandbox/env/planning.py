"""Decides what to apply to a member's pool, given the live pool. This module does no I/O."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from controllers.sandbox.env.problems import RENDER_FAILED, Problem
from controllers.sandbox.env.pull_secret import stamp
from controllers.sandbox.env.render import Inputs, materialize_from_member, render_sandbox_pool
from controllers.sandbox.env.snapshots import refreshed_pool
from controllers.sandbox.env.spec import BODY, auto_updates, is_snapshot, snapshot_hash, template_name
from controllers.sandbox.env.validation import RenderError, validate_pool
from controllers.sandbox.fields import dig
from controllers.sandbox.kinds import HASH_LABEL, TEMPLATE_NAME_ANNOTATION, TEMPLATE_VERSION_ANNOTATION, Json
from kit import Object
from kit.objects import deep_copy, is_owned_by

# With `autoUpdate: false`, these spec fields and annotations keep their live values.
_HELD_SPEC = (*BODY, "templateName", "podCreationImagePolicy", "networkPolicy", "gateway")
_HELD_ANNOTATIONS = (TEMPLATE_NAME_ANNOTATION, TEMPLATE_VERSION_ANNOTATION)
NOT_OWNED = Problem("PoolNotOwned", "a SandboxPool of that name exists and is not this env's")


class Plan(NamedTuple):
    """The pool to apply, if any, and the member's problem, if any.

    A plan can have both, because the pool of a member that fails to render can still be scaled.
    """

    pool: Object | None
    problem: Problem | None = None


def plan_member(
    env: Object,
    template: Object | None,
    member: Json,
    has_pull_secret: bool,
    live: Object | None = None,
    extract: Callable[[Object], Object] = Object.copy,
    *,
    refresh_snapshots: bool = False,
) -> Plan:
    """Plan one member's pool. The controller, the webhook, `render` and `diff` all use this function.

    `extract` returns the fields of `live` that the controller's field manager owns.
    """
    has_snapshot = is_snapshot(member)
    is_frozen = has_snapshot and not (refresh_snapshots and snapshot_hash(member))
    is_held = not is_frozen and not auto_updates(env, member)
    # A held snapshot does not depend on its template. A missing pool is made from the snapshot. An existing pool keeps
    # its live values, because it may have followed the template since the snapshot was written.
    is_held_snapshot = is_held and has_snapshot
    if is_frozen or (is_held_snapshot and live is None):
        pool, problem = _validated(lambda: materialize_from_member(env, member, has_pull_secret))
    else:
        pool, problem = _rendered(env, template, member, has_pull_secret)
        problem = None if is_held_snapshot else problem
    replicas = dig(member, "spec", "replicas")
    if live is None:
        return Plan(pool, problem)
    if not is_owned_by(live, env):
        return Plan(None, problem or NOT_OWNED)
    if live.deleting or (pool is None and replicas in (None, dig(live, "spec", "replicas"))):
        return Plan(None, problem)
    if pool is None:
        ours = extract(live)
        ours.setdefault("spec", {})["replicas"] = replicas
        return Plan(ours, problem)
    if replicas is None or is_held:
        return Plan(_with_live_values(pool, env, member, live, extract(live), has_pull_secret, is_held=is_held))
    return Plan(pool)


def _rendered(env: Object, template: Object | None, member: Json, has_pull_secret: bool) -> Plan:
    if template is None:
        return Plan(None, Problem("TemplateNotFound", f'SandboxTemplate "{template_name(env)}" does not exist'))
    if is_snapshot(member):
        return _validated(lambda: refreshed_pool(env, template, member, has_pull_secret))
    return _validated(lambda: render_sandbox_pool(Inputs(env, template, member, has_pull_secret)))


def _validated(build: Callable[[], Object]) -> Plan:
    try:
        validate_pool(pool := build())
    except RenderError as error:
        return Plan(None, Problem(RENDER_FAILED, str(error)))
    return Plan(pool)


def _with_live_values(
    pool: Object, env: Object, member: Json, live: Object, ours: Object, has_pull_secret: bool, *, is_held: bool
) -> Object:
    """Return a copy of `pool` that does not change the fields of `live` that must keep their values.

    `ours` holds the fields of `live` that the controller owns. Such a field is applied again, because server-side apply
    would otherwise remove it. Any other field is left out, because applying it would take over its ownership.
    """
    pool = pool.copy()
    spec, our_spec = pool["spec"], ours.get("spec", {})
    # The values come from this version of the pool, so preconditions keep them from overwriting a newer version.
    pool.metadata.update(uid=live.uid, resourceVersion=live.resource_version)
    if dig(member, "spec", "replicas") is None:
        _take(spec, our_spec, ("replicas",))
    if is_held:
        _take(spec, our_spec, _HELD_SPEC)
        _take(pool.metadata["labels"], ours.labels, (HASH_LABEL,))
        _take(pool.metadata["annotations"], ours.annotations, _HELD_ANNOTATIONS)
        # The Pod template is an atomic field. To add or remove the pull Secret, the whole template must be applied,
        # even if another field manager wrote it last.
        stamped = deep_copy({"template": dig(live, "spec", "template")})
        stamp(stamped, env.name, has_pull_secret)
        if stamped["template"] != dig(live, "spec", "template"):
            spec |= stamped
    return pool


def _take(target: Json, source: Mapping[str, Any], names: tuple[str, ...]) -> None:
    for name in names:
        target.pop(name, None)
        if name in source:
            target[name] = source[name]
