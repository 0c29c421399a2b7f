import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from kit import Client, InformerFactory, PermanentError
from kit.runtime import CacheSyncError
from kit.runtime.facade import core_of
from kit.testing import wait_for
from tests.support.kinds import CONFIG_MAP, GLOBAL_THING, SECRET, THING


def heard_by(informer):
    heard = []
    informer.subscribe(lambda change: heard.append(f"{change.type} {change.object.name}"))
    return heard


def names(objects):
    return [obj.name for obj in objects]


def test_every_user_of_a_kind_and_filter_shares_one_list_and_watch(world):
    first = world.informers.informer(THING, label_selector="a=1,b=2")
    second = world.informers.informer(THING, label_selector={"b": "2", "a": "1"})
    heard = heard_by(first), heard_by(second)
    world.start()

    world.create(THING, "a", spec={}, metadata={"labels": {"a": "1", "b": "2"}})

    world.until(lambda: heard == (["added a"], ["added a"]))
    assert [call.verb for call in world.calls() if call.resource] == ["list", "watch"]
    assert world.informers.informer(THING) is not first


def test_changes_are_told_in_order_and_leaving_the_selector_is_a_delete(world):
    heard = heard_by(world.informers.informer(THING, label_selector="in"))
    world.start()

    obj = world.create(THING, "a", spec={}, metadata={"labels": {"in": "1"}})
    for value in ("2", None, "3"):
        world.user.patch(obj, {"metadata": {"labels": {"in": value}}})
    world.user.delete(obj)

    world.until(lambda: heard == ["added a", "updated a", "deleted a", "added a", "deleted a"])


def test_a_field_selector_goes_to_the_server(world):
    informer = world.informers.informer(SECRET, field_selector={"type": "example.com/ours"})
    world.create(SECRET, "ours", type="example.com/ours")
    world.create(SECRET, "other", type="Opaque")

    world.start()

    assert names(informer.list()) == ["ours"]


def test_the_factorys_namespace_does_not_hide_a_cluster_scoped_kind(real):
    informer = real.informers.informer(GLOBAL_THING)
    real.create(GLOBAL_THING, real.namespace, spec={})

    real.start()

    assert informer.get(real.namespace)


def test_a_metadata_only_cache_holds_no_content_not_even_of_our_own_writes(world):
    informer = world.informers.informer(SECRET, metadata_only=True)
    world.create(SECRET, "listed", data={"k": "c2VjcmV0"})
    world.start()
    world.create(SECRET, "watched", data={"k": "c2VjcmV0"})
    world.until(lambda: len(informer.list()) == 2)
    world.client.create(world.new(SECRET, "written", data={"k": "c2VjcmV0"}))

    assert [(each.kind, sorted(each)) for each in informer.list()] == [(SECRET, ["apiVersion", "kind", "metadata"])] * 3


def test_a_transform_decides_what_is_kept_but_cannot_lose_the_identity(fake):
    informer = fake.informers.informer(THING, transform=lambda obj: {"size": len(obj["spec"]["text"])})
    made = fake.create(THING, "a", spec={"text": "four"})
    fake.start()

    [cached] = informer.list()

    assert (cached["size"], "spec" in cached, cached.kind, cached.key, cached.uid) == (
        4,
        False,
        THING,
        made.key,
        made.uid,
    )


def test_a_read_is_a_private_copy_without_managed_fields(fake):
    informer = fake.informers.informer(THING)
    fake.create(THING, "a", spec={"order": ["x"]})
    fake.start()

    informer.get("a", namespace="default")["spec"]["order"].clear()

    assert informer.get("a", namespace="default")["spec"] == {"order": ["x"]}
    assert "managedFields" not in informer.get("a", namespace="default").metadata


def test_a_cache_that_is_not_filled_does_not_pretend_to_be_empty(fake):
    with pytest.raises(CacheSyncError, match="Thing informer is not running"):
        fake.informers.informer(THING).get("a", namespace="default")


def test_indexes_follow_changes_and_can_be_added_late(fake):
    informer, owner = fake.informers.informer(THING), fake.create(CONFIG_MAP, "owner")
    fake.user.apply(THING.new("a", spec={"order": ["x", "y"]}), owner=owner)
    other = fake.user.create(THING.new("b", namespace="other", spec={"order": ["x"]}, metadata={"labels": {"k": "v"}}))
    fake.start()
    informer.add_index("order", lambda obj: obj["spec"].get("order"))
    assert informer.keys_by_index("order", "x") == ["default/a", "other/b"]
    assert names(informer.owned_by(owner)) == ["a"]
    assert names(informer.list(namespace="other")) == names(informer.list(label_selector="k=v")) == ["b"]

    fake.user.patch(other, {"spec": {"order": ["y"]}})
    fake.user.delete(owner)
    fake.settle()

    assert [names(informer.by_index("order", value)) for value in "xy"] == [[], ["b"]]
    assert informer.owned_by(owner) == informer.list(namespace="default") == []


