"""The children of one object during one sync: which were applied, and which are to be pruned."""

import threading
from collections.abc import Callable
from contextlib import suppress

from kit.client import Client
from kit.client.apply import Applier
from kit.client.editing import edit_by_name
from kit.controller.echoes import OwnWrites
from kit.kinds import CUSTOM_RESOURCE_DEFINITION, JOB, NAMESPACE, PERSISTENT_VOLUME, PERSISTENT_VOLUME_CLAIM
from kit.objects import Kind, LabelSelector, Object
from kit.objects.codec import same
from kit.objects.owners import MADE_FOR, made_for_stamp
from kit.objects.selectors import Selector
from kit.operator.caches import DeclaredCaches
from kit.operator.child_writer import PROPAGATIONS, ChildWriter, Propagation, Recreate
from kit.operator.children_finalizer import store_children_finalizer
from kit.operator.declaration import Declaration
from kit.operator.marks import CREATED_ONCE, MANAGED_BY, OWNER_UID, can_own, is_child_of, is_made_by
from kit.runtime import KindNotServedError, NotFoundError
from kit.runtime.errors import MisuseError
from kit.runtime.facade import core_of

# Deleting one of these destroys data, so they are pruned only if their entry asks for it.
SPARED = {PERSISTENT_VOLUME_CLAIM, PERSISTENT_VOLUME, NAMESPACE, CUSTOM_RESOURCE_DEFINITION}


