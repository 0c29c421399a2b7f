"""Converts the spec or the status between two versions, with a user's typed functions."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import msgspec
from msgspec import UNSET

from kit.objects.codec import Json, convert, decode, deep_copy, encode, same
from kit.objects.crd.annotations import class_of
from kit.objects.crd.kept_fields import KeptField, lost_fields
from kit.objects.crd.placeholders import common_part, completed
from kit.objects.crd.structural import Schema, pruned_and_defaulted
from kit.objects.crd.wire_fields import fitting_fields, wire_fields
from kit.objects.object import problem_in
from kit.runtime import PermanentError


class ConversionError(PermanentError):
    pass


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
            raise ConversionError(f"the spec does not fit the type of {self.version}: {cause}") from None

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

    def convert(self, value: Json) -> tuple[Json, list[KeptField]]:
        """Return the converted value, and the fields that the way back would lose."""
        name, way_back, filled_in = self.source.name, self.reversed(), {}
        if self.there is not None:
            with suppress(ConversionError):
                filled_in = self.source.normalised(completed(value, self.source.schema))

        def outcome(result: Json) -> tuple[Json, list[KeptField]]:
            lost = [it for it in lost_fields(value, way_back.results(result)[-1], (name,)) if it.value is not None]
            # A default that the way back fills in is no loss.
            return result, [it for it in lost if it.value is not UNSET or it.becomes != _at(filled_in, it.path[1:])]

        return min(map(outcome, self.results(value)), key=lambda each: sum(it.value is not UNSET for it in each[1]))

    def results(self, value: Json) -> list[Json]:
        """One result for a whole value. A partial value has two: without and with what its placeholders lead to."""
        if self.there is None:
            return [self._by_name(value)]
        known, schema = self.source.known | self.target.known, self.source.schema
        # Fields that neither type knows, such as the conditions, are copied.
        copied = self._by_name({name: inner for name, inner in value.items() if name not in known})
        own = {name: inner for name, inner in value.items() if name in self.source.known}
        own = pruned_and_defaulted(own, schema, defaults=False)  # a map that an apply has emptied is null
        whole = completed(own, schema)
        try:
            results = [self._call(self.there, whole)]
        except ConversionError:
            if same(self.source.stored(whole), self.source.stored(own)):
                raise  # no placeholder is at fault, since at most defaults were filled in
            return [self._by_name(value)]
        if not same(whole, own):
            with suppress(ConversionError):
                results.insert(0, common_part(results[0], self._call(self.there, completed(own, schema, vary=True))))
        return [each | copied for each in results]

    def _call(self, function: Callable[[Any], Any], value: Json) -> Json:
        typed, wanted = self.source.read(value), class_of(self.target.cls)
        try:
            if not isinstance(result := function(typed), wanted):
                raise TypeError(f"it must return a {wanted.__name__}, not a {type(result).__name__}")
            return self.target.stored(result)
        except Exception as error:
            title = f"{getattr(function, '__name__', 'the function')} failed on the {self.source.name}"
            raise ConversionError(f"{title}: {type(error).__name__}: {error}") from error

    def _by_name(self, value: Json) -> Json:
        fields: Json = pruned_and_defaulted(value, self.target.schema, defaults=False)
        schema = self.target.schema
        return {name: it for name, it in fields.items() if (field := schema.field(name)) and field.has_type_of(it)}


def _at(value: Any, path: tuple[str, ...]) -> Any:
    for name in path:
        value = value.get(name, UNSET) if isinstance(value, dict) else UNSET
    return value
