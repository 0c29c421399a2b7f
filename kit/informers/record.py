"""An object as a cache holds it: bytes that nobody can change, and a little metadata."""

import msgspec

from kit.objects import Object
from kit.objects.codec import decode, same
from kit.objects.object import Applied, with_provenance


class Record(msgspec.Struct, frozen=True, order=True, gc=False):
    """Hidden from the cyclic collector, whose pauses would otherwise grow with the cache."""

    key: str
    uid: str
    version: str
    data: bytes
    applied: tuple[Applied, ...] | None  # `None` unless the object is whole

    def is_same_state(self, other: "Record") -> bool:
        """The version alone does not tell: some APIs have none, and a restored etcd gives out its versions again."""
        if (self.uid, self.version) != (other.uid, other.version):
            return False
        return self.data == other.data or same(decode(self.data), decode(other.data))

    def decode(self) -> Object:
        return with_provenance(decode(self.data), self.applied, partial=self.applied is None)