class Children:
    """Several threads of one async function may use it. `report` records a Normal Event from a reason and a message."""

    def __init__(
        self,
        client: Client,
        applier: Applier,
        declaration: Declaration,
        caches: DeclaredCaches,
        owner: Object,
        writes: OwnWrites,
        report: Callable[[str, str], None],
    ) -> None:
        self.listed: set[Kind] = set()  # the kinds for which the function has asked for its children
        self._client = client
        self._applier = applier
        self._declaration = declaration
        self._caches = caches
        self._owner = owner
        self._writes = writes
        self._report = report
        self._applied: dict[tuple[Kind, str], Object] = {}
        self._storing = threading.Lock()
        self._has_applied_made_for = False
        self._kept: set[tuple[Kind, str]] = set()

    @property
    def has_made_for(self) -> bool:
        """Whether this sync or an earlier one has made a child that cannot have an owner reference."""
        return self._has_applied_made_for or self._caches.has_made_for(self._owner)

    def of_kind(self, kind: Kind) -> list[Object]:
        self.listed.add(kind)
        return [each for each in self._caches.children(kind, self._owner) if self._is_ours(each)]

    def keep(self, kind: Kind, name: str, namespace: str | None) -> None:
        resource = self._caches.of_owned(kind).store.resource
        self._kept.add((kind, resource.key(namespace or self._owner.namespace, name)))

    def apply(self, child: Object, *, adopt: bool, recreate: Recreate | None) -> Object:
        if recreate is not None and recreate not in PROPAGATIONS:
            raise MisuseError(f"recreate is {' or '.join(map(repr, PROPAGATIONS))}, not {recreate!r}")
        return self._writer(child, adopt=adopt, once=False).apply(recreate, self._delete)

    def once(self, child: Object, *, adopt: bool) -> Object:
        return self._writer(child, adopt=adopt, once=True).once()

    def prune(self) -> list[Exception]:
        """Delete the children that this sync has not named. A child that cannot be deleted does not stop the others."""
        errors = []
        for kind, entry in self._declaration.owns.items():
            if not (kind not in SPARED if entry.prune is None else entry.prune):
                continue
            for record in self._caches.naming(kind, self._owner):
                if (kind, record.key) not in self._kept:
                    try:
                        edit_by_name(core_of(self._client), record.decode(), self._prune)
                    except Exception as error:
                        errors.append(error)
        return errors

    def delete_made_for(self) -> None:
        """Delete the children that have no owner reference, and that the garbage collector therefore cannot find."""
        owner = self._owner
        # The cache may not show a child yet whose creation was not answered. But only the cache finds a child that has
        # lost the label with its owner's UID.
        found = [each for kind in self._caches.owned for each in self._caches.children(kind, owner)]
        found += self.from_server("", {MANAGED_BY: self._declaration.operator, OWNER_UID: owner.uid})
        for child in {each.uid: each for each in found}.values():
            if not (can_own(owner, child) or child.deleting) and self._is_ours(child):
                self._delete(child, "Background")

    def from_server(self, namespace: str, selector: Selector = None) -> list[Object]:
        """The metadata of the owner's children, whoever made them, in one namespace or in all that are watched."""
        found: list[Object] = []
        for kind, informer in self._caches.owned.items():
            watched = [part.selection.options["namespace"] for part in informer.store.parts]
            with suppress(KindNotServedError, NotFoundError):
                for each in [namespace] if namespace else watched:
                    found += self._client.list(kind, namespace=each, label_selector=selector, metadata_only=True)
        return [each for each in found if is_child_of(each, self._owner)]

    def _writer(self, child: Object, *, adopt: bool, once: bool) -> ChildWriter:
        self._place(child)
        self._check(child)
        owner, operator = self._owner, self._declaration.operator
        # The function may have copied another child's labels and annotations.
        labels = {name: it for name, it in child.labels.items() if name != OWNER_UID}
        child.metadata["labels"] = labels | {MANAGED_BY: operator}
        annotations = {name: it for name, it in child.annotations.items() if name not in (MADE_FOR, CREATED_ONCE)}
        child.metadata["annotations"] = annotations | ({CREATED_ONCE: "true"} if once else {})
        if not can_own(owner, child):
            child.metadata["labels"][OWNER_UID] = owner.uid
            child.metadata["annotations"][MADE_FOR] = made_for_stamp(owner)
            self._store_finalizer()
        self._kept.add(identity := (child.kind, child.key))
        content = Object() if once else child  # what `once` is given may be random
        if not same(self._applied.setdefault(identity, content), content):
            raise MisuseError(f"{child} is applied twice with different content; give each child its own name")
        return ChildWriter(
            self._client, self._applier, self._declaration, owner, child, adopt=adopt, report=self._report
        )

    def _place(self, child: Object) -> None:
        """Fill in the child's namespace."""
        informer = self._caches.of_owned(child.kind)
        if not informer.is_served:
            raise MisuseError(f"the CRD of {child.kind} is not installed; apply it only `if ctx.is_served(kind)`")
        resource = informer.store.resource
        namespace = (child.namespace or self._owner.namespace) if resource.namespaced else ""
        if resource.namespaced and not namespace:
            raise MisuseError(
                f"{child} needs a namespace, because its owner has none; pass namespace= when you make it"
            )
        resource.path(namespace, child.name)  # refuses a bad name
        self._caches.require_watched(informer, namespace)
        child.metadata["namespace"] = namespace

    def _check(self, child: Object) -> None:
        if child.uid or child.resource_version:
            raise MisuseError(
                f"{child} was read from the cluster; apply a new object with only the fields that this controller sets"
            )
        given = self._declaration.owns[child.kind].label_selector
        if given and not (selector := LabelSelector(given)).matches(child.labels):
            raise MisuseError(f"{child} needs labels that match {selector}, the selector of its entry in owns")
        if child.kind == JOB and (child.get("spec") or {}).get("ttlSecondsAfterFinished") is not None:
            raise MisuseError(f"{child} would run again each time that it expires; remove spec.ttlSecondsAfterFinished")

    def _store_finalizer(self) -> None:
        """Store the finalizer that deletes made-for children, before the first such child is sent.

        An owner that is being deleted can get no finalizer. `has_made_for` then has the child deleted after all.
        """
        with self._storing:
            if not (self._has_applied_made_for or self._owner.deleting):
                store_children_finalizer(self._client, self._owner, self._declaration.operator)
            self._has_applied_made_for = True

    def _is_ours(self, live: Object) -> bool:
        return is_child_of(live, self._owner) and is_made_by(live, self._declaration.operator)

    def _prune(self, live: Object | None) -> None:
        if live is None or live.deleting or CREATED_ONCE in live.annotations:
            return
        if self._is_ours(live):
            self._delete(live, "Background")
            self._report("Pruned", f"Deleted {live}, which is no longer wanted")

    def _delete(self, live: Object, propagation: Propagation) -> bool:
        """Returns whether the object is gone. The precondition spares an object that has left its owner meanwhile."""
        self._client.delete(live, resource_version=live.resource_version, propagation=propagation)
        if is_gone := self._caches.owned[live.kind].store.uid_of(live.key) != live.uid:
            self._writes.deleted(live)
        return is_gone
