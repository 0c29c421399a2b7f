"""What each member's pool should be, given what it is now. No I/O."""

from collections.abc import Mapping
from typing import Any

from controllers.sandbox import kinds
from controllers.sandbox.fields import BODY, dig, is_snapshot, update_strategy
from controllers.sandbox.kinds import Json
from controllers.sandbox.pull_secret import stamp
from controllers.sandbox.render import Inputs, materialize_from_member, render_sandbox_pool
from controllers.sandbox.validation import validate_pool
from kit import Object
from kit.objects import deep_copy

# What `autoUpdate: false` holds still.
_HELD_SPEC = (*BODY, "templateName", "podCreationImagePolicy", "networkPolicy", "gateway")
_HELD_ANNOTATIONS = (kinds.TEMPLATE_NAME_ANNOTATION, kinds.TEMPLATE_VERSION_ANNOTATION)


def new_pool(env: Object, template: Object | None, member: Json, has_pull_secret: bool) -> Object:
    """The pool to create for a member, by either path. Raises `RenderError`."""
    if is_snapshot(member):
        pool = materialize_from_member(env, member, has_pull_secret)
    else:
        pool = render_sandbox_pool(Inputs(env, template, member, has_pull_secret))
    validate_pool(pool)
    return pool


def keeps_live_values(env: Object, member: Json) -> bool:
    return dig(member, "spec", "replicas") is None or _is_held(env, member)


def with_live_values(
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
        _take(pool.metadata["labels"], ours.labels, (kinds.HASH_LABEL,))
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
