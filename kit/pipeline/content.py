"""What a view or a target accepts as an object."""

from typing import Any

import msgspec

from kit.objects import Object
from kit.objects.codec import Json
from kit.runtime import PermanentError

_NOT_CONTENT = ("apiVersion", "kind", "metadata")


class _Metadata(msgspec.Struct, rename="camel"):
    name: str | None = None
    namespace: str | None = None
    labels: dict[str, str | None] | None = None
    annotations: dict[str, str | None] | None = None
    finalizers: list[str] | None = None
    owner_references: list[dict[str, Any]] | None = None


def check_metadata(obj: Object, kind_name: str) -> None:
    try:
        msgspec.convert(obj.metadata, _Metadata)
    except msgspec.ValidationError as error:
        cause, _, path = str(error).partition(" - at `$")
        title = obj.key if isinstance(obj.metadata, dict) else "object"
        raise PermanentError(f"{kind_name} {title}: metadata{path.rstrip('`')}: {cause}") from None
    if not obj.name:
        raise PermanentError(f"a {kind_name} needs a metadata.name")
    if "/" in obj.name or "/" in obj.namespace:
        raise PermanentError(f"{kind_name} {obj.key}: neither metadata.name nor metadata.namespace may contain '/'")


def content_of(obj: Json) -> Json:
    """The top-level fields apart from its identity and metadata. They are shared, not copied."""
    return {name: value for name, value in obj.items() if name not in _NOT_CONTENT}
