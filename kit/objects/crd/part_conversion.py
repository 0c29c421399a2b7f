"""Converts the spec or the status between two versions, with a user's typed functions."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, NamedTuple

import msgspec
from msgspec import UNSET

from kit.objects.codec import Json, convert, decode, deep_copy, encode, same
from kit.objects.crd.accepted_part import accepted_part
from kit.objects.crd.annotations import class_of
from kit.objects.crd.item_matching import digest
from kit.objects.crd.kept_fields import KeptField, lost_fields
from kit.objects.crd.placeholders import common_part, completed, missing_fields
from kit.objects.crd.structural import Schema, pruned_and_defaulted
from kit.objects.crd.wire_fields import fitting_fields, wire_fields
from kit.objects.object import problem_in
from kit.objects.unconverted import Unconverted
from kit.runtime import PermanentError

_LONGEST_ERROR = 500
# The annotation of an unconverted spec has both the original and what is shown, so nothing of a larger one is shown.
_LARGEST_SHOWN = 64 * 1024


class ConversionError(PermanentError):
    pass


class PartError(ConversionError):
    """`problem` quotes no value, but `detail` may."""

    def __init__(self, problem: str, detail: str) -> None:
        super().__init__(f"{problem}: {detail}")
        self.problem, self.detail = problem, detail


class Attempt(NamedTuple):
    """`results` were made from `converted`. After a `failure`, that may be only some of the fields."""

    converted: Json
    results: list[Json]
    failure: Unconverted | None = None


class VersionedPart:
    """The spec or the status of one version. `cls` is `None` for a status that has only the kit's fields."""

    def __init__(self, version: str, name: str, cls: Any, schema: Schema) -> None:
        self.version = version
        self.name = name
        self.cls = cls
        self.schema = schema
        self.known = frozenset(wire_fields(cls) if cls else ())

    def read(self, value: Json) -> Any:
        """A status field that does not fit reads as its default, as it does in `ctx.status`."""
        fields = deep_copy({name: inner for name, inner in value.items() if name in self.known})
        try:
            return convert(fields, self.cls)
        except Exception as error:  # the type's own validators may raise anything
            if self.name == "status":
                return convert(fitting_fields(fields, self.cls), self.cls)
            cause = problem_in("spec", error) if isinstance(error, msgspec.ValidationError) else repr(error)
            raise PartError(f"the spec does not fit the type of {self.version}", cause) from None

    def stored(self, value: Any) -> Json:
        """A typed value or plain fields, as the API server would keep them."""
        fields: Json = pruned_and_defaulted(decode(encode(value, sort=True)), self.schema)
        return fields

    def normalised(self, value: Json) -> Json:
        """The value with the defaults and the spellings of its type, and without the fields that the type lacks."""
        return self.stored(self.read(value) if self.cls else {})


