"""Label and field selectors: parsed, checked, printed for the server, and evaluated locally."""

import re
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple, Protocol, TypeAlias

import msgspec

from events import Event, EventfulError
from kit.objects.codec import deep_copy
from kit.objects.names import label_problem
from kit.objects.official_models import is_model_class
from kit.runtime.facade import core_of

_WORD = r"[^\s!=<>(),]"
_LABEL_TERM = re.compile(
    rf"\s*(?:!\s*(?P<absent>{_WORD}+)|(?P<key>{_WORD}+)"
    rf"(?:\s*(?P<sign>==|=|!=|<|>)\s*(?P<value>{_WORD}*)|\s+(?P<word>in|notin)\s*\((?P<values>[^()]*)\))?)"
    r"\s*(?:,(?!\s*\Z)|\Z)"
)
_SIGNS = {"=": "In", "==": "In", "in": "In", "!=": "NotIn", "notin": "NotIn", "<": "Lt", ">": "Gt"}
_FIELD_TERM = re.compile(r"\s*([\w./-]+)(==|=|!=)((?:[^\\,=]|\\[\\,=])*)(?:,|\Z)")


class _SelectorError(EventfulError, ValueError):
    """In a sync, a selector most likely comes from a spec, and no retry mends it."""

    def __init__(self, problem: str) -> None:
        super().__init__(problem, Event("Warning", "InvalidSelector", problem))


class _Requirement(NamedTuple):
    key: str
    operator: str
    values: tuple[str, ...] = ()

    def holds(self, labels: Mapping[str, str]) -> bool:
        value = labels.get(self.key)
        if self.operator in ("In", "NotIn"):
            return (value in self.values) == (self.operator == "In")
        if self.operator in ("Exists", "DoesNotExist"):
            return (value is not None) == (self.operator == "Exists")
        if value is None or not value.isdecimal():
            return False
        return int(value) < int(self.values[0]) if self.operator == "Lt" else int(value) > int(self.values[0])

    def __str__(self) -> str:
        if not self.values:
            return self.key if self.operator == "Exists" else f"!{self.key}"
        if len(self.values) == 1:
            return self.key + {"In": "=", "NotIn": "!=", "Lt": "<", "Gt": ">"}[self.operator] + self.values[0]
        return f"{self.key} {self.operator.lower()} ({','.join(self.values)})"


class LabelSelector:
    """From kubectl's syntax, a map of labels, `matchLabels` and `matchExpressions`, or a `V1LabelSelector`.

    Equal selections print alike.
    """

    def __init__(self, selector: "Selector" = None) -> None:
        if is_model_class(type(selector)):
            selector = deep_copy(selector)
        if isinstance(selector, Mapping):
            found = list(_from_mapping(selector))
        else:
            found = list(_from_text(str(selector or "").strip()))
        for requirement in found:
            _check(requirement)
        self._requirements = sorted({each._replace(values=tuple(sorted(set(each.values)))) for each in found})

    def matches(self, labels: Mapping[str, str]) -> bool:
        return not self._requirements or all(requirement.holds(labels) for requirement in self._requirements)

    def __str__(self) -> str:
        return ",".join(map(str, self._requirements))

    @property
    def _kit_core(self) -> list[_Requirement]:
        return self._requirements


def _terms(pattern: re.Pattern[str], text: str, what: str) -> Iterator[re.Match[str]]:
    position = 0
    while position < len(text):
        term = pattern.match(text, position)
        if term is None:
            raise _SelectorError(f"{what} selector {text!r} cannot be read from {text[position:]!r} on")
        position = term.end()
        yield term


def _from_text(text: str) -> Iterator[_Requirement]:
    for term in _terms(_LABEL_TERM, text, "label"):
        if term["absent"]:
            yield _Requirement(term["absent"], "DoesNotExist")
        elif term["sign"]:
            yield _Requirement(term["key"], _SIGNS[term["sign"]], (term["value"],))
        elif term["word"]:
            yield _Requirement(term["key"], _SIGNS[term["word"]], tuple(map(str.strip, term["values"].split(","))))
        else:
            yield _Requirement(term["key"], "Exists")


