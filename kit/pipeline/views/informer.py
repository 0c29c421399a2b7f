"""An informer of a view, so that sources and targets treat a view as they treat any kind."""

import threading

from kit.informers import Informer, InformerFactory
from kit.informers.query import Query
from kit.informers.record import Record
from kit.informers.reflector import Reflector
from kit.informers.selection import Selection
from kit.objects.encoded import Encoded
from kit.pipeline.views.view_store import ViewStore
from kit.pipeline.views.watch import ViewFeed
from kit.runtime.facade import core_of
from kit.runtime.threads import Threads


def view_informer(factory: InformerFactory, views: ViewStore, selection: Selection) -> Informer:
    """Shared, as the factory's others are. The factory's namespaces, selectors and period are not for views."""
    return factory._share((views, selection.identity), lambda: ViewInformer(factory, views, selection), None)


class ViewInformer(Informer):
    """It shares the view's bytes, unless it has a transform."""

    def __init__(self, factory: InformerFactory, views: ViewStore, selection: Selection) -> None:
        super().__init__(factory, [selection])
        self._views = views
        self._part = self._store.parts[0]
        self._watch: ViewFeed | None = None

    def step(self) -> bool:
        """Any thread may call it, beside the informer's own."""
        with self._telling:
            if self._watch is None or self._watch.ended:
                self._list()
            elif step := self._watch.take():
                old, new = step
                latest = new or old
                assert latest is not None
                record, gone = self._recorded(latest), new is None
                self._commit(lambda: self._part.put(latest.key, latest.uid, latest.version, record, deleted=gone))
            else:
                return False
            return True

    def catch_up(self) -> None:
        """Take in what has been written so far."""
        with self._telling:
            for _ in range(len(self._watch.waiting) if self._watch else 1):
                self.step()

    def _list(self) -> None:
        options = {name: value for name, value in self._part.selection.options.items() if name != "metadata_only"}
        storage = core_of(self._views)
        with storage.lock:
            self._watch = watch = storage.follow(self.kind, Query(**options))
            watch.on_offer, version = self._note_write, str(storage.version)
            existing = [new for _, new in iter(watch.take, None) if new]
        self._part.begin_list(self._views.resource(self.kind))
        listed = [(record.key, self._recorded(record)) for record in existing]
        self._commit(lambda: self._part.replace(listed, version))

    def _note_write(self) -> None:
        self.factory._local_writes += 1

    def _recorded(self, record: Record) -> Record | None:
        selection = self._part.selection
        return record if selection.whole else selection.record(Encoded(record.data))

    def _new_reflectors(self) -> list[Reflector]:
        return []

    def _start(self, threads: Threads, stopping: threading.Event) -> list[threading.Thread]:
        def follow() -> None:
            while True:
                with self._telling:
                    if stopping.is_set():
                        return
                    stepped, watch = self.step(), self._watch
                if watch and not stepped:
                    watch.wait()

        return [threads.start(f"informer-{self.kind.name}", follow)]

    def _stop(self) -> None:
        super()._stop()
        if self._watch is not None:
            self._watch.close()
