"""Lets one of the official client's models stand for its kind."""

from collections.abc import Mapping
from typing import Any, TypeVar

import msgspec

from kit.objects.codec import convert
from kit.objects.object import Kind, Object, problem_in
from kit.objects.official_models import is_model_class, type_fields_of
from kit.objects.pydantic_reading import ModelReader
from kit.runtime import PermanentError

__all__ = ["as_model", "is_model_class", "kind_of", "kind_of_model"]

T = TypeVar("T")


def kind_of(given: Kind | type) -> Kind:
    """The kind that a `Kind` or a model class stands for."""
    if isinstance(given, Kind):
        return given
    if not isinstance(given, type):
        shown = repr(given) if isinstance(given, str) else f"a {type(given).__name__}"
        raise TypeError(
            f"{shown} is not a kind; write a constant of kit.kinds such as CONFIG_MAP, a Kind('v1', 'ConfigMap'), "
            "or a model class such as V1ConfigMap"
        )
    return kind_of_model(given)


def kind_of_model(cls: type) -> Kind:
    """Return `Kind("apps/v1", "Deployment")` for `V1Deployment`."""
    if not (isinstance(cls, type) and (fields := type_fields_of(cls))):
        given = cls.__name__ if isinstance(cls, type) else f"an instance of {type(cls).__name__}"
        raise TypeError(
            f"{given} does not stand for a kind; write a top-level model class of the official client, "
            "such as V1Deployment, or a Kind, such as Kind('apps/v1', 'Deployment')"
        )
    return Kind(fields["apiVersion"], fields["kind"])


def as_model(obj: Mapping[str, Any], cls: type[T]) -> T:
    """Read an object from a server that may be older or newer than the model.

    A field that the model lacks is dropped. A required field that the object lacks is `None`, or an empty list.
    """
    try:
        model: T = ModelReader(convert, fills_required=True).read(dict(obj), cls)
    except msgspec.ValidationError as error:
        problem = problem_in("", error).lstrip(".: ")
        raise PermanentError(f"{Object(obj)} does not fit {cls.__name__}: {problem}") from None
    return model
