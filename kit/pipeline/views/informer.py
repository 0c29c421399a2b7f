"""An informer of a view, so that sources and targets treat a view as they treat any kind."""

import threading
from itertools import islice

from kit.informers import Change
from kit.informers.informer_set import InformerSet
from kit.informers.query import Query
from kit.informers.record import Record
from kit.informers.reflector import Reflector
from kit.informers.selection import Selection
from kit.informers.shared_informer import SharedInformer
from kit.objects.encoded import Encoded
from kit.pipeline.views.view_store import ViewStore
from kit.pipeline.views.watch import Transition, ViewFeed
from kit.runtime.facade import core_of
from kit.runtime.threads import Threads

BATCH = 64  # the informer's thread stores up to this many waiting changes, and then tells the subscribers of them


def view_informer(informers: InformerSet, views: ViewStore, selection: Selection) -> SharedInformer:
    """It is shared like any other informer. The factory's namespaces, selectors and resync period do not apply."""
    return informers.share((views, selection.identity), lambda: ViewInformer(informers, views, selection), None)


class ViewInformer(SharedInformer):
    """Its cache shares the view's bytes instead of copying them, unless it has a transform."""

    def __init__(self, informers: InformerSet, views: ViewStore, selection: Selection) -> None:
        super().__init__(informers.client, [selection])
        self._informers = informers
        self._views = views
        self._part = self.store.parts[0]
        self._feed: ViewFeed | None = None

    def step(self) -> bool:
        """Any thread may call it, even while the informer's own thread runs."""
        return self._take_in(1)

    def _take_in(self, most: int) -> bool:
        with self._telling:
            if self._feed is None or self._feed.ended:
                self._list()
            elif transitions := list(islice(iter(self._feed.take, None), most)):
                self._commit(lambda: self._stored(transitions))
            else:
                return False
            return True

    def _stored(self, transitions: list[Transition]) -> list[Change]:
        changes = []
        for old, new in transitions:
            latest = new or old
            assert latest is not None
            record = self._recorded(latest)
            changes += self._part.put(latest.key, latest.uid, latest.version, record, deleted=new is None)
        return changes

    def catch_up(self) -> None:
        """Take in every write to the view so far."""
        with self._telling:
            for _ in range(len(self._feed.waiting) if self._feed else 1):
                self.step()

    def _list(self) -> None:
        options = {name: value for name, value in self._part.selection.options.items() if name != "metadata_only"}
        storage = core_of(self._views)
        with storage.lock:
            self._feed = feed = storage.follow(self.kind, Query(**options))
            feed.on_offer, version = self._note_write, str(storage.version)
            existing = [new for _, new in iter(feed.take, None) if new]
        self._part.begin_list(self._views.resource(self.kind))
        listed = [(record.key, self._recorded(record)) for record in existing]
        self._commit(lambda: self._part.replace(listed, version))

    def _note_write(self) -> None:
        self._informers.local_writes += 1

    def _recorded(self, record: Record) -> Record | None:
        selection = self._part.selection
        return record if selection.whole else selection.record(Encoded(record.data))

    def _new_reflectors(self) -> list[Reflector]:
        return []

    def start(self, threads: Threads, stopping: threading.Event) -> list[threading.Thread]:
        def follow() -> None:
            while True:
                with self._telling:
                    if stopping.is_set():
                        return
                    stepped, feed = self._take_in(BATCH), self._feed
                if feed and not stepped:
                    feed.wait()

        return [threads.start(f"informer-{self.kind.name}", follow)]

    def stop(self) -> None:
        super().stop()
        if self._feed is not None:
            self._feed.close()