class _Expression(msgspec.Struct, forbid_unknown_fields=True):
    key: str = ""
    operator: str = ""
    values: list[Any] | None = None


class _Structured(msgspec.Struct, rename="camel"):
    match_labels: dict[str, Any] | None = None
    match_expressions: list[_Expression] | None = None


def _from_mapping(selector: Mapping[str, Any]) -> Iterator[_Requirement]:
    if not selector.keys() <= {"matchLabels", "matchExpressions"}:
        selector = {"matchLabels": selector}
    try:
        given = msgspec.convert(selector, _Structured)
    except msgspec.ValidationError as error:
        raise _SelectorError(f"label selector: {error}") from None
    for key, value in (given.match_labels or {}).items():
        yield _Requirement(key, "In", (value,))
    for each in given.match_expressions or ():
        yield _Requirement(each.key, each.operator, tuple(each.values or ()))


def _check(requirement: _Requirement) -> None:
    key, operator, values = requirement
    for value in values or ("",):
        if problem := label_problem(key, value):
            raise _SelectorError(f"label selector: {problem}")
    if operator in ("Lt", "Gt"):
        if len(values) != 1 or not values[0].isdecimal():
            raise _SelectorError(f"label selector: {key} can only be compared with one whole number")
    elif operator not in ("In", "NotIn", "Exists", "DoesNotExist"):
        raise _SelectorError(
            f"label selector: the operator {operator!r} of {key} is not In, NotIn, Exists or DoesNotExist"
        )
    elif bool(values) != (operator in ("In", "NotIn")):
        raise _SelectorError(f"label selector: {key} {operator} takes {'no' if values else 'at least one'} value")


class FieldSelector:
    """From kubectl's syntax, or a map of dotted paths to values, which are escaped."""

    def __init__(self, selector: "Selector" = None) -> None:
        if isinstance(selector, Mapping):
            if wrong := [path for path, value in selector.items() if not isinstance(value, str | int | float)]:
                raise _SelectorError(f"field selector: {wrong[0]} needs one plain value; write a path as spec.nodeName")
            selector = ",".join(f"{path}={_escape(_text(value))}" for path, value in selector.items())
        terms = _terms(_FIELD_TERM, str(selector or ""), "field")
        self._terms = sorted({(term[1], term[2] != "!=", re.sub(r"\\(.)", r"\1", term[3])) for term in terms})

    def matches(self, obj: Mapping[str, Any]) -> bool:
        return not self._terms or all((wanted in spellings(obj, path)) == equal for path, equal, wanted in self._terms)

    def __str__(self) -> str:
        return ",".join(f"{path}{'=' if equal else '!='}{_escape(value)}" for path, equal, value in self._terms)

    @property
    def _kit_core(self) -> list[tuple[str, bool, str]]:
        """Each term's path, whether it asks for equality, and its value."""
        return self._terms


def _escape(value: str) -> str:
    return re.sub(r"[\\,=]", r"\\\g<0>", value)


def _text(value: Any) -> str:
    return str(value).lower() if isinstance(value, bool) else str(value)


# The server's names that are not the field's path.
_OTHER_NAMES = {
    ("batch/v1", "Job", "status.successful"): "status.succeeded",
    ("v1", "Event", "source"): "source.component",
}


def spellings(value: Any, path: str) -> tuple[str, ...]:
    for name in _OTHER_NAMES.get((value.get("apiVersion"), value.get("kind"), path), path).split("."):
        value = value.get(name) if isinstance(value, Mapping) else None
    # The server omits zero values, and an absent field does not say which type it has.
    return ("", "false", "0") if value is None else (_text(value),)


class _SelectorModel(Protocol):
    """The official client's `V1LabelSelector`, which is not imported because that is slow."""

    match_labels: Any
    match_expressions: Any


Selector: TypeAlias = str | Mapping[str, Any] | LabelSelector | FieldSelector | _SelectorModel | None


def names_in(labels: Selector, fields: Selector = None) -> Iterator[str]:
    """The labels and fields that two selectors ask about, without the values that they ask for."""
    if labels:
        yield from (term[0] for term in core_of(LabelSelector(labels)))
    if fields:
        yield from (term[0] for term in core_of(FieldSelector(fields)))
