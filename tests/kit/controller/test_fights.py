"""Two writers that want different values of one field."""

import pytest

from kit import ControllerKit, Result, Watch
from kit.controller.fights import FORGET_AFTER, Fights
from kit.pipeline import Pipeline, Source, Target
from tests.support.handlers import Calling, warnings
from tests.support.kinds import CONFIG_MAP, SECRET, THING, all_crds
from tests.support.pipelines import named


@pytest.fixture(params=["fake_world", pytest.param("real_world", marks=pytest.mark.cluster)])
def both(request):
    world = request.getfixturevalue(request.param)
    world.install(*all_crds())
    return world


@pytest.fixture
def fake_world(fake_world):
    fake_world.install(*all_crds())
    return fake_world


def add(world, sync, name="ours"):
    """A controller of Things that also syncs a Thing when the ConfigMap of its name changes."""
    handler = Calling(sync, agent_name=name)
    handler.watches = lambda: [Watch(CONFIG_MAP, lambda config: config.key)]
    world.add(lambda informers: ControllerKit(handler, informers.client, informers.informer(THING)))


def applying(world, colour):
    return lambda thing: world.client.apply(world.new(CONFIG_MAP, thing.name, data={"colour": colour})).changed


def patching(world, colour):
    return lambda thing: world.client.patch(world.new(CONFIG_MAP, thing.name), {"data": {"colour": colour}}) and None


def updating(world, colour):
    def sync(thing):
        config = world.informers.informer(CONFIG_MAP).get(thing.name, namespace=thing.namespace)
        if config["data"].get("colour") != colour:
            world.client.update(config | {"data": config["data"] | {"colour": colour}})

    return sync


def writes(world):
    return sum(call.is_write and call.resource == "configmaps" for call in world.calls())


def fight(name, field, rival, waits=True):
    message = f"another writer keeps reverting {field} (field manager: {rival}) in {name}"
    message += ", so the controller waits up to a minute between its writes" * waits
    return "FieldFight", f"{message}. Let only one of the two writers set it"


@pytest.mark.parametrize("verb", [applying, patching, updating])
def test_both_sides_slow_down_and_name_the_field_and_each_other(both, verb):
    add(both, verb(both, "red"), "red")
    add(both, verb(both, "blue"), "blue")
    config = both.create(CONFIG_MAP, "a", data={"size": "L"})
    both.create(THING, "a", spec={})

    both.advance(130)
    before = writes(both)
    both.advance(180)

    assert before < 70
    assert 4 <= writes(both) - before <= 12
    assert set(warnings(both, THING, "a")) == {fight(str(config), "data.colour", rival) for rival in ("red", "blue")}


def test_a_field_in_a_list_is_named_with_its_manager(both):
    def setting(size):
        return lambda thing: (
            both.client.apply(both.new(THING, "a", spec={"parts": [{"name": "p", "size": size}]})).changed
        )

    add(both, setting(1), "one")
    add(both, setting(2), "two")
    thing = both.create(THING, "a", spec={"parts": [{"name": "other"}]})

    both.advance(60)

    assert fight(str(thing), "spec.parts[1].size", "two") in warnings(both, THING, "a")
    assert both.find(THING, "a").generation < 50


def test_a_child_that_is_deleted_as_soon_as_it_is_made_is_a_fight_too(fake_world):
    add(fake_world, applying(fake_world, "red"))
    add(fake_world, lambda thing: fake_world.client.delete(fake_world.new(CONFIG_MAP, "a")) and None, "sweeper")
    fake_world.create(THING, "a", spec={})

    fake_world.advance(600)

    rival = "unknown"
    assert warnings(fake_world, THING, "a") == [fight("ConfigMap default/a", "the whole object", rival)]