@dataclass(frozen=True)
class PartConversion:
    """`there` converts from `source` to `target`, and `back` the other way. Both are `None` if the types are equal."""

    source: VersionedPart
    target: VersionedPart
    there: Callable[[Any], Any] | None
    back: Callable[[Any], Any] | None

    def reversed(self) -> "PartConversion":
        return PartConversion(self.target, self.source, self.back, self.there)

    def attempt(self, value: Json) -> Attempt:
        """Convert as much as possible. It does not raise."""
        name, versions = self.source.name, (self.source.version, self.target.version)
        try:
            results = self.results(value)
        except PartError as error:
            problem, detail = error.problem, error.detail[:_LONGEST_ERROR]
        else:
            if self.there is None or not (missing := self._missing(value)):
                return Attempt(value, results)
            return Attempt(value, results, Unconverted(*versions, f"the required field {name}{missing} is missing"))
        part, results = self._untyped(value), [self.target.stored(self._by_name(self._untyped(value)))]
        if len(encode(value)) <= _LARGEST_SHOWN:
            accepted = accepted_part(value, self.source.schema, self._accepts)
            with suppress(ConversionError):
                part, results = accepted, [self.target.stored(it) for it in self.results(self.source.stored(accepted))]
                failing = (each for each in sorted(self._own(value)) if not same(value[each], part.get(each, UNSET)))
                problem += f" (see {causes})" if (causes := ", ".join(f"{name}.{each}" for each in failing)) else ""
        return Attempt(part, results, Unconverted(*versions, problem, detail))

    def best_result(self, value: Json, results: list[Json]) -> tuple[Json, list[KeptField]]:
        """Return the result that loses the least, and the fields of `value` that the way back would lose."""
        way_back, schema, filled_in = self.reversed(), self.source.schema, {}
        if self.there is not None:
            with suppress(ConversionError):
                filled_in = self.source.normalised(completed(value, schema))

        def outcome(result: Json) -> tuple[Json, list[KeptField]]:
            back = way_back.attempt(result).results[-1]
            lost = [it for it in lost_fields(value, back, schema) if it.value is not None]
            # A default that the way back fills in is no loss.
            return result, [it for it in lost if not it.was_absent or it.becomes != digest(_at(filled_in, it.path))]

        return min(map(outcome, results), key=lambda each: sum(not it.was_absent for it in each[1]))

    def results(self, value: Json) -> list[Json]:
        """One result for a whole value. A partial value has two: without and with what its placeholders lead to."""
        if self.there is None:
            return [self._by_name(value)]
        schema, own, is_partial = self.source.schema, self._own(value), bool(self._missing(value))
        whole = completed(own, schema)
        try:
            results = [self._call(self.there, whole)]
        except ConversionError:
            if not is_partial:
                raise  # no placeholder is at fault
            return [self._by_name(value)]
        if not same(whole, own):
            with suppress(ConversionError):
                common = common_part(results[0], self._call(self.there, completed(own, schema, vary=True)))
                # A value that lacks only defaults must not come back as one that needs a placeholder.
                if is_partial or not any(missing_fields(common, self.target.schema)):
                    results.insert(0, common)
        if is_partial and self.source.name == "status":
            # A controller reads a status even if it is unconverted, so it must not find a placeholder there.
            results = results[:-1] or [{}]
        return [each | self._by_name(self._untyped(value)) for each in results]

    def _own(self, value: Json) -> Json:
        """The fields that the source's type has. A map that an apply has emptied is null, and is left out."""
        own = {name: inner for name, inner in value.items() if name in self.source.known}
        fields: Json = pruned_and_defaulted(own, self.source.schema, defaults=False)
        return fields

    def _untyped(self, value: Json) -> Json:
        """The fields that neither type has, such as the conditions. They are copied."""
        known = self.source.known | self.target.known
        return {name: inner for name, inner in value.items() if name not in known}

    def _missing(self, value: Json) -> str:
        missing = missing_fields(self._own(value), self.source.schema)
        return next((each for each in missing if each.split(".")[1] in self.source.known), "")

    def _accepts(self, value: Json) -> bool:
        assert self.there is not None
        try:
            self._call(self.there, completed(self._own(value), self.source.schema))
        except ConversionError:
            return False
        return True

    def _call(self, function: Callable[[Any], Any], value: Json) -> Json:
        typed, wanted = self.source.read(value), class_of(self.target.cls)
        try:
            if not isinstance(result := function(typed), wanted):
                raise TypeError(f"it must return a {wanted.__name__}, not a {type(result).__name__}")
            return self.target.stored(result)
        except Exception as error:
            title = f"{getattr(function, '__name__', 'the function')} failed on the {self.source.name}"
            raise PartError(f"{title}: {type(error).__name__}", str(error)) from error

    def _by_name(self, value: Json) -> Json:
        fields: Json = pruned_and_defaulted(value, self.target.schema, defaults=False)
        schema = self.target.schema
        return {name: it for name, it in fields.items() if (field := schema.field(name)) and field.has_type_of(it)}


def _at(value: Any, path: tuple[str, ...]) -> Any:
    for name in path:
        value = value.get(name, UNSET) if isinstance(value, dict) else UNSET
    return value
