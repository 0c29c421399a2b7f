"""Validates a rendered pool before it is sent to the API server."""

from collections.abc import Mapping
from typing import Any

import msgspec

from controllers.sandbox.env.content_cache import cached_by_content
from controllers.sandbox.env.spec import TIMEOUTS
from controllers.sandbox.fields import dig, main_container
from kit import Object, PermanentError
from kit.objects import annotations_problem, label_problem, name_problem, parse_duration

# Rendering edits these parts of the Pod template. No schema checks their types, so `validate_pool` does.
_SHAPES = {
    ("template",): dict,
    ("template", "metadata"): dict,
    ("template", "metadata", "labels"): dict,
    ("template", "spec"): dict,
    ("template", "spec", "containers"): list,
    ("template", "spec", "imagePullSecrets"): list,
}


class RenderError(PermanentError):
    """A member cannot be rendered as a pool. The message names the invalid field."""


def validate(spec: Mapping[str, Any] | None) -> None:
    """Check that a pool's spec has an idle image, and that it differs from the main container's image."""
    if spec is None:
        raise RenderError("spec is missing")
    idle_image = spec.get("idleImage")
    if not idle_image:
        raise RenderError("idleImage is empty")
    if idle_image == (image := dig(main_container(spec), "image")):
        raise RenderError(f'idleImage "{idle_image}" must differ from the image of the main container, "{image}"')


def check_timeouts(spec: Mapping[str, Any], source: str) -> None:
    """Check that each timeout is a duration. The CRD accepts any string, but the pool's readers must parse it."""
    for name in TIMEOUTS:
        try:
            if name in spec:
                parse_duration(spec[name])
        except ValueError as error:
            raise RenderError(f"{source}.{name}: {error}") from None


def validate_pool(pool: Object) -> None:
    """Run `validate`, then check for other mistakes that make a pool useless or make the API server refuse it."""
    spec = pool.get("spec")
    validate(spec)
    for path, shape in _SHAPES.items():
        if (value := dig(spec, *path)) is not None and not isinstance(value, shape):
            raise RenderError(f"{'.'.join(path)} must be a {'map' if shape is dict else 'list'}")
    if main_container(spec) is None:
        raise RenderError("template.spec.containers has no container")
    check_timeouts(pool["spec"], "spec")
    if problem := name_problem(pool.name):
        raise RenderError(f"the member's name {problem}")
    if problem := _metadata_problem(msgspec.json.encode([dict(pool.labels), dict(pool.annotations)])):
        raise RenderError(problem)


# The members of an env tend to have the same labels and annotations.
@cached_by_content
def _metadata_problem(maps: bytes) -> str | None:
    labels, annotations = msgspec.json.decode(maps)
    problems = (label_problem(key, value) for key, value in labels.items())
    return next(filter(None, problems), None) or annotations_problem(annotations)
