"""Checks a custom resource against its CRD's CEL rules (`x-kubernetes-validations`)."""

import contextlib
import functools
import re
import warnings
from collections.abc import Iterator
from typing import Any, NamedTuple

from kit.objects import Object
from kit.objects.codec import Json
from kit.objects.crd.cel_rules import names_in_cel
from kit.objects.crd.extra_keywords import RULES
from kit.objects.crd.structural import Schema, pruned_and_defaulted
from kit.objects.paths import FieldPath
from kit.testing.fake.cel import EvaluationError, Expression, UnsupportedCelError, cel_value
from kit.testing.fake.correlation import is_unchanged, paired_parts
from kit.testing.fake.kinds import Served
from kit.testing.fake.memo import by_content

_REASONS = {"FieldValueRequired": "Required value", "FieldValueForbidden": "Forbidden"}
_STRING_OR_COMMENT = re.compile(r"""[rR]'[^']*'|[rR]"[^"]*"|'(\\.|[^'\\])*'|"(\\.|[^"\\])*"|//.*""")
_FIELD_STEP = re.compile(r"\.([^.\[]+)|\['((?:\\.|[^'\\])*)'\]")
_warned: set[tuple[str, str, str]] = set()


class SkippedRule(NamedTuple):
    """A rule that the fake cannot evaluate. Its `path` is like `spec.ports[*]`, and is empty for the whole object."""

    path: str
    rule: str
    cause: str


class _Finding(NamedTuple):
    field: str
    problem: str


class _CompiledRule:
    def __init__(self, source: Json, schema: Schema, path: str) -> None:
        self._source, self._schema, self._path = source, schema, path
        self._text: str = source["rule"].strip()
        self._code = _STRING_OR_COMMENT.sub("''", self._text)
        self._has_optional_old = bool(source.get("optionalOldSelf"))
        self.is_transition = bool(re.search(r"(?<![.\w])oldSelf\b", self._code))
        # Set if the rule cannot be compiled, or once it could not be evaluated for some object.
        self.skipped: SkippedRule | None = None
        self._unordered = set(_unordered_lists(schema, ("self", "oldSelf")))
        self._expression: Expression | None = None
        try:
            self._require_plain_lists()
            self._expression = Expression(self._text, optional_old=self._has_optional_old)
        except UnsupportedCelError as error:
            self._skip(error)

    def outcome(self, new: Any, old: Any, field: str) -> tuple[_Finding | SkippedRule | None, bool]:
        """What the rule finds, if anything, and whether the server excuses that in a value that is unchanged."""
        if self.is_transition and old is None and not self._has_optional_old:
            return None, False
        if self._expression is None:
            return self.skipped, False
        try:
            if self._holds(self._expression, new, old if self.is_transition else None):
                return None, False
        except UnsupportedCelError as error:
            return self._skip(error), False
        except EvaluationError as error:
            name = self._source.get("message", "").strip() or self._text
            return _Finding(field, f"Invalid value: {error} evaluating rule: {name}"), False
        return _Finding(self._blamed(field), self._problem(new, old)), not self.is_transition

    def _skip(self, error: UnsupportedCelError) -> SkippedRule:
        self.skipped = SkippedRule(self._path, self._text, str(error))
        return self.skipped

    def _require_plain_lists(self) -> None:
        """The server's `+` merges sets and map lists, and its `==` ignores their order. The library does neither."""
        for name in self._unordered:
            if re.search(
                rf"\b{name}\s*(\+|[=!]=\s*\[[^\]]*,)|,[^\[]*\]\s*[=!]=\s*[\w.]*\b{name}\b(?![.\[])", self._code
            ):
                raise UnsupportedCelError("the CEL library cannot add to a set or map list, or compare one with a list")

    def _holds(self, expression: Expression, new: Any, old: Any) -> bool:
        """Sets and map lists are sorted so that `==` ignores their order, unless the rule depends on that order."""
        if not self._unordered:
            return expression.evaluate(*self._values(new, old)) is True
        reads_order = re.search(r"\[\s*\w+\s*\]|\.(join|map|filter|slice|first|last|\w*[iI]ndexOf)\(", self._code)
        orders = (False, True) if reads_order else (True,)
        return any(expression.evaluate(*self._values(new, old, in_order=each)) is True for each in orders)

    def _values(self, *values: Any, in_order: bool = False) -> list[Any]:
        return [cel_value(each, self._schema, in_order=in_order) for each in values]

    @functools.cached_property
    def _message_expression(self) -> Expression | None:
        with contextlib.suppress(UnsupportedCelError):
            if text := self._source.get("messageExpression"):
                return Expression(text, optional_old=False)
        return None

    def _problem(self, new: Any, old: Any) -> str:
        reason = self._source.get("reason", "")
        if reason == "FieldValueDuplicate":
            return "Duplicate value"
        message = self._source.get("message", "").strip() or f"failed rule: {self._text}"
        with contextlib.suppress(UnsupportedCelError, EvaluationError):  # the server too falls back on the message
            if self._message_expression:
                made = str(self._message_expression.evaluate(*self._values(new, old))).strip()
                message = made if made and "\n" not in made else message
        return f"{_REASONS.get(reason, 'Invalid value')}: {message}"

    def _blamed(self, field: str) -> str:
        inner, schema = "", self._schema
        for plain, quoted in _FIELD_STEP.findall(self._source.get("fieldPath", "")):
            name = plain or re.sub(r"\\(.)", r"\1", quoted)
            inner, schema = _joined(inner, name, schema), schema.field(name) or schema
        return ".".join(filter(None, (field, inner)))