def test_a_status_that_changes_with_each_round_does_not_undo_the_wait(fake_world):
    def sync(thing):
        config = fake_world.client.apply(fake_world.new(CONFIG_MAP, "a", data={"colour": "red"})).object
        fake_world.client.apply_status(thing, {"note": config.resource_version})

    add(fake_world, sync)
    fake_world.add(
        lambda informers: Pipeline(
            "p",
            [Source(CONFIG_MAP)],
            lambda obj: named(obj, data={"colour": "blue"}),
            Target(CONFIG_MAP, "Patcher"),
            informers=informers,
        )
    )
    fake_world.create(THING, "a", spec={})

    fake_world.advance(600)

    assert writes(fake_world) < 70
    assert [reason for reason, _ in warnings(fake_world, CONFIG_MAP, "a")] == ["FieldFight"]


@pytest.fixture
def fighting(fake_world):
    """Returns the numbers in the specs that one side has synced since the waits became long."""
    seen = []
    add(fake_world, lambda thing: seen.append(thing["spec"].get("number")) or applying(fake_world, "red")(thing))
    add(fake_world, applying(fake_world, "blue"), "blue")
    fake_world.create(THING, "a", spec={})
    fake_world.advance(200)
    seen.clear()
    return seen


def test_a_users_change_does_not_wait_and_nor_do_other_objects(fake_world, fighting):
    fake_world.patch(THING, "a", spec={"number": 1})
    fake_world.create(THING, "b", spec={"number": 2})
    fake_world.settle()

    assert {1, 2} <= set(fighting)


def test_when_the_rival_has_gone_an_edit_is_undone_at_once_again(fake_world, fighting):
    del fake_world.kits[1]
    fake_world.advance(200)

    fake_world.patch(CONFIG_MAP, "a", data={"colour": "green"})
    fake_world.settle()

    fake_world.assert_has(CONFIG_MAP, "a", data={"colour": "red"})


def test_a_slow_fight_is_reported_and_not_slowed_further(fake_world):
    add(fake_world, applying(fake_world, "red"))
    fake_world.create(THING, "a", spec={})

    for _ in range(17):
        fake_world.advance(30)
        fake_world.patch(CONFIG_MAP, "a", data={"colour": "green"})
        fake_world.settle()
        fake_world.assert_has(CONFIG_MAP, "a", data={"colour": "red"})

    assert warnings(fake_world, THING, "a") == [fight("ConfigMap default/a", "data.colour", "user", waits=False)]


def own_back_and_forth(world, thing):
    for phase in ("Working", "Done"):
        world.client.patch(world.new(CONFIG_MAP, "other"), {"data": {"phase": phase}})


def own_writes_to_a_field_and_its_map(world, thing):
    for data in ({"phase": "Working"}, {"phase": "Done"}, None):
        world.client.patch(world.new(CONFIG_MAP, "other"), {"data": data})


def own_deletion(world, thing):
    world.client.delete(world.new(SECRET, "s"))
    world.client.create(world.new(SECRET, "s"))


def new_values(world, thing):
    world.client.apply(world.new(CONFIG_MAP, "other", data={"at": str(world.clock.monotonic()), "same": "1"}))


def writes_that_change_nothing(world, thing):
    world.client.patch(world.new(CONFIG_MAP, "other"), {"data": {"same": "1"}})


def patches_of_an_uncached_object(world, thing):
    world.client.patch(world.new(SECRET, "s"), {"stringData": {"at": str(world.clock.monotonic())}})


@pytest.mark.parametrize(
    "write",
    [
        own_back_and_forth,
        own_writes_to_a_field_and_its_map,
        own_deletion,
        new_values,
        writes_that_change_nothing,
        patches_of_an_uncached_object,
    ],
)
def test_a_busy_controller_with_no_rival_is_in_no_fight(fake_world, write):
    syncs = []
    add(fake_world, lambda thing: syncs.append(write(fake_world, thing)) or Result(requeue_after=0.25))
    fake_world.create(CONFIG_MAP, "other")
    fake_world.create(SECRET, "s")
    fake_world.create(THING, "a", spec={})

    fake_world.advance(9.9)

    assert (len(syncs), warnings(fake_world, THING, "a")) == (40, [])


