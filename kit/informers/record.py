"""An object as a cache holds it: bytes that nobody can change, and a little metadata."""

from typing import NamedTuple

from kit.objects import Object
from kit.objects.codec import decode
from kit.objects.object import Applied


class Record(NamedTuple):
    key: str
    uid: str
    version: str
    data: bytes
    applied: tuple[Applied, ...] | None  # `None` unless the object is whole

    def decode(self) -> Object:
        obj = Object(decode(self.data))
        obj._applied, obj._partial = self.applied, self.applied is None
        return obj
