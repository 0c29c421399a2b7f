"""An object that is parsed no deeper than the names of its metadata's fields. That is all that a cache needs."""

import functools

import msgspec
from msgspec import Raw

from kit.objects.codec import decode, decode_as, packed
from kit.objects.managed_fields import applied_in
from kit.objects.object import Applied, Kind, join_key

_FIELDS = msgspec.json.Decoder(dict[str, Raw])
_metadata = msgspec.json.Decoder(dict[str, Raw] | None).decode
_text = msgspec.json.Decoder(str | None).decode
_NULL = Raw(b"null")


class Encoded:
    """It keeps alive the whole page that it was cut from, so it is not for keeping."""

    __slots__ = ("_fields", "_metadata", "key", "managed_fields", "uid", "version")

    def __init__(self, data: bytes | Raw | dict[str, Raw]) -> None:
        """`data` is the whole object, or each of its top-level fields."""
        self._fields = fields = data if isinstance(data, dict) else decode_as(_FIELDS, data)
        self._metadata = metadata = _metadata(fields.get("metadata", _NULL)) or {}
        self.managed_fields = metadata.pop("managedFields", _NULL)
        self.key = join_key(_text(metadata.get("namespace", _NULL)), _text(metadata.get("name", _NULL)) or "")
        self.uid: str = _text(metadata.get("uid", _NULL)) or ""
        self.version: str = _text(metadata.get("resourceVersion", _NULL)) or ""

    def applied(self) -> tuple[Applied, ...]:
        managed = bytes(self.managed_fields)
        return _applied(managed) if b'"Apply"' in managed else ()

    def trimmed(self, kind: Kind, *, metadata_only: bool) -> bytes:
        """Without `managedFields`. `kind` is filled in, since list items lack it and metadata-only replies hide it."""
        identity = {"apiVersion": kind.api_version, "kind": kind.name, "metadata": self._metadata}
        return packed(identity if metadata_only else {**identity, **self._fields, **identity})


@functools.lru_cache(64)  # a write's reply is soon followed by its watch event
def _applied(managed_fields: bytes) -> tuple[Applied, ...]:
    return applied_in(decode(managed_fields))