def test_an_unknown_or_redefined_index_is_an_error(fake):
    informer = fake.informers.informer(THING)
    informer.add_index("mine", str)
    fake.start()

    with pytest.raises(ValueError, match="no index named 'typo'"):
        informer.by_index("typo", "x")
    with pytest.raises(ValueError, match="another index named 'mine'"):
        informer.add_index("mine", repr)


def test_a_failing_transform_index_or_subscriber_harms_no_other_object(fake, caplog):
    informer = fake.informers.informer(THING, transform=lambda obj: {"n": obj["spec"]["number"]})
    informer.add_index("inverse", lambda obj: str(1 / obj["n"]))
    informer.subscribe(lambda change: 1 / 0)
    heard = heard_by(informer)
    for name, spec in {"bad": {}, "good": {"number": 1}, "zero": {"number": 0}}.items():
        fake.create(THING, name, spec=spec)

    fake.start()

    assert heard == ["added good", "added zero"]
    assert names(informer.by_index("inverse", "1.0")) == ["good"]
    assert "Thing default/bad is ignored" in caplog.text


@pytest.mark.parametrize("raised", [SystemExit(3), asyncio.CancelledError()], ids=repr)
@pytest.mark.parametrize("where", ["transform", "index", "subscriber"])
def test_an_exit_or_a_cancellation_in_a_users_function_does_not_end_the_thread(fake, caplog, where, raised):
    def check(place, obj):
        if (place, obj.name) == (where, "bad"):
            raise raised

    informers = InformerFactory(Client(fake.client.transport))
    informer = informers.informer(THING, transform=lambda obj: check("transform", obj) or obj)
    informer.add_index("checked", lambda obj: check("index", obj))
    informer.subscribe(lambda change: check("subscriber", change.object))
    heard = heard_by(informer)

    with informers:
        for name in ("bad", "good"):
            fake.create(THING, name, spec={})
        wait_for(lambda: "added good" in heard)

    assert "default/bad" in caplog.messages[0]
    assert f"{raised!r} was raised" in caplog.text


def test_a_late_subscriber_first_hears_of_what_is_there_until_it_unsubscribes(fake):
    informer, heard = fake.informers.informer(THING), []
    fake.create(THING, "a", spec={})
    fake.start()

    unsubscribe = informer.subscribe(lambda change: heard.append((change.key, change.initial)))
    fake.create(THING, "b", spec={})
    fake.settle()
    unsubscribe()
    fake.create(THING, "c", spec={})
    fake.settle()

    assert heard == [("default/a", True), ("default/b", False)]


def test_a_resync_replays_the_cache_at_the_shortest_period_with_no_request(fake, clock):
    informer, heard = fake.informers.informer(THING, resync_period=30), []
    fake.informers.informer(THING, resync_period=10)
    fake.create(THING, "a", spec={})
    fake.start()
    informer.subscribe(lambda change: heard.append(change.resync))
    since = len(fake.calls())

    for seconds in (9, 1, 9):
        clock.advance(seconds)
        fake.settle()

    assert (heard, fake.calls()[since:]) == ([False, True], [])


def test_a_read_treats_a_namespace_as_the_client_does(fake):
    things, global_things = fake.informers.informer(THING), fake.informers.informer(GLOBAL_THING)
    fake.create(GLOBAL_THING, "a", spec={})
    fake.start()

    assert global_things.get("a", namespace="default")
    with pytest.raises(PermanentError, match="Thing 'a' needs a namespace"):
        things.get("a")


def test_a_start_during_a_stop_leaves_the_informers_running(fake):
    informers, busy, release = InformerFactory(Client(fake.client.transport)), threading.Event(), threading.Event()
    informer = informers.informer(THING)
    informer.subscribe(lambda change: (busy.set(), release.wait(60)))
    fake.create(THING, "a", spec={})
    informers.start()
    assert busy.wait(60)

    with ThreadPoolExecutor() as executor:
        executor.submit(informers.stop)
        wait_for(lambda: core_of(informers)._stopping.is_set())
        starting = executor.submit(informers.start)
        wait_for(lambda: starting.running() or starting.done())
        release.set()
    fake.create(THING, "b", spec={})

    assert wait_for(lambda: informer.has_synced and informer.get("b", namespace="default"))
    informers.stop()
