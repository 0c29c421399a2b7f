"""Several namespaces in one informer, and a factory's own selectors."""

import pytest

from kit import Kind
from kit.testing import FakeInformers
from tests.support.kinds import CONFIG_MAP, GLOBAL_THING, THING
from tests.support.transports import intercept, status


def test_several_namespaces_read_as_one_cache_with_our_own_writes(world):
    names = [world.user.create(Kind("v1", "Namespace").new(f"{world.namespace}-{each}")).name for each in "abc"]
    world.informers = type(world.informers)(world.client, namespace=[names[1], names[0], names[1]])
    things, changes = world.informers.informer(THING), []
    things.add_index("text", lambda thing: thing["spec"]["text"])
    things.subscribe(lambda change: changes.append(change.key))
    world.start()

    made = [world.client.apply(THING.new("x", namespace=each, spec={"text": "t"})).object for each in reversed(names)]

    keys = [f"{names[0]}/x", f"{names[1]}/x"]
    assert [each.key for each in things.list()] == things.keys_by_index("text", "t") == keys
    assert [things.get("x", namespace=each) is not None for each in names] == [True, True, False]
    world.until(lambda: sorted(changes) == keys)
    world.client.delete(made[1])
    assert things.list(namespace=names[1]) == []


def test_a_cluster_scoped_kind_is_listed_once_however_many_namespaces_there_are(fake):
    informers = FakeInformers(fake.client, namespace=["a", "b", "c"])
    things = informers.informer(GLOBAL_THING)
    informers.settle()

    fake.client.create(GLOBAL_THING.new("g", spec={}))
    informers.settle()

    assert ([each.key for each in things.list()], fake.requests().count("list globalthings")) == (["g"], 1)


def test_it_has_not_synced_while_one_namespace_is_refused(fake, mocker):
    informers = FakeInformers(fake.client, namespace=["a", "b"])
    things = informers.informer(THING)
    intercept(mocker, fake.client, lambda request: "/b/" in request.path, status(403, message="not in b"))

    with pytest.raises(AssertionError, match="no list of Thing: not in b"):
        informers.settle()
    assert not things.has_synced


@pytest.mark.parametrize(("selector", "names"), [(None, "ab"), ("size=s", "a"), ("", "abc")])
def test_a_factorys_selector_narrows_each_informer_of_that_kind_alone(fake, selector, names):
    for name, team, size in [("a", "red", "s"), ("b", "red", "l"), ("c", "blue", "s")]:
        for kind in (THING, CONFIG_MAP):
            fake.create(kind, name, metadata={"labels": {"team": team, "size": size}}, spec={})
    informers = FakeInformers(fake.client, label_selectors={THING: {"team": "red"}})
    things, config_maps = informers.informer(THING, label_selector=selector), informers.informer(CONFIG_MAP)

    informers.settle()

    assert ("".join(each.name for each in things.list()), len(config_maps.list())) == (names, 3)


def test_a_stores_mark_covers_our_own_writes_and_there_is_none_while_a_delete_is_unseen(fake):
    [store] = fake.informers.informer(THING)._store.parts
    assert store.mark() is None
    fake.informers.deliver()

    made = fake.client.create(fake.new(THING, "a", spec={}))
    assert (store.mark(), store.has_reached(store.mark())) == (int(made.resource_version), False)
    fake.client.delete(made)
    assert store.mark() is None

    fake.informers.deliver()
    assert store.mark() > int(made.resource_version)
    assert store.has_reached(store.mark())


def test_an_empty_list_of_namespaces_is_not_taken_for_all(fake):
    with pytest.raises(ValueError, match="the list of namespaces is empty"):
        FakeInformers(fake.client, namespace=[])
