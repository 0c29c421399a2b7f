"""The store of views."""

import threading
from queue import SimpleQueue

import pytest

from kit import PermanentError
from kit.informers.selection import Selection
from kit.pipeline import Delta, DeltaType, Source, SourceKit, Target, ViewStore, create_or_update
from kit.pipeline.views.informer import BATCH, view_informer
from kit.runtime import AlreadyExistsError, ConflictError, KindNotServedError, NotFoundError
from kit.runtime.facade import core_of
from kit.runtime.threads import Threads


def events(watch):
    return [(event.type, event.object.name, event.object.get("n")) for event in iter(watch.poll, None)]


@pytest.mark.needs_kubernetes("1.34", "404 for an update of a deleted object")
def test_its_verbs_and_errors_are_the_clients(rig):
    first = rig.one.create("a", n=1)
    with pytest.raises(AlreadyExistsError):
        rig.one.create("a")
    assert rig.one.store.update(first).resource_version == first.resource_version

    labelled = rig.one.patch("a", metadata={"labels": {"a": "1"}})
    changed = rig.one.store.update(labelled | {"n": True, "status": {}})

    assert [each.generation for each in (first, labelled, changed)] == [1, 1, 2]
    assert len({each.resource_version for each in (first, labelled, changed)}) == 3
    with pytest.raises(ConflictError):
        rig.one.store.update(labelled | {"n": 3})
    assert (rig.one.delete("a"), rig.one.delete("a")) == (True, False)
    with pytest.raises(NotFoundError):
        rig.one.store.update(changed)
    with pytest.raises(NotFoundError):
        rig.one.patch("a", n=1)
    assert rig.one.create("a").uid != first.uid
    with pytest.raises(ConflictError):
        rig.one.store.delete(first)


def test_it_copies_in_and_out(in_memory):
    given = in_memory.one.new("a", items=[1])
    returned = in_memory.views.create(given)

    for each in (given, returned, in_memory.one.find("a"), *in_memory.views.list(given.kind)):
        each["items"].append(2)

    assert (in_memory.one.content("a"), given.uid) == ({"items": [1]}, "")


def test_a_late_watcher_gets_what_exists_and_an_identical_write_is_no_event(in_memory):
    shelf = in_memory.one
    shelf.create("a", n=1, metadata={"labels": {"in": "1"}})
    shelf.create("b", n=1)

    with in_memory.views.watch(shelf.kind, namespace="default", label_selector="in") as watch:
        for _ in range(2):
            shelf.patch("a", n=2)
        shelf.patch("b", metadata={"labels": {"in": "1"}})
        shelf.patch("a", metadata={"labels": None})
        shelf.delete("b")
        found = events(watch)
    shelf.create("c", metadata={"labels": {"in": "1"}})

    assert found == [
        ("ADDED", "a", 1),
        ("MODIFIED", "a", 2),
        ("ADDED", "b", 1),
        ("DELETED", "a", 2),
        ("DELETED", "b", 1),
    ]
    assert (events(watch), list(watch._kit_core.waiting)) == ([], [])


def test_an_updater_makes_one_event_and_its_delete_carries_the_last_state(in_memory):
    shelf = in_memory.one
    watch, target = in_memory.views.watch(shelf.kind), Target(shelf.kind).bind(shelf.world.informers, views=shelf.views)

    for type, n in [(DeltaType.ADDED, 1), (DeltaType.UPDATED, 2), (DeltaType.DELETED, 3)]:
        target.write(Delta(type, shelf.new("a", n=n, status={"n": n})))

    assert events(watch) == [("ADDED", "a", 1), ("MODIFIED", "a", 2), ("DELETED", "a", 2)]


def test_iterating_waits_for_events_until_the_watch_is_closed(in_memory):
    watch, got = in_memory.views.watch(in_memory.one.kind), threading.Semaphore(0)
    thread = threading.Thread(target=lambda: [got.release() for _ in watch])
    thread.start()

    in_memory.one.create("a")
    assert got.acquire(timeout=60)
    watch.close()

    thread.join(60)
    assert not thread.is_alive()


def test_no_code_of_a_source_runs_inside_a_write(in_memory):
    calls = []
    source = Source(
        in_memory.one.kind,
        predicate=lambda old, new: calls.append("predicate"),
        transform=lambda obj: calls.append("transform") or obj,
    )
    in_memory.add("k", [source], lambda request: None, kit=SourceKit)
    in_memory.settle()

    in_memory.one.create("a")
    in_memory.one.patch("a", n=1)

    assert calls == []
    in_memory.settle()
    assert calls == ["transform", "transform", "predicate"]


def test_an_informers_thread_tells_of_every_waiting_change_in_order(in_memory):
    views, kind, stopping = in_memory.views, in_memory.one.kind, threading.Event()
    informer = view_informer(core_of(in_memory.world.informers), views, Selection(kind, "", None, None, False, None))
    informer.step()
    told = SimpleQueue()
    informer.subscribe(lambda change: told.put((change.type, change.object["n"])))
    expected = []
    for number in range(BATCH):  # three changes of one object each time, so that a batch ends among them
        views.create(kind.new("a", n=number))
        views.delete(views.update(kind.new("a", n=-1)))
        expected += [("added", number), ("updated", -1), ("deleted", -1)]

    [thread] = informer.start(Threads(), stopping)
    try:
        assert [told.get(timeout=60) for _ in expected] == expected
    finally:
        stopping.set()
        informer.stop()
        thread.join(60)


def test_two_stores_share_nothing(in_memory):
    other = ViewStore()
    with pytest.raises(KindNotServedError, match="not a view of this store"):
        other.list(in_memory.one.kind)

    in_memory.one.create("a")

    assert other.list(other.kind("test", "Free")) == []


def test_what_it_refuses(in_memory):
    views, shelf = in_memory.views, in_memory.one
    before = shelf.create("a")

    for write, message in [
        (lambda: views.create(shelf.kind.new("")), "needs a metadata.name"),
        (lambda: views.create(shelf.kind.new("default/a")), "may contain '/'"),
        (lambda: shelf.patch("a", metadata={"labels": {"n": 1}}), "metadata.labels"),
        (lambda: shelf.patch("a", metadata={"name": "b"}), "cannot change the kind, name or namespace"),
        (lambda: create_or_update(shelf.world.client, before, print), "its ViewStore must be given"),
    ]:
        with pytest.raises(PermanentError, match=message):
            write()

    assert views.list(shelf.kind) == [before]
