"""Checks the metadata of an object that is written to a view or through a target."""

from typing import Any

import msgspec

from kit.objects import Object
from kit.objects.object import problem_in
from kit.runtime import PermanentError


class _Metadata(msgspec.Struct, rename="camel"):
    name: str | None = None
    namespace: str | None = None
    labels: dict[str, str | None] | None = None
    annotations: dict[str, str | None] | None = None
    finalizers: list[str] | None = None
    owner_references: list[dict[str, Any]] | None = None


def check_metadata(obj: Object, kind_name: str) -> None:
    try:
        metadata = msgspec.convert(obj.metadata, _Metadata)
    except msgspec.ValidationError as error:
        title = obj.key if isinstance(obj.metadata, dict) else "object"
        raise PermanentError(f"{kind_name} {title}: {problem_in('metadata', error)}") from None
    if not metadata.name:
        raise PermanentError(f"a {kind_name} needs a metadata.name")
    if "/" in metadata.name or "/" in (metadata.namespace or ""):
        raise PermanentError(f"{kind_name} {obj.key}: neither metadata.name nor metadata.namespace may contain '/'")
