"""Decides what to apply to a member's pool, given the live pool. This module does no I/O."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from controllers.sandbox.env.problems import Problem
from controllers.sandbox.env.pull_secret import stamp
from controllers.sandbox.env.render import Inputs, materialize_from_member, render_sandbox_pool
from controllers.sandbox.env.spec import BODY, is_snapshot, template_name, update_strategy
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
) -> Plan:
    """Plan one member's pool. The controller, the webhook, `render` and `diff` all use this function.

    `extract` returns the fields of `live` that the controller's field manager owns.
    """
    pool, problem = _new_pool(env, template, member, has_pull_secret)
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
    if replicas is None or _is_held(env, member):
        return Plan(_with_live_values(pool, env, member, live, extract(live), has_pull_secret))
    return Plan(pool)


def _new_pool(env: Object, template: Object | None, member: Json, has_pull_secret: bool) -> Plan:
    try:
        if is_snapshot(member):
            pool = materialize_from_member(env, member, has_pull_secret)
        elif template is None:
            return Plan(None, Problem("TemplateNotFound", f'SandboxTemplate "{template_name(env)}" does not exist'))
        else:
            pool = render_sandbox_pool(Inputs(env, template, member, has_pull_secret))
        validate_pool(pool)
    except RenderError as error:
        return Plan(None, Problem("RenderFailed", str(error)))
    return Plan(pool)


def _with_live_values(
    pool: Object, env: Object, member: Json, live: Object, ours: Object, has_pull_secret: bool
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
    if _is_held(env, member):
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


def _is_held(env: Object, member: Json) -> bool:
    return not is_snapshot(member) and not update_strategy(env, member, "autoUpdate", True)


def _take(target: Json, source: Mapping[str, Any], names: tuple[str, ...]) -> None:
    for name in names:
        target.pop(name, None)
        if name in source:
            target[name] = source[name]
