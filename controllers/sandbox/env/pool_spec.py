"""Renders a pool's spec and its revision hash. Members that have the same inputs share that work."""

from typing import Any

import msgspec

from controllers.sandbox.env.content_cache import cached_by_content
from controllers.sandbox.env.image_reference import is_image_reference
from controllers.sandbox.env.node_selector import add_node_selector
from controllers.sandbox.env.pod_fields import set_variable
from controllers.sandbox.env.pull_secret import is_stamped, stamp
from controllers.sandbox.env.revision_hash import revision_hash
from controllers.sandbox.env.spec import BODY, TIMEOUTS, update_strategy
from controllers.sandbox.env.validation import RenderError, check_timeouts
from controllers.sandbox.env.volumes import add_volumes
from controllers.sandbox.fields import dig, main_container, map_at
from controllers.sandbox.kinds import HASH_LABEL, NODE_SELECTOR_ANNOTATION, UNENFORCEABLE_ANNOTATION, Json
from kit import Object
from kit.objects import without_nulls

DEFAULT_MAX_UNAVAILABLE = "20%"
_VERBOSE_VARIABLE = "AGENTBOX_ENVD_VERBOSE"
_COPIED_OVERRIDES = ("podCreationImagePolicy", *TIMEOUTS, "networkPolicy", "gateway")


class _SpecInputs(msgspec.Struct, array_like=True):
    """All that a spec depends on. As JSON, it is the key of the cache. No schema need have checked the values."""

    copied_fields: Json
    image: Any
    resources: Any
    volumes: Any
    unenforceable_annotation: Any
    verbose: Any
    node_selector: Any
    misplaced_node_selector: Any
    has_pull_secret: Any
    # This is `None` unless the pull Secret has to be added or removed, so that different envs can have equal inputs.
    env_name: Any


def rendered_spec(env: Object, template: Object, member: Json, has_pull_secret: bool) -> tuple[Json, str]:
    """Return a new spec without `replicas`, and its revision hash. Raise `RenderError` if the inputs are invalid."""
    inputs = _inputs(env, template, member, has_pull_secret)
    try:
        key = msgspec.json.encode(inputs)
    except (TypeError, UnicodeEncodeError):  # a program has passed a value that is not plain JSON
        return _render(inputs)
    spec, revision = _render_encoded(key)
    return msgspec.json.decode(spec), revision


def _inputs(env: Object, template: Object, member: Json, has_pull_secret: bool) -> _SpecInputs:
    body, overrides = template.get("spec") or {}, dig(env, "spec", "overrides") or {}
    copied = {name: value for name in BODY if (value := body.get(name)) not in (None, [])}
    if overrides:
        copied |= {name: overrides[name] for name in _COPIED_OVERRIDES if overrides.get(name) not in (None, "")}
    copied["templateName"] = template.name
    copied["maxUnavailable"] = update_strategy(env, member, "maxUnavailable", DEFAULT_MAX_UNAVAILABLE)
    return _SpecInputs(
        copied_fields=copied,
        image=overrides.get("image"),
        resources=dig(member, "config", "inlineResources"),
        volumes=overrides.get("volumes"),
        unenforceable_annotation=template.annotations.get(UNENFORCEABLE_ANNOTATION, ""),
        # `envd` has no schema. A stored value of another type gets a warning, and does not stop the env from syncing.
        verbose=verbose if isinstance(verbose := dig(overrides, "envd", "verbose"), bool) else None,
        node_selector=dig(member, "metadata", "annotations", NODE_SELECTOR_ANNOTATION),
        misplaced_node_selector=dig(member, "config", "annotations", NODE_SELECTOR_ANNOTATION),
        has_pull_secret=has_pull_secret,
        env_name=env.name if has_pull_secret or is_stamped(copied, env.name) else None,
    )


@cached_by_content
def _render_encoded(inputs: bytes) -> tuple[bytes, str]:
    spec, revision = _render(msgspec.json.decode(inputs, type=_SpecInputs))
    return msgspec.json.encode(spec), revision


def _render(inputs: _SpecInputs) -> tuple[Json, str]:
    # Nulls are dropped before hashing, because they are never sent, and some tools store them where others do not.
    spec: Json = without_nulls(inputs.copied_fields)

    def container_for(field: str) -> Json:
        if (container := main_container(spec)) is None:
            raise RenderError(f"{field} is set, but SandboxTemplate {spec['templateName']} has no container")
        return container

    if inputs.image:
        if not is_image_reference(inputs.image):
            raise RenderError(f'overrides.image "{inputs.image}" is not an image reference, such as host/path:tag')
        container_for("overrides.image")["image"] = inputs.image
    if inputs.resources is not None:
        container_for("config.inlineResources")["resources"] = without_nulls(inputs.resources)
    check_timeouts(spec, "overrides")
    if inputs.volumes:
        container_for("overrides.volumes")
        add_volumes(spec["template"]["spec"], inputs.volumes, inputs.unenforceable_annotation)
    if inputs.verbose is not None:
        set_variable(container_for("overrides.envd.verbose"), _VERBOSE_VARIABLE, "true" if inputs.verbose else "false")
    if inputs.misplaced_node_selector is not None:
        raise RenderError(f"config.annotations cannot have {NODE_SELECTOR_ANNOTATION}; move it to metadata.annotations")
    if inputs.node_selector is not None:
        add_node_selector(spec, inputs.node_selector)
    if inputs.env_name is not None:
        stamp(spec, inputs.env_name, inputs.has_pull_secret)

    revision = revision_hash(spec)
    if "template" in spec and (pod_labels := map_at(spec, "template", "metadata", "labels")) is not None:
        pod_labels[HASH_LABEL] = revision
    return spec, revision