def _joined(field: str, step: str | int, schema: Schema) -> str:
    return f"{field}.{step}".removeprefix(".") if step in schema.fields else f"{field}[{step}]"


def _inner_schemas(schema: Schema) -> Iterator[tuple[str, Schema]]:
    yield from schema.fields.items()
    yield from (("*", each) for each in (schema.items, schema.values) if each)


def _unordered_lists(schema: Schema, names: tuple[str, ...]) -> Iterator[str]:
    """What a rule calls each set and map list in `schema`, which itself goes by `names`."""
    if schema.list_type != "atomic":
        yield from map(re.escape, names)
    for name, inner in _inner_schemas(schema):
        yield from _unordered_lists(inner, names_in_cel(name))


@functools.lru_cache(256)
def _rules_in(root: Schema) -> dict[Schema, list[_CompiledRule]]:
    """The rules of each node that has some. A node that only leads to rules has an empty list."""
    found: dict[Schema, list[_CompiledRule]] = {}

    def visit(schema: Schema, path: str) -> None:
        rules = [_CompiledRule(each, schema, path) for each in schema.source.get(RULES) or ()]
        for name, inner in _inner_schemas(schema):
            visit(inner, _joined(path, name, schema))
        if rules or any(inner in found for _, inner in _inner_schemas(schema)):
            found[schema] = rules

    visit(root, "")
    return found


def skipped_rules(served: Served) -> list[SkippedRule]:
    """The kind's rules that cannot be compiled, and those that could not be evaluated for some object so far."""
    rules = _rules_in(served.schema) if served.custom else {}
    return [rule.skipped for each in rules.values() for rule in each if rule.skipped]


def has_rules(served: Served) -> bool:
    return bool(_rules_in(served.schema))


def broken_rules(new: Object, old: Object | None, served: Served) -> Iterator[tuple[str, str]]:
    """The path and the problem for each rule that `new` breaks. It warns once of each rule that it has to skip."""
    crd = f"{served.plural}.{served.kind.group}"
    for outcome in _outcomes([_visible(new), old and _visible(old)], served.schema):
        if isinstance(outcome, _Finding):
            yield outcome.field or "<nil>", outcome.problem
        elif (key := (crd, outcome.path, outcome.rule)) not in _warned:
            _warned.add(key)
            warnings.warn(
                f"the fake cluster skips the rule {outcome.rule!r} at {outcome.path or 'the root'} of the CRD {crd}: "
                f"{outcome.cause}. Test that rule on a ControlPlane.",
                stacklevel=1,
            )


def _visible(obj: Object) -> Json:
    """Of the metadata, a rule sees only the names."""
    return {**obj, "metadata": {name: obj.metadata[name] for name in ("name", "generateName") if name in obj.metadata}}


@by_content
def _outcomes(pair: list[Any], root: Schema) -> tuple[_Finding | SkippedRule, ...]:
    # The old object may have been stored under an earlier CRD, which had other defaults.
    rules, new_object, old_object = _rules_in(root), pair[0], pair[1] and pruned_and_defaulted(pair[1], root)

    def visit(new: Any, old: Any, schema: Schema, path: FieldPath, field: str) -> Iterator[_Finding | SkippedRule]:
        for rule in rules[schema]:
            outcome, is_excusable = rule.outcome(new, old, field)
            if outcome and not (is_excusable and is_unchanged(path, new_object, old_object, root)):
                yield outcome
        for step, inner, earlier, inner_schema in paired_parts(new, old, schema):
            if inner is not None and inner_schema in rules:
                yield from visit(inner, earlier, inner_schema, (*path, step), _joined(field, step, schema))

    return tuple(visit(new_object, old_object, root, (), ""))
