"""What each member's pool should be, given what it is now. No I/O."""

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

# What `autoUpdate: false` holds still.
_HELD_SPEC = (*BODY, "templateName", "podCreationImagePolicy", "networkPolicy", "gateway")
_HELD_ANNOTATIONS = (TEMPLATE_NAME_ANNOTATION, TEMPLATE_VERSION_ANNOTATION)
NOT_OWNED = Problem("PoolNotOwned", "a SandboxPool of that name exists and is not this env's")


class Plan(NamedTuple):
    """What to apply, if anything, and why the member fails, if it does. One that fails may still be scaled."""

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
    """The controller, the webhook, `render` and `diff` all decide by this. `extract` gives our part of `live`."""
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
    """`pool`, but leaving as they are the parts of `live` that must stay. `ours` is what we have applied to `live`.

    A field that is ours is applied again, or it would be removed; one that is not is left out, or it would be taken.
    """
    pool = pool.copy()
    spec, our_spec = pool["spec"], ours.get("spec", {})
    # The values come from one version of the pool, and must not overwrite a newer one's.
    pool.metadata.update(uid=live.uid, resourceVersion=live.resource_version)
    if dig(member, "spec", "replicas") is None:
        _take(spec, our_spec, ("replicas",))
    if _is_held(env, member):
        _take(spec, our_spec, _HELD_SPEC)
        _take(pool.metadata["labels"], ours.labels, (HASH_LABEL,))
        _take(pool.metadata["annotations"], ours.annotations, _HELD_ANNOTATIONS)
        # The Pod template is atomic, so stamping it means setting all of it, whoever wrote it last.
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
