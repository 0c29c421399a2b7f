"""Reads what a cached object says about its owners, without decoding the rest of the object."""

import msgspec

from kit.informers.record import Record
from kit.objects.codec import decode_as
from kit.objects.owners import MADE_FOR


class _Reference(msgspec.Struct):
    kind: str = ""
    name: str = ""
    uid: str = ""


class _Annotations(msgspec.Struct):
    made_for: str = msgspec.field(default="", name=MADE_FOR)


class OwnerMarks(msgspec.Struct, rename="camel"):
    owner_references: list[_Reference] | None = None
    annotations: _Annotations | None = None
    deletion_timestamp: str | None = None

    @property
    def made_for(self) -> str:
        return self.annotations.made_for if self.annotations else ""


class _Marked(msgspec.Struct):
    metadata: OwnerMarks


_MARKED = msgspec.json.Decoder(_Marked)


def owner_marks(record: Record) -> OwnerMarks:
    try:
        return decode_as(_MARKED, record.data).metadata
    except msgspec.ValidationError:  # a transform can leave any shape
        return OwnerMarks()
