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
from kit.runtime.errors import MisuseError
from kit.runtime.facade import core_of

# The object that the running sync is for, with its kit's kind.
synced_object: ContextVar[tuple[Kind, Object] | None] = ContextVar("synced object", default=None)
# Whether the calling code is finding the keys to sync for a change. Only this replica's keys matter for that.
is_finding_keys: ContextVar[bool] = ContextVar("is finding keys", default=False)


def get_or_fetch(informer: SharedInformer, name: str, namespace: str | None) -> Object | None:
    store = informer.store.require_filled()
    key = store.resource.key(namespace, name)
    with store.lock:  # otherwise a record could become a stub between the two looks, or the other way round
        found = store.read(key)
        holder = None if found else next((part for part in store.parts if part.is_elsewhere(key)), None)
    return note_get(store.kind, key, found if holder is None else _fetch(informer, holder.selection, key))


def require_complete_answer(informer: SharedInformer, index: str | None, value: str) -> None:
    """For a read through an index, or of everything. Raises if another replica could hold a part of the answer."""
    if is_finding_keys.get():
        return
    name, synced = informer.kind.name, synced_object.get()
    if index != "owner":
        problem = "list its objects" if index is None else f"search the index {index!r} outside a function of a Watch"
    elif synced is None:
        problem = "find an owner's objects outside a sync" * informer.is_split
    elif synced[0] not in informer.split.owners:
        problem = f"find the objects of a {synced[0].name}, because it is not among that kit's controlled_informers"
    else:
        problem = "find the objects of another owner than the one that is being synced" * (synced[1].uid != value)
    if problem:
        raise MisuseError(
            f"the sharded {name} informer cannot {problem}. With --shards, each replica holds only a part of the "
            f"objects. Use client.list, or leave out sharded=True to cache every {name} in each replica"
        )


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
    return next((record.decode() for record in records if record), None)
