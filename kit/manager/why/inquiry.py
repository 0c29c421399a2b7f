"""Finds the object that a question is about, and gathers the report. It reads only memory, and changes nothing."""

from collections.abc import Sequence
from datetime import UTC, datetime

from kit.controller.core import KitCore
from kit.controller.leadership import Leadership
from kit.controller.records.sentences import listing
from kit.informers.shared_informer import SharedInformer
from kit.manager.why.key_state import key_report
from kit.manager.why.overview import overview
from kit.manager.why.report import ObjectReport, Overview
from kit.manager.why.tree import tree_of
from kit.objects.names import plural_of
from kit.objects.object import join_key, qualified_name, split_key
from kit.runtime import Clock, shortened
from kit.runtime.facade import core_of

_NAMESPACES_NAMED = 10


class UnclearQuestionError(ValueError):
    """The question names nothing that is synced here, or does not say which of several objects is meant."""


class Inquiry:
    def __init__(self, kits: Sequence[KitCore], leadership: Leadership, clock: Clock) -> None:
        self._kits = kits
        self._leadership = leadership
        self._now = datetime.fromtimestamp(clock.time(), UTC)

    def overview(self, namespace: str) -> Overview:
        return overview(self._kits, self._leadership, namespace, self._now)

    def about(self, kind: str, name: str, namespace: str) -> ObjectReport:
        """`kind` is spelt as for kubectl. `namespace` may be empty if only one namespace has such an object."""
        syncing = self._syncing(kind)
        informers = [informer for _, informer in syncing]
        is_filled = all(each.has_synced for each in informers)  # asked first, because it may be filling right now
        key = _key(informers, name, namespace)
        uid = next(filter(None, (each.store.uid_of(key) for each in informers)), "")
        exists = bool(uid) or any(each.store.is_elsewhere(key) for each in informers)
        keys = dict.fromkeys((kit, each) for kit, informer in syncing for each in kit.keys_for(informer.kind, key))
        reports = [key_report(kit, each, self._leadership, exists=exists) for kit, each in keys]
        if is_filled and not exists and all(each.state == "unknown" and not each.syncs for each in reports):
            raise UnclearQuestionError(
                f"{informers[0].kind.name} {shortened(key, 320)} does not exist, "
                "or is outside the namespaces and the selector that the controller serves"
            )
        last_syncs = (next((it for it in each.syncs if it.outcome != "postponed"), None) for each in reports)
        reads = [read for record in last_syncs if record for read in record.reads]
        factories = dict.fromkeys(factory for kit in self._kits for factory in kit.factories)
        cached = [each for factory in factories for each in core_of(factory).informers()]
        tree = tree_of(informers[0].kind, key, uid, cached, reads)
        if exists and not uid:
            tree.note = "only another replica caches it and its children"
        return ObjectReport(self._now, reports, tree)

    def _syncing(self, kind: str) -> list[tuple[KitCore, SharedInformer]]:
        every = [(kit, informer) for kit in self._kits for informer in kit.primary_informers()]
        found = [each for each in every if kind.lower() == qualified_name(each[1].kind).lower()]
        found = found or [each for each in every if kind.lower() in _spellings(each[1])]
        names = sorted({qualified_name(informer.kind) for _, informer in found or every})
        if not found:
            synced = f"it syncs {listing(names)}" if names else "it is still starting"
            raise UnclearQuestionError(f"this controller does not sync {shortened(kind, 100)!r}; {synced}")
        if names[1:]:
            raise UnclearQuestionError(f"several kinds have that name; write one of {listing(names)}")
        return found


def _spellings(informer: SharedInformer) -> set[str]:
    kind = informer.kind
    names = (kind.name.lower(), informer.store.resource.plural or plural_of(kind.name))
    return {f"{name}{ending}" for name in names for ending in ("", f".{kind.group}", f".{kind.version}.{kind.group}")}


def _key(informers: Sequence[SharedInformer], name: str, namespace: str) -> str:
    if not informers[0].store.resource.namespaced:
        return name
    if not namespace:
        keys = (split_key(key) for each in informers for key in each.store.all_keys())
        found = sorted({place for place, other in keys if other == name})
        if found[1:]:
            places = listing(found[:_NAMESPACES_NAMED], len(found[_NAMESPACES_NAMED:]))
            raise UnclearQuestionError(f"there is a {informers[0].kind.name} {name} in {places}; pass --namespace")
        namespace = found[0] if found else "default"
    return join_key(namespace, name)
