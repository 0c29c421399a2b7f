"""The reads of a sharded informer. Each gives the answer that a whole cache would give, or raises.

The rules hold with one replica too, so that a test finds a read that would go wrong with shards.
"""

from contextvars import ContextVar

from kit.client.witness import note_get
from kit.informers.selection import Selection
from kit.informers.shared_informer import SharedInformer
from kit.objects import FieldSelector, Kind, Object
from kit.objects.encoded import Encoded
from kit.objects.object import split_key
from kit.runtime.errors import MisuseError, TransientError
from kit.runtime.facade import core_of

# The object that the running sync is for, with its kit's kind.
synced_object: ContextVar[tuple[Kind, Object] | None] = ContextVar("synced object", default=None)
# While a kit is finding the keys to sync for a change, this is its primary informer.
finding_keys_in: ContextVar[SharedInformer | None] = ContextVar("finding keys in", default=None)


def get_or_fetch(informer: SharedInformer, name: str, namespace: str | None) -> Object | None:
    store = informer.store.require_filled()
    key = store.resource.key(namespace, name)
    with store.lock:  # otherwise a record could become a stub between the two looks, or the other way round
        found = store.read(key)
        holder = None if found else next((part for part in store.parts if part.is_elsewhere(key)), None)
    return note_get(store.kind, key, found if holder is None else _fetch(informer, holder.selection, key))


def require_complete_answer(informer: SharedInformer, index: str | None, value: str) -> None:
    """For a read through an index, or of everything. Raises if another replica could hold a part of the answer."""
    # Each replica searches its own primary objects for the same change, so together they find them all.
    if finding_keys_in.get() is informer:
        return
    if problem := _owner_problem(informer, value) if index == "owner" else _search_problem(index):
        raise MisuseError(
            f"the {informer.kind.name} informer has sharded=True, so with --shards it caches only some of the objects. "
            f"{problem}, read with client.list, or leave out sharded=True"
        )


def _search_problem(index: str | None) -> str:
    read = "list them" if index is None else f"search the index {index!r}"
    return (
        f"It cannot {read}, unless it is a kit's primary informer and that kit's Watch is finding keys. "
        "Use owned_by for the synced object's children"
    )


def _owner_problem(informer: SharedInformer, uid: str) -> str | None:
    if (synced := synced_object.get()) is None:
        if not informer.split.users:
            return None  # a test is calling a handler that has no kit
        return (
            "It finds an owner's objects only in that owner's sync. "
            "Run a thread of the sync in contextvars.copy_context()"
        )
    kind, obj = synced
    if kind not in informer.split.owners:
        return f"It does not keep the children of {obj}. Add the informer to that kit's controlled_informers"
    if uid != obj.uid:
        return f"It finds only the objects of {obj}, which is being synced. Read another owner's objects by name"
    return None


def _fetch(informer: SharedInformer, selection: Selection, key: str) -> Object | None:
    """It lists by name, because an informer's rights do not include get. The object has the form of a cached one."""
    namespace, name = split_key(key)
    options = selection.options
    fields = ",".join(filter(None, (options["field_selector"], str(FieldSelector({"metadata.name": name})))))
    records = core_of(informer.client).list(
        informer.kind,
        lambda item: selection.record(Encoded(item)),
        namespace,
        options["label_selector"],
        fields,
        options["metadata_only"],
    )
    if not records:
        return None
    if (record := records[0]) is None:
        raise TransientError(f"{informer.kind.name} {key} exists, but cannot be read; the log has the cause")
    return record.decode()
