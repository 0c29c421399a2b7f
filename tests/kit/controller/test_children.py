"""What a kit does about children and finalizers that would otherwise be stuck in silence."""

import pytest

from kit import ControllerKit, Watch
from kit.controller import generation_changed
from tests.support.handlers import Calling, warnings
from tests.support.kinds import CONFIG_MAP, SECRET, THING

FINALIZER = "example.com/ours"


def start(world, sync, controlled=(CONFIG_MAP,), selection=None, **members):
    handler = Calling(sync)
    vars(handler).update(members)
    world.start(ControllerKit(handler, world.client, world.informers.informer(THING, **selection or {}), controlled))


def test_a_foreground_deletion_ends_and_then_a_finalizer_can_make_its_child(world):
    def sync(thing):
        for name in ["clean-up"] if thing.deleting else "abcd":
            made = world.client.apply(CONFIG_MAP.new(name), owner=thing)
            outcomes.append((name, made.operation, "foregroundDeletion" in thing.metadata["finalizers"]))

    outcomes = []
    thing = world.create(THING, "a", spec={}, metadata={"finalizers": [FINALIZER]})
    start(world, sync, predicate=lambda old, new: old.deleting != new.deleting)
    world.until(lambda: world.find(CONFIG_MAP, "d"))

    world.user.delete(thing, propagation="Foreground")
    world.until(lambda: world.find(CONFIG_MAP, "clean-up"))

    assert world.find(THING, "a").metadata["finalizers"] == [FINALIZER]
    assert [each for each in outcomes if each[1] == "created" and each[2]] == []
    assert warnings(world, THING, "a") == []


@pytest.fixture
def going(fake):
    """A Thing whose foreground deletion waits for a child."""
    thing = fake.create(THING, "a", spec={})
    fake.user.apply(SECRET.new("slow", metadata={"finalizers": [FINALIZER]}), owner=thing)
    fake.user.delete(thing, propagation="Foreground")
    return thing


def test_a_handler_that_relies_on_the_child_does_not_fail_meanwhile(fake, going, caplog):
    start(fake, lambda thing: fake.client.apply(CONFIG_MAP.new("c"), owner=thing).object["metadata"]["uid"] and None)

    fake.advance(100)

    assert (fake.find(CONFIG_MAP, "c"), warnings(fake, THING, "a"), caplog.text) == (None, [], "")


def test_the_cache_is_believed_over_an_older_copy_of_the_owner(fake, going):
    start(fake, lambda thing: None)

    outcome = fake.client.apply(CONFIG_MAP.new("c", data={"a": "b"}), owner=going)

    assert (outcome.operation, outcome.object["data"], fake.find(CONFIG_MAP, "c")) == ("unchanged", {"a": "b"}, None)


def test_the_finalizer_alone_does_not_stop_a_creation(world):
    thing = world.create(THING, "a", spec={}, metadata={"finalizers": ["foregroundDeletion"]})

    assert world.client.apply(CONFIG_MAP.new("c"), owner=thing).operation == "created"


@pytest.mark.parametrize(
    ("how", "reports"), [("controlled", 0), ("watched", 0), ("periodic", 0), ("forgotten", 1), ("not selected", 1)]
)
def test_a_child_that_nothing_watches_is_reported_once(fake, caplog, how, reports):
    fake.restart(resync_period=60)
    for name in "ab":
        fake.create(THING, name, spec={})
    selected = [fake.informers.informer(CONFIG_MAP, label_selector="app=other")] if how == "not selected" else [SECRET]

    start(
        fake,
        lambda thing: fake.client.apply(CONFIG_MAP.new(thing.name), owner=thing).changed,
        [CONFIG_MAP] if how == "controlled" else selected,
        watches=lambda: [Watch(CONFIG_MAP, lambda config: config.key)] if how == "watched" else [],
        need_periodic_sync=how == "periodic",
    )

    advice = "Add Kind('v1', 'ConfigMap'), or an informer that selects the object, to the ControllerKit's controlled_"
    assert [advice in each.message for each in caplog.records] == [True] * reports


def start_selecting(world, **selection):
    def sync(thing):
        if not thing.deleting:
            world.client.add_finalizer(thing, FINALIZER, field_manager=thing.labels.get("manager"))
        elif "slow" not in thing.labels:
            world.client.remove_finalizer(thing, FINALIZER)

    gone = []
    selection = {"label_selector": "tier=gold"} | selection
    start(world, sync, (), selection, predicate=generation_changed, on_gone=lambda namespace, name: gone.append(name))
    return gone


@pytest.mark.parametrize("how", ["whole", "metadata only", "during its deletion", "under another manager"])
def test_an_object_that_leaves_the_selector_with_our_finalizer_gets_a_warning(world, how):
    world.create(
        THING,
        "a",
        spec={},
        metadata={"labels": {"tier": "gold", "slow": "1"} | ({"manager": "other"} if "manager" in how else {})},
    )
    start_selecting(world, metadata_only=how == "metadata only")
    world.until(lambda: world.find(THING, "a").metadata.get("finalizers"))
    if how == "during its deletion":
        world.delete(THING, "a")

    world.patch(THING, "a", metadata={"labels": {"tier": None}})

    ((reason, message),) = world.until(lambda: warnings(world, THING, "a"))
    assert reason == "LeftSelector"
    assert f"the selector tier=gold of ours, but still has the finalizer {FINALIZER}." in message


def test_a_finished_deletion_and_somebody_elses_finalizer_get_none(fake, caplog):
    fake.create(THING, "deleted", spec={}, metadata={"labels": {"tier": "gold"}})
    fake.create(THING, "theirs", spec={}, metadata={"labels": {"tier": "gold"}, "finalizers": ["other.example/theirs"]})
    gone = start_selecting(fake)
    fake.user.remove_finalizer(fake.find(THING, "theirs"), FINALIZER)

    fake.delete(THING, "deleted")
    fake.patch(THING, "theirs", metadata={"labels": None})
    fake.settle()

    assert (sorted(gone), fake.cluster.events(), caplog.text) == (["deleted", "theirs"], [], "")
