"""The whole Secrets that syncs have read. Of all other Secrets, only the metadata is in memory."""

from kit.client import Client
from kit.client.core import fetch
from kit.informers import Change
from kit.informers.multi_namespace import MultiNamespaceStore
from kit.informers.record import Record
from kit.objects import Object
from kit.objects.codec import packed
from kit.runtime.facade import core_of


def without_annotations(secret: Object) -> Object:
    """An annotation, such as kubectl's `last-applied-configuration`, can hold the Secret's data."""
    secret.metadata.pop("annotations", None)
    return secret


class SecretData:
    """Safe to share among threads."""

    def __init__(self, client: Client) -> None:
        self._client = client
        self._kept: dict[str, Record] = {}

    def whole(self, metadata: Object, watched: MultiNamespaceStore) -> Object | None:
        """The Secret at this version or a newer one, or `None` if it has been deleted meanwhile."""
        identity = metadata.uid, metadata.resource_version
        if (kept := self._kept.get(metadata.key)) and (kept.uid, kept.version) == identity:
            return kept.decode()
        if (own := core_of(self._client).caches.read(metadata)) and (own.uid, own.resource_version) == identity:
            return own
        if (secret := fetch(self._client, metadata)) is None:
            return None
        secret.metadata.pop("managedFields", None)
        self._kept[secret.key] = record = Record(secret.key, secret.uid, secret.resource_version, packed(secret), ())
        if watched.uid_of(secret.key) != secret.uid:  # `on_change` may have seen its deletion already
            self._kept.pop(secret.key, None)
        return record.decode()

    def on_change(self, change: Change) -> None:
        """Forget the data of a version that is out of date."""
        kept = self._kept.get(change.key)
        if kept and (change.type == "deleted" or kept.version != core_of(change).version):
            self._kept.pop(change.key, None)
