"""Compiles a predicate that is written as data: a name, or `And`, `Or` or `Not` around other predicates."""

from collections.abc import Mapping
from typing import Any, TypeAlias

from kit.controller.predicates import Predicate, annotations_changed, any_of, generation_changed, labels_changed

PredicateSpec: TypeAlias = str | Mapping[str, Any] | Predicate

DEEPEST = 50

_NAMED: dict[str, Predicate] = {
    "GenerationChanged": generation_changed,
    "ResourceVersionChanged": lambda old, new: old.resource_version != new.resource_version,
    "LabelChanged": labels_changed,
    "AnnotationChanged": annotations_changed,
}


def compiled(spec: object, where: str = "predicate") -> Predicate:
    """Raises a `ValueError` that says where the fault is."""
    if callable(spec):
        return spec
    if isinstance(spec, str) and spec in _NAMED:
        return _NAMED[spec]
    if not isinstance(spec, Mapping):
        raise ValueError(f"{where}: {spec!r} is not one of {', '.join(_NAMED)}, nor a map with And, Or or Not")
    if len(spec) != 1:
        raise ValueError(f"{where}: a map must have exactly one key (And, Or or Not), but has {len(spec)}")
    ((operator, given),) = spec.items()
    if operator not in ("And", "Or", "Not"):
        raise ValueError(f"{where}: the operator {operator!r} is not And, Or or Not")
    if not isinstance(given, list | tuple) or not given or (operator == "Not" and len(given) > 1):
        count = "exactly" if operator == "Not" else "at least"
        raise ValueError(f"{where}: {operator} takes a list of {count} one predicate")
    if where.count("[") >= DEEPEST:
        raise ValueError(f"predicate: it is nested more than {DEEPEST} deep")
    operands = [compiled(each, f"{where}.{operator}[{number}]") for number, each in enumerate(given)]
    if operator == "And":
        return lambda old, new: all(each(old, new) for each in operands)
    return any_of(*operands) if operator == "Or" else lambda old, new: not operands[0](old, new)
