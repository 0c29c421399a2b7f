"""A kind that knows the types of its spec and status, and its CRD."""

import os
from collections.abc import Mapping, Sequence
from typing import Annotated, Any, Generic

import msgspec

from kit.files import FileError, read_manifests
from kit.objects import Column, Condition, Kind, Object, Scale, custom_resource_definition, list_by
from kit.objects.codec import Json, convert
from kit.objects.crd.annotations import class_of
from kit.objects.crd.definition import CRD
from kit.objects.crd.type_schemas import schema_of
from kit.objects.crd.wire_fields import wire_fields
from kit.objects.names import plural_of
from kit.objects.object import as_object
from kit.operator.variables import Spec_co, Status_co

READY = "Ready"
_READY_COLUMN = Column(READY, f'.status.conditions[?(@.type=="{READY}")].status')


class _KitStatus(msgspec.Struct, rename="camel"):
    """What the controller last reported about this object."""

    conditions: Annotated[list[Condition], list_by("type")] | None = None
    observed_generation: int | None = None


class CustomResource(Kind, Generic[Spec_co, Status_co]):
    """A `Kind` with typed `spec` and `status`, which makes its own CRD. It is equal to the plain `Kind`.

    The types are msgspec Structs, dataclasses or pydantic models, and every status field needs a default. The CRD also
    gets `status.conditions`, `status.observedGeneration`, and Ready and Age columns. `plural` follows English rules
    unless it is given. The other options are those of `custom_resource_definition`.

    `crd` is an existing CRD, or the path of a file with one, to use in place of a generated one. Only the status
    fields that it declares are then written.
    """

    def __init__(
        self,
        api_version: str,
        name: str,
        *,
        spec: type[Spec_co],
        status: type[Status_co] | None = None,
        plural: str | None = None,
        namespaced: bool = True,
        short_names: Sequence[str] = (),
        columns: Sequence[Column] = (),
        scale: Scale | None = None,
        crd: Mapping[str, Any] | str | os.PathLike[str] | None = None,
    ) -> None:
        super().__init__(api_version, name)
        if "." not in self.group:
            raise ValueError(f"{name}: a custom kind's group needs a dot; write its apiVersion as example.com/v1")
        wire_fields(spec)
        if status is not None:
            _check_status(status)
        self.spec_type = spec
        self.status_type = status
        if crd is None:
            self._crd = self._generated(plural or plural_of(name), namespaced, short_names, columns, scale)
        elif plural or short_names or columns or scale or not namespaced:
            raise ValueError(f"{name}: with crd=, leave out plural, namespaced, short_names, columns and scale")
        else:
            self._crd = self._existing(crd)

    @property
    def crd(self) -> Object:
        """A copy of its CustomResourceDefinition."""
        return self._crd.copy()

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Kind) and (self.api_version, self.name) == (other.api_version, other.name)

    __hash__ = Kind.__hash__

    def _generated(
        self, plural: str, namespaced: bool, short_names: Sequence[str], columns: Sequence[Column], scale: Scale | None
    ) -> Object:
        has_ready = any(each.name.lower() == READY.lower() for each in columns)
        crd = custom_resource_definition(
            self,
            plural=plural,
            spec=self.spec_type,
            status=self.status_type or _KitStatus,
            namespaced=namespaced,
            short_names=short_names,
            columns=columns if has_ready else [_READY_COLUMN, *columns],
            scale=scale,
        )
        status = version_in(crd, self)["schema"]["openAPIV3Schema"]["properties"]["status"]
        status.setdefault("properties", {}).update(schema_of(_KitStatus, "status")["properties"])
        return crd

    def _existing(self, source: Mapping[str, Any] | str | os.PathLike[str]) -> Object:
        if isinstance(source, str | os.PathLike):
            where, found = os.fspath(source), [each.to_object() for each in read_manifests(source)]
        else:
            where, found = "crd=", [as_object(source)]
        crd = next((each for each in found if version_in(each, self)), None)
        if crd is None:
            raise FileError(f"{where}: there is no CustomResourceDefinition that serves {self}")
        if self.status_type is not None and "status" not in (version_in(crd, self).get("subresources") or ()):
            raise FileError(f"{where}: {self} has no status subresource; add `subresources: {{status: {{}}}}` to it")
        return crd


def version_in(crd: Object, kind: Kind) -> Json:
    """The entry of `spec.versions` that serves the kind. It is empty if the object is not a CRD of that kind."""
    try:
        spec = crd["spec"]
        if (crd.kind, spec["group"], spec["names"]["kind"]) != (CRD, kind.group, kind.name):
            return {}
        return next((each for each in spec["versions"] if each["name"] == kind.version and each["served"]), {})
    except (KeyError, TypeError):
        return {}


def _check_status(status: type) -> None:
    fields, title = wire_fields(status), class_of(status).__name__
    if taken := sorted(fields.keys() & {"conditions", "observedGeneration", "observed_generation"}):
        raise TypeError(f"{title}.{taken[0]} is written by the kit; remove the field, and use ctx.condition")
    if required := [name for name, has_default in fields.items() if not has_default]:
        raise TypeError(f"{title}.{required[0]} needs a default, such as None, because a new object has no status")
    empty: object = convert({}, status)
    if _is_frozen(empty):
        raise TypeError(f"{title} must not be frozen, because the function edits ctx.status")


def _is_frozen(value: Any) -> bool:
    options = getattr(value, "__struct_config__", None) or getattr(value, "__dataclass_params__", None)
    return bool(options.frozen if options else value.model_config.get("frozen"))
