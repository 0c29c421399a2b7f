"""The user's samples, and which of their variants the API server accepts."""

import base64
import json
import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import Any

from kit.kinds import NAMESPACE, SECRET
from kit.objects import Kind, Object, without_nulls
from kit.objects.codec import decode, encode
from kit.objects.crd.structural import ANYTHING, Schema
from kit.objects.crd.value_rules import problems_of
from kit.objects.object import qualified_name
from kit.objects.patches import edits
from kit.objects.paths import path_text
from kit.runtime import ApiError, KindNotServedError
from kit.runtime.facade import core_of
from kit.testing.explorer.fields import Field, Value
from kit.testing.explorer.inputs import Inputs
from kit.testing.fake.cluster import FakeCluster
from kit.testing.fake.kinds import Catalogue, Served
from kit.testing.scene import USER, Scene

_STEP = re.compile(r'\[("[^"]*")\]|([^.\[]+)')
_USERS_METADATA = ("labels", "annotations", "finalizers")


class Samples:
    """`given` has the user's own values, by the names of fields."""

    def __init__(self, objects: Iterable[Object], catalogue: Catalogue, given: Mapping[str, Sequence[Any]]) -> None:
        cluster = FakeCluster()
        self._catalogue = core_of(cluster).catalogue
        self._catalogue.include(catalogue)
        self._scene = Scene(cluster.client(USER), "default")
        self.given = given
        self.primary: tuple[int, ...] = ()  # the indexes of the samples that the controller syncs
        ordered = sorted(objects, key=lambda each: each.kind != NAMESPACE)
        self.inputs = Inputs.of([self._checked(each) for each in ordered])
        titles = [str(each) for each in self.inputs.objects]
        if twice := [each for each in titles if titles.count(each) > 1]:
            raise ValueError(f"{twice[0]} is among the samples twice; give each sample its own name")
        for name, listed in given.items():
            self._check_values(name, listed)

    def set_primary(self, kinds: Collection[Kind]) -> None:
        """A sample may be in another version than the one that the controller works in."""
        names = set(map(qualified_name, kinds))
        self.primary = tuple(at for at, obj in enumerate(self.inputs.objects) if qualified_name(obj.kind) in names)
        if not self.primary:
            wanted = " or ".join(sorted(map(str, kinds)))
            raise ValueError(f"none of the samples is of a kind that the controller syncs; add one of {wanted}")

    def served(self, obj: Object) -> Served:
        found = self._catalogue.find(obj.kind.api_version, self._scene.user.resource(obj.kind).plural)
        assert found is not None
        return found

    def root(self, index: int, inputs: Inputs) -> Field:
        """The whole object as a field."""
        served = self.served(inputs.objects[index])
        return Field(inputs, index, (), served.schema, is_open=served.custom and index in self.primary)

    def top_fields(self) -> Iterator[Field]:
        """Those of the primary objects come first. A controller often selects the other objects by their labels."""
        for index in sorted(range(len(self.inputs.objects)), key=lambda each: each not in self.primary):
            yield from self.root(index, self.inputs).inner_fields()
            if index not in self.primary and self.inputs.objects[index].labels:
                yield Field(self.inputs, index, ("metadata", "labels"), ANYTHING, is_open=False)

    def variants(self, field: Field) -> dict[Inputs, Value]:
        """One for each value of the field that the server accepts, and that is not just the field's default."""
        found: dict[Inputs, Value] = {}
        for value in field.values(self.given):
            if (inputs := self.accepted(field.set(value), field.index)) and inputs != field.base:
                found.setdefault(inputs, value)
        return found

    def flips(self, inputs: Inputs) -> Iterator[tuple[Field, Inputs, Value]]:
        """The variants that differ in one boolean or enum, each with that field and its value."""
        for index in self.primary:
            for switch in self.root(index, inputs).switches():
                yield from ((switch, *each) for each in self.variants(switch).items())

    def is_paused(self, inputs: Inputs) -> bool:
        """The state of a paused controller depends on when it was paused, so it is compared with no other."""
        switches = (each for index in self.primary for each in self.root(index, inputs).switches())
        return any(each.pauses(Value(each.current)) for each in switches)

    def accepted(self, inputs: Inputs, index: int) -> Inputs | None:
        """With the CRD's defaults filled in."""
        try:
            stored = self._as_stored(inputs.objects[index])
        except ApiError:
            return None
        return Inputs.of([*inputs.objects[:index], stored, *inputs.objects[index + 1 :]])

    def _checked(self, given: Object) -> Object:
        if not given.name:
            raise ValueError(f"a sample of the kind {given['kind']} has no metadata.name")
        try:
            metadata = self._scene.new(given.kind, given.name, namespace=given.namespace).metadata
            metadata |= {name: given.metadata[name] for name in _USERS_METADATA if given.metadata.get(name)}
            stored = self._as_stored(obj := Object(without_nulls(decode(encode(given))), metadata=metadata))
        except KindNotServedError:
            known = ", ".join(str(each.kind) for each in self._catalogue.custom.values()) or "none"
            raise ValueError(
                f"the sample {given} has the apiVersion {given.kind.api_version}, and no CRD serves that kind and "
                f"version (served: {known}); correct the sample, or pass its CRD in crds="
            ) from None
        except ApiError as error:
            raise ValueError(f"the API server would refuse the sample {given}: {error}") from None
        for operation, path, _ in edits(obj, stored):
            if operation == "remove":
                raise ValueError(f"the sample {given} has the field {path_text(path)}, which its CRD does not know")
        if stored.kind == SECRET and (texts := stored.pop("stringData", None)):
            encoded = {key: base64.b64encode(text.encode()).decode() for key, text in texts.items()}
            stored["data"] = (stored.get("data") or {}) | encoded
        return stored

    def _check_values(self, name: str, listed: Sequence[Any]) -> None:
        if not isinstance(listed, list | tuple):
            raise TypeError(f"values[{name!r}] takes a list of the values to try, even of one")
        steps = [json.loads(quoted) if quoted else plain for quoted, plain in _STEP.findall(name)]
        schemas = [_schema_at(self.served(obj).schema, steps) for obj in self.inputs.objects]
        if not (known := [each for each in schemas if each is not None]) or name.startswith(("metadata", "status")):
            raise ValueError(
                f"values names the field {name}, which is not in the spec of any sample; write it as spec.a.b"
            )
        for value in listed:
            if value is not None and all(problems := [problems_of(value, each) for each in known]):
                raise ValueError(f"values[{name!r}] has {value!r}, which the CRD refuses: {problems[0][0][1]}")

    def _as_stored(self, obj: Object) -> Object:
        reply = self._scene.user.create(obj, dry_run=True)
        kept = {name: obj[name] for name in ("metadata", "status") if name in obj}
        content = {name: value for name, value in reply.items() if name != "status"}
        return Object(content | kept) if self.served(obj).custom else obj.copy()


def _schema_at(schema: Schema | None, steps: list[str]) -> Schema | None:
    for step in steps:
        while schema is not None and schema.items is not None:
            schema = schema.items
        schema = schema and schema.field(step)
    return schema