def test_an_object_that_is_made_again_and_again_is_in_no_fight(fake_world):
    add(fake_world, lambda thing: fake_world.client.apply(CONFIG_MAP.new("a"), owner=thing).changed)

    for _ in range(20):
        fake_world.create(THING, "a", spec={})
        fake_world.settle()
        assert (bool(fake_world.find(CONFIG_MAP, "a")), warnings(fake_world, THING, "a")) == (True, [])
        fake_world.delete(THING, "a")
        fake_world.settle()


def test_a_request_that_users_keep_making_in_an_annotation_is_no_fight(fake_world):
    add(fake_world, lambda thing: fake_world.client.patch(thing, {"metadata": {"annotations": {"run": None}}}) and None)
    fake_world.create(THING, "a", spec={})

    for _ in range(20):
        fake_world.patch(THING, "a", metadata={"annotations": {"run": "now"}})
        fake_world.advance(60)

    assert warnings(fake_world, THING, "a") == []


def test_two_writers_that_also_stamp_the_object_still_wait(fake_world):
    def setting(number):
        def sync(thing):
            if thing["spec"].get("number") != number:
                stamp = {"annotations": {f"by-{number}": thing.resource_version}}
                fake_world.client.patch(thing, {"metadata": stamp, "spec": {"number": number}})

        return sync

    add(fake_world, setting(1), "one")
    add(fake_world, setting(2), "two")
    fake_world.create(THING, "a", spec={})

    fake_world.advance(600)

    assert fake_world.find(THING, "a").generation < 150


def test_a_fight_is_noticed_with_a_cache_of_metadata_only(fake_world):
    def add_patcher(colour):
        handler = Calling(patching(fake_world, colour), agent_name=colour)
        configs = fake_world.informers.informer(CONFIG_MAP, metadata_only=True)
        handler.watches = lambda: [Watch(configs, lambda config: config.key)]
        fake_world.add(lambda informers: ControllerKit(handler, informers.client, informers.informer(THING)))

    add_patcher("red")
    add_patcher("blue")
    fake_world.create(CONFIG_MAP, "a", data={"size": "L"})
    fake_world.create(THING, "a", spec={})

    fake_world.advance(60)

    assert fight("ConfigMap default/a", "data.colour", "blue") in warnings(fake_world, THING, "a")


def test_a_users_change_is_retried_without_the_wait(fake_world, fighting):
    fake_world.fail("patch configmaps", 503)

    fake_world.patch(THING, "a", spec={"number": 1})
    fake_world.patch(CONFIG_MAP, "a", data={"colour": "green"})
    fake_world.advance(0.1)

    assert fighting == [1, 1]


def test_a_test_can_ask_for_a_sync_during_the_wait(fake_world, fighting):
    fake_world.sync(THING, "a")

    assert fighting == [None]


def test_another_child_is_repaired_during_the_wait(fake_world):
    def sync(thing):
        fake_world.client.apply(CONFIG_MAP.new("other"), owner=thing)
        return applying(fake_world, "red")(thing)

    handler = Calling(sync)
    handler.watches = lambda: [Watch(CONFIG_MAP, lambda config: "default/a")]
    fake_world.add(lambda informers: ControllerKit(handler, informers.client, informers.informer(THING)))
    add(fake_world, applying(fake_world, "blue"), "blue")
    fake_world.create(THING, "a", spec={})
    fake_world.advance(200)

    fake_world.delete(CONFIG_MAP, "other")
    fake_world.settle()

    assert fake_world.find(CONFIG_MAP, "other")


def test_one_edit_just_after_the_rival_has_gone_is_not_blamed(fake_world, fighting):
    del fake_world.kits[1]

    fake_world.patch(CONFIG_MAP, "a", data={"colour": "green"})
    fake_world.advance(200)

    assert [message for _, message in warnings(fake_world, THING, "a") if "user" in message] == []
    fake_world.assert_has(CONFIG_MAP, "a", data={"colour": "red"})


def test_a_write_drops_the_histories_that_are_too_old_to_count(clock):
    fights = Fights(clock)
    for key in ("old", "recent", "new"):
        fights.writing(key, "target")
        clock.advance(FORGET_AFTER)

    assert [key for key, _ in fights._histories] == ["recent", "new"]
