"""Renders a member's node selector annotation into the Pod's `nodeSelector`."""

import msgspec

from controllers.sandbox.env.validation import RenderError
from controllers.sandbox.fields import map_at
from controllers.sandbox.kinds import NODE_SELECTOR_ANNOTATION, Json
from kit.objects import label_problem

_FIELD = f'metadata.annotations["{NODE_SELECTOR_ANNOTATION}"]'


def add_node_selector(spec: Json, annotation: str) -> None:
    """Merge the annotation's labels into the Pod template of a pool's spec, or raise `RenderError`."""
    labels = _parse(annotation)
    if (selector := map_at(spec, "template", "spec", "nodeSelector")) is None:
        raise RenderError("template.spec.nodeSelector must be a map")
    for key, value in labels.items():
        if selector.setdefault(key, value) != value:
            raise RenderError(f'{_FIELD} sets {key} to "{value}", but the template sets it to "{selector[key]}"')


def _parse(text: str) -> dict[str, str]:
    try:
        labels = msgspec.json.decode(text, type=dict[str, str])
    except msgspec.DecodeError:
        labels = {}
    if not labels:
        raise RenderError(f'{_FIELD} must be a JSON map of one or more labels, such as {{"disk": "ssd"}}')
    for key, value in labels.items():
        if problem := label_problem(key, value):
            raise RenderError(f"{_FIELD}: {problem}")
    return labels
