"""A kind that knows the types of its spec and status, and its CRD."""

from collections.abc import Sequence
from typing import Annotated, Any, Generic, cast

import msgspec

from kit.objects import Column, Condition, Kind, Object, Scale, custom_resource_definition, list_by
from kit.objects.codec import convert
from kit.objects.crd.annotations import class_of
from kit.objects.crd.type_schemas import schema_of
from kit.objects.crd.wire_fields import wire_fields
from kit.objects.names import plural_of
from kit.operator.existing_crd import CrdSource, check_version, read_crd, root_schema
from kit.operator.type_variables import Spec_co, Status_co
from kit.operator.version import DeclaredVersion, Version
from kit.operator.versioned_crd import joined_versions, other_versions, with_conversion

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
    unless it is given, and `rules` has each `Rule` that is about the whole spec. The other options are those of
    `custom_resource_definition`.

    `crd` is an existing CRD, or the path of a file with one, to use in place of a generated one. Only the status
    fields that it declares are then written.

    `versions` has the kind's other versions. This one is the hub: each `Version` converts to and from it. It is also
    the version in which objects are stored, unless `storage_version` names another. `deprecated` is as in
    `Version`.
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
        rules: Sequence[msgspec.Meta] = (),
        crd: CrdSource | None = None,
        versions: Sequence[Version] = (),
        storage_version: str | None = None,
        deprecated: bool | str = False,
    ) -> None:
        super().__init__(api_version, name)
        if "." not in self.group:
            raise ValueError(f"{name}: a custom kind's group needs a dot; write its apiVersion as example.com/v1")
        self.spec_type = spec
        self.status_type = status
        hub = DeclaredVersion(self.version, spec, status, columns, scale, rules, deprecated)
        others = other_versions(self, hub, versions)
        for each in (hub, *others):
            wire_fields(each.spec)
            if each.status is not None:
                _check_status(each.status)
        if crd is not None:
            has_options = any(each.has_options for each in (hub, *others))
            if plural or short_names or not namespaced or storage_version or has_options:
                raise ValueError(
                    f"{name}: with crd=, leave out plural, namespaced, short_names, columns, scale and rules, "
                    "and also storage_version, served and deprecated"
                )
            self._crd = read_crd(crd, self, spec, status)
            for each in others:
                check_version(self._crd, crd, each)
        else:

            def generate(version: DeclaredVersion) -> Object:
                kind = Kind(f"{self.group}/{version.name}", name)
                return _generated(kind, version, plural or plural_of(name), namespaced, short_names)

            self._crd = joined_versions(generate, hub, others, storage_version or self.version)
        self._crd = with_conversion(self._crd, self, hub, others)

    @property
    def crd(self) -> Object:
        """A copy of its CustomResourceDefinition."""
        return self._crd.copy()

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Kind) and (self.api_version, self.name) == (other.api_version, other.name)

    __hash__ = Kind.__hash__


def _generated(
    kind: Kind, version: DeclaredVersion, plural: str, namespaced: bool, short_names: Sequence[str]
) -> Object:
    columns = version.columns or ()
    has_ready = any(each.name.lower() == READY.lower() for each in columns)
    generated = custom_resource_definition(
        kind,
        plural=plural,
        spec=cast(type, Annotated[version.spec, *version.rules]) if version.rules else version.spec,
        status=version.status or _KitStatus,
        namespaced=namespaced,
        short_names=short_names,
        columns=columns if has_ready else [_READY_COLUMN, *columns],
        scale=version.scale,
    )
    return _with_kit_status(generated, kind)


def _with_kit_status(crd: Object, kind: Kind) -> Object:
    status = root_schema(crd, kind)["properties"]["status"]
    for field in status.get("properties", {}).values():
        field.pop("default", None)  # the server would put it back each time that the function clears the field
    status.setdefault("properties", {}).update(schema_of(_KitStatus, "status")["properties"])
    return crd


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
