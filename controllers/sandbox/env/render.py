"""Renders a pool from an env, one of its members and a template.

This module does no I/O, and a rendered pool shares no mutable value with the inputs.
"""

from collections.abc import Mapping
from dataclasses import dataclass

from controllers.sandbox.env.pool_spec import rendered_spec
from controllers.sandbox.env.pull_secret import stamp
from controllers.sandbox.env.validation import RenderError
from controllers.sandbox.fields import dig
from controllers.sandbox.kinds import (
    ENV,
    ENV_LABEL,
    HASH_LABEL,
    LAST_APPLIED_ANNOTATION,
    NODE_SELECTOR_ANNOTATION,
    POOL,
    SCALING_GROUP_LABEL,
    TEAM_LABEL,
    TEMPLATE_NAME_ANNOTATION,
    TEMPLATE_VERSION_ANNOTATION,
    USER_LABEL,
    Json,
)
from kit import Object
from kit.objects import owner_reference, without_nulls

_UNSYNCED_LABELS = ("agentbox.io/sync-source",)
_UNSYNCED_ANNOTATIONS = (
    "agentbox.navix.sh/docs",
    "agentbox.navix.sh/pool-docs",
    LAST_APPLIED_ANNOTATION,
    NODE_SELECTOR_ANNOTATION,
)


@dataclass(frozen=True)
class Inputs:
    """The objects that one pool is rendered from. `member` is an item of the env's `spec.clusters[].members`."""

    env: Json | None
    template: Json | None
    member: Json
    image_pull_secret_exists: bool = False


def render_sandbox_pool(inputs: Inputs) -> Object:
    """Render the whole pool of a member that follows its template. Raise `RenderError` if the inputs are invalid."""
    if inputs.env is None:
        raise RenderError("env is missing")
    if inputs.template is None:
        raise RenderError("template is missing")
    if not inputs.member.get("name"):
        raise RenderError("the member's name is empty")
    env, template, member = Object(inputs.env), Object(inputs.template), inputs.member
    spec, revision = rendered_spec(env, template, member, inputs.image_pull_secret_exists)
    spec["replicas"] = dig(member, "spec", "replicas")

    env_labels = env.labels
    labels = {key: env_labels[key] for key in (TEAM_LABEL, USER_LABEL) if env_labels.get(key)}
    labels |= _inherited(template, member, "labels", _UNSYNCED_LABELS) | {HASH_LABEL: revision}

    annotations = _inherited(template, member, "annotations", _UNSYNCED_ANNOTATIONS)
    annotations[TEMPLATE_NAME_ANNOTATION] = template.name
    annotations.pop(TEMPLATE_VERSION_ANNOTATION, None)
    if version := dig(template, "spec", "version"):
        annotations[TEMPLATE_VERSION_ANNOTATION] = version
    return _pool(env, member, spec, labels, annotations)


def materialize_from_member(env: Json, member: Json, ips_exists: bool) -> Object:
    """Build the pool of a member that is a frozen snapshot. No override applies, and no hash label is added."""
    env = Object(env)
    spec = without_nulls(member.get("spec") or {})
    stamp(spec, env.name, ips_exists)
    labels, annotations = (dict(dig(member, "metadata", name) or {}) for name in ("labels", "annotations"))
    return _pool(env, member, spec, labels, annotations)


def owner_reference_for_env(env: Json) -> Json:
    """Return the owner reference that each of the env's pools gets."""
    return owner_reference(Object(env, apiVersion=ENV.api_version, kind=ENV.name))


def merge_owned_map_keys(dst: dict[str, str] | None, desired: Mapping[str, str] | None) -> dict[str, str]:
    """Set each desired key in `dst`, remove no key, and return `dst`. If `dst` is `None`, return a new map."""
    dst = {} if dst is None else dst
    dst.update(desired or {})
    return dst


def _inherited(template: Object, member: Json, name: str, unsynced: tuple[str, ...]) -> dict[str, str]:
    """Merge the labels or the annotations of the template, the member's `metadata` and the member's `config`.

    Where they have the same key, the later one in that list wins.
    """
    merged = {key: value for key, value in (template.metadata.get(name) or {}).items() if key not in unsynced}
    for part in ("metadata", "config"):
        if part in member:
            merge_owned_map_keys(merged, dig(member, part, name))
    return merged


def _pool(env: Object, member: Json, spec: Json, labels: dict[str, str], annotations: dict[str, str]) -> Object:
    labels[ENV_LABEL] = env.name
    if group := dig(member, "config", "scalingGroup"):
        labels[SCALING_GROUP_LABEL] = group
    spec["replicas"] = spec.get("replicas") or 0
    metadata: Json = {"labels": labels} | ({"annotations": annotations} if annotations else {})
    metadata["ownerReferences"] = [owner_reference_for_env(env)]
    return POOL.new(member.get("name", ""), namespace=env.namespace, metadata=metadata, spec=spec)
