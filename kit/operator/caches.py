"""The informers of one controller's `owns` and `reads`."""

from dataclasses import dataclass

from kit.informers import Informer, InformerFactory
from kit.informers.factory import ShardedInformer
from kit.informers.record import Record
from kit.informers.selection import Transform
from kit.informers.shared_informer import SharedInformer
from kit.kinds import SECRET
from kit.objects import Kind, LabelSelector, Object
from kit.objects.owners import made_for_stamp
from kit.operator.declaration import Declaration
from kit.operator.marks import MANAGED_BY, can_own, is_child_of, parents_of
from kit.operator.secret_data import SecretData, without_annotations
from kit.runtime import PermanentError
from kit.runtime.errors import MisuseError
from kit.runtime.facade import core_of

_PARENT = "operator parent"


class DeclaredCaches:
    """The factory's label selectors do not narrow these caches, since an object outside them would read as absent.

    A sync reaches only its own object's children, so shards can split those caches. It can read any object of `reads`.
    """

    def __init__(self, declaration: Declaration, factory: InformerFactory) -> None:
        self._name = declaration.name
        self._factory = factory
        self.owned: dict[Kind, SharedInformer] = {}
        self.read: dict[Kind, SharedInformer] = {}
        for kind, owns in declaration.owns.items():
            terms = (f"{MANAGED_BY}={declaration.operator}", str(LabelSelector(owns.label_selector)))
            self.owned[kind] = self._select(kind, ",".join(filter(None, terms)), owns.optional, None, sharded=True)
            self.owned[kind].store.add_index(_PARENT, parents_of)
        for kind, reads in declaration.reads.items():
            transform = without_annotations if kind == SECRET else reads.transform and _KeepingLabels(reads.transform)
            self.read[kind] = self._select(kind, str(LabelSelector(reads.label_selector)), reads.optional, transform)
        self.secrets = SecretData(factory.client)

    def controlled_informers(self) -> list[Informer]:
        return [ShardedInformer(self._factory, each) for each in self.owned.values()]

    def of_owned(self, kind: Kind) -> SharedInformer:
        if kind not in self.owned:
            raise MisuseError(f"{self._name} does not own {kind}; add it to owns=[...]")
        return self.owned[kind]

    def of_read(self, kind: Kind) -> SharedInformer:
        if kind not in self.read:
            children = ", or use ctx.children for this object's own" if kind in self.owned else ""
            raise MisuseError(f"{self._name} does not read {kind}; add it to reads=[...]{children}")
        return self.read[kind]

    def is_served(self, kind: Kind) -> bool:
        if not (informers := [each[kind] for each in (self.owned, self.read) if kind in each]):
            raise MisuseError(
                f"{self._name} does not watch {kind}; add it to owns or reads, as in Owns(kind, optional=True)"
            )
        return all(each.is_served for each in informers)

    def children(self, kind: Kind, owner: Object) -> list[Object]:
        """In the order of their keys."""
        return [obj for record in self.naming(kind, owner) if is_child_of(obj := record.decode(), owner)]

    def naming(self, kind: Kind, owner: Object) -> list[Record]:
        """The cached objects that name this owner in a reference or a stamp, without the cost of decoding them."""
        store = self.of_owned(kind).store.require_filled()
        return sorted({*store.records(_PARENT, owner.uid), *store.records(_PARENT, made_for_stamp(owner))})

    def has_made_for(self, owner: Object) -> bool:
        """Whether the owner has a child that cannot have an owner reference."""
        stores = (each.store.require_filled() for each in self.owned.values())
        stamped = (record.decode() for store in stores for record in store.records(_PARENT, made_for_stamp(owner)))
        return any(is_child_of(each, owner) and not can_own(owner, each) for each in stamped)

    def require_watched(self, informer: SharedInformer, namespace: str) -> None:
        """Outside the watched namespaces, a read would be wrong and a child would never be repaired."""
        store = informer.store
        if store.resource.namespaced and not any(each.selection.covers_namespace(namespace) for each in store.parts):
            raise PermanentError(
                f"{self._name} does not watch the {informer.kind.name} objects of the namespace {namespace}; "
                "add that namespace to its --namespace flag"
            )

    def _select(
        self, kind: Kind, selector: str, optional: bool, transform: Transform | None, *, sharded: bool = False
    ) -> SharedInformer:
        metadata_only = transform is without_annotations
        return core_of(self._factory).select(
            kind, None, selector, metadata_only=metadata_only, transform=transform, optional=optional, sharded=sharded
        )


@dataclass(frozen=True)
class _KeepingLabels:
    """Without its labels, an object would match no selector. Entries with the same transform share one informer."""

    transform: Transform

    def __call__(self, obj: Object) -> Object:
        labels = dict(obj.labels)
        kept = Object(self.transform(obj))
        return kept | {"metadata": kept.metadata | ({"labels": labels} if labels else {})}
