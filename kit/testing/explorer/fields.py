"""The fields of a sample that the explorer varies, and the values that each one gets."""

import dataclasses
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from kit.objects.codec import same
from kit.objects.crd.structural import ANYTHING, Schema
from kit.objects.paths import FieldPath, path_text
from kit.testing.explorer import values
from kit.testing.explorer.inputs import Inputs

_MOST_KEYS = 4  # of a map whose keys the schema does not name
_NOT_SPEC = ("apiVersion", "kind", "metadata", "status")


class Value(NamedTuple):
    """`None` removes the field. An invented value may be one that makes no sense for the field."""

    content: Any
    is_invented: bool = True


@dataclass(frozen=True)
class Field:
    """`base` is a variant of the samples in which the field's parent exists.

    The controller is meant to accept whatever a primary custom resource's CRD allows. In any other object, the
    field is not `open`: only the values that the sample has are changed, and nothing is added or removed.
    """

    base: Inputs
    index: int
    path: FieldPath
    schema: Schema
    is_open: bool
    is_required: bool = True

    @property
    def name(self) -> str:
        """As a user writes it in `values` and `waive`: without the indexes of lists."""
        return path_text(tuple(step for step in self.path if isinstance(step, str))).replace('["*"]', ".*")

    @property
    def kind(self) -> str:
        return str(self.base.objects[self.index]["kind"])

    @property
    def current(self) -> Any:
        return self.base.value(self.index, self.path)

    @property
    def is_switch(self) -> bool:
        return values.is_switch(self.schema)

    @property
    def is_count(self) -> bool:
        return self.is_open and values.is_count(self._own_name, self.schema, self.current)

    @property
    def is_container(self) -> bool:
        return isinstance(self.current, dict | list) or self.schema.type in ("object", "array")

    @property
    def holds_only_values(self) -> bool:
        """Whether it is a scalar, or a list or a map in which a made-up entry can be expected to matter."""
        inner = self.schema.items or self.schema.values
        if inner is None:
            return not self.is_container or (not self.schema.fields and self.current is None)
        return not inner.fields and (self.schema.type == "array" or inner.type in ("string", ""))

    def pauses(self, value: Value) -> bool:
        """Whether this value seems to tell the controller to leave things as they are."""
        if value.content is False:
            return self._own_name.lower() in ("managed", "reconcile")
        return self.is_switch and values.is_pause(self._own_name if value.content is True else value.content)

    def set(self, value: Value) -> Inputs:
        return self.base.with_value(self.index, self.path, value.content)

    def on(self, other: Inputs) -> "Field":
        """The same field in another variant. A parent that is missing there is copied."""
        for length in range(1, len(self.path)):
            parent = self.path[:length]
            is_item_next = isinstance(self.path[length], int)
            if other.value(self.index, self.path[: length + is_item_next]) is None:
                other = other.with_value(self.index, parent, self.base.value(self.index, parent))
        return dataclasses.replace(self, base=other)

    def values(self, given: Mapping[str, Sequence[Any]]) -> list[Value]:
        """`given` has the user's values, by the names of fields. They replace those that would be made up."""
        current = self.current
        if self.name in given and isinstance(self.path[-1], str):
            found = [Value(each, is_invented=False) for each in given[self.name]]
        elif self.is_container:
            found = [Value(each) for each in self._containers()] if self.is_open else []
        else:
            found = [Value(each, is_invented=not self.is_switch) for each in self._scalars()]
        if current is not None and self.is_open and not self.is_required:
            found.append(Value(None))
        return [each for each in found if not same(each.content, current)]

    def inner_fields(self) -> Iterator["Field"]:
        """The fields directly inside this one, which must be present in `base`. A list is known by its first item."""
        current, schema = self.current, self.schema
        if isinstance(current, list) and current:
            item = self._inner(0, schema.items or ANYTHING, is_required=True)
            yield from item.inner_fields() if item.is_container else [item]
        elif isinstance(current, dict):
            declared = schema.fields if self.is_open else {}
            others = [key for key in current if key not in declared][: None if schema.fields else _MOST_KEYS]
            for key in (*declared, *others):
                is_required = key in schema.source.get("required", ()) or (key in others and not schema.values)
                if self.path or key not in _NOT_SPEC:
                    yield self._inner(key, schema.field(key) or ANYTHING, is_required=is_required)

    def switches(self) -> Iterator["Field"]:
        """The booleans and enums at any depth inside this field, as far as their parents are present."""
        for each in self.inner_fields():
            yield from [each] if each.is_switch else each.switches()

    @property
    def _own_name(self) -> str:
        return next(step for step in reversed(self.path) if isinstance(step, str))

    def _inner(self, step: str | int, schema: Schema, *, is_required: bool) -> "Field":
        return Field(self.base, self.index, (*self.path, step), schema, self.is_open, is_required)

    def _scalars(self) -> list[Any]:
        current = self.current
        if self.schema.type == "byte" and current is not None:
            return [values.next_base64(current)]
        if not self.is_open:
            return [] if current is None or self._own_name == "name" else [values.next_value(current)]
        if current is None and self.schema.keeps_unknown and not self.is_switch:
            return self._containers()
        return values.other_values(self._own_name, self.schema, current)

    def _containers(self) -> list[Any]:
        name, schema, current = self._own_name, self.schema, self.current
        if not current:
            made = [values.new_value(name, schema, filled=each) for each in (True, False)]
            for branch in (*schema.source.get("oneOf", ()), *schema.source.get("anyOf", ())):
                required = [*schema.source.get("required", ()), *branch.get("required", ())]
                made.append(values.new_value(name, Schema({**schema.source, "required": required}), filled=False))
            return [each for each in made if each is not None]
        if isinstance(current, list):
            added = values.next_item(name, schema, current[-1])
            shorter = [current[1:], current[:-1], []] if current[1:] else [[]]
            return [[*current, added]] * (added is not None) + shorter
        if schema.values and (
            item := values.new_value(key := values.new_key(name, current), schema.values, filled=True)
        ):
            return [current | {key: item}, {}]
        return []
