"""Compares a snapshot that Agent-Sandbox has written with its template, and refreshes it. This module does no I/O."""

from controllers.sandbox.env.normal_form import normal_form
from controllers.sandbox.env.problems import Problem, some
from controllers.sandbox.env.render import Inputs, materialize_from_member, render_sandbox_pool
from controllers.sandbox.env.revision_hash import revision_hash
from controllers.sandbox.env.spec import RENDERED_FIELDS, auto_updates, snapshot_hash
from controllers.sandbox.env.validation import RenderError
from controllers.sandbox.fields import dig, map_at
from controllers.sandbox.kinds import HASH_LABEL, Json
from kit import Object
from kit.objects import changed_fields, deep_copy
from kit.runtime import shortened

SNAPSHOT_OUTDATED = "SnapshotOutdated"


def refreshed_pool(env: Object, template: Object, member: Json, has_pull_secret: bool) -> Object:
    """Render the pool of a snapshot that follows its template. Raise `RenderError` if the inputs are invalid.

    Whatever has not changed stays as the snapshot spells it, so that an up-to-date snapshot keeps its pool's spec.
    """
    pool = render_sandbox_pool(Inputs(env, template, member, has_pull_secret))
    spec, stored = pool["spec"], materialize_from_member(env, member, has_pull_secret)["spec"]
    _keep_extra_metadata(spec, stored)
    new, old = normal_form(spec), normal_form(stored)
    for name in RENDERED_FIELDS:
        if new.get(name) == old.get(name):
            spec.pop(name, None)
            spec |= {name: stored[name]} if name in stored else {}

    # Agent-Sandbox's hashes differ from ours for the same content. While idle Pods would be the same, the snapshot's
    # hash is kept, because a new one would replace them all. The snapshot is compared as it is stored, so that
    # a pull Secret that has come or gone since then does replace them.
    if revision_hash(new) == revision_hash(normal_form(member["spec"])):
        pool.metadata["labels"][HASH_LABEL] = snapshot_hash(member)
    if "template" in spec and (pod_labels := map_at(spec, "template", "metadata", "labels")) is not None:
        pod_labels[HASH_LABEL] = pool.labels[HASH_LABEL]
    return pool


def outdated_problem(
    env: Object, template: Object | None, member: Json, has_pull_secret: bool, pool: Object | None, *, refresh: bool
) -> Problem | None:
    """Return the problem of a snapshot that has a hash label, stays frozen, and differs from its render.

    `pool` is the member's pool after the sync, and `refresh` is the flag `--refresh-snapshots`.
    """
    if template is None or not snapshot_hash(member) or (refresh and auto_updates(env, member)):
        return None
    # With the flag, the pool may have followed its template for a while before `autoUpdate` was turned off.
    frozen = pool if refresh and pool is not None else materialize_from_member(env, member, has_pull_secret)
    try:
        rendered = refreshed_pool(env, template, member, has_pull_secret)
    except RenderError as error:
        return Problem(SNAPSHOT_OUTDATED, f"its snapshot cannot follow the template: {error}; {_way_out(env, member)}")
    if not (fields := changed_fields(normal_form(frozen["spec"]), normal_form(rendered["spec"]))):
        return None
    listed = some([shortened(f"spec.{each}", 100) for each in fields], ", ")
    return Problem(SNAPSHOT_OUTDATED, f"its snapshot is behind the template in {listed}; {_way_out(env, member)}")


def _way_out(env: Object, member: Json) -> str:
    first = "" if auto_updates(env, member) else "set updateStrategy.autoUpdate to true, and "
    return f"to make it follow, {first}run the controller with --refresh-snapshots or remove the member's spec.template"


def _keep_extra_metadata(spec: Json, stored: Json) -> None:
    """Add the Pod labels and annotations that only the snapshot has. Agent-Sandbox's plugins record quotas in them."""
    for name in ("labels", "annotations"):
        extra = dig(stored, "template", "metadata", name)
        if isinstance(extra, dict) and (rendered := map_at(spec, "template", "metadata", name)) is not None:
            rendered.update(deep_copy(extra) | rendered)
