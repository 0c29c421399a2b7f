import pytest

from kit import Watch
from kit.controller import annotations_changed, any_of, generation_changed, labels_changed
from kit.controller.keys import as_keys
from kit.objects import owner_reference
from tests.support.kinds import CONFIG_MAP, GLOBAL_THING, SECRET, THING


@pytest.fixture
def start(fake, handler, build):
    """Starts the kit on the Things `a` and `b`, and forgets their first syncs."""

    def start():
        things = [fake.create(handler.kind, name, spec={}) for name in "ab"]
        fake.start(build())
        assert handler.take() == ["a", "b"]
        return things

    return start


@pytest.fixture
def synced_by(fake, handler):
    def synced_by(*_writes):
        fake.settle()
        return handler.take()

    return synced_by


def child(fake, owner, **changes):
    return fake.create(CONFIG_MAP, "child", metadata={"ownerReferences": [owner_reference(owner) | changes]})


@pytest.mark.parametrize("by_relist", [False, True])
def test_a_primary_objects_add_change_and_delete_each_queue_it(
    fake, handler, start, synced_by, clock, mocker, by_relist
):
    handler.on_gone = mocker.Mock()
    a, _ = start()

    assert synced_by(fake.create(THING, "c", spec={})) == ["c"]
    assert synced_by(fake.user.patch(a, {"spec": {"number": 1}})) == ["a"]
    fake.user.delete(a)
    if by_relist:
        fake.cluster.compact()
        fake.settle()
        clock.advance(2)
    assert synced_by() == []
    handler.on_gone.assert_called_once_with("default", "a")


@pytest.mark.parametrize("kind", [THING, GLOBAL_THING], ids=str)
def test_a_controlled_objects_add_change_and_delete_each_queue_its_owner(fake, handler, start, synced_by, kind):
    handler.kind = kind
    a, _ = start()

    made = child(fake, a, apiVersion="test.example/v2")
    assert synced_by() == ["a"]
    assert synced_by(fake.user.patch(made, {"data": {"k": "v"}})) == ["a"]
    assert synced_by(fake.user.delete(made)) == ["a"]


@pytest.mark.parametrize(
    "wrong", [{"apiVersion": "other.example/v1"}, {"kind": "Other"}, {"controller": False}, {"name": "b"}], ids=str
)
def test_a_reference_that_is_not_to_our_living_controller_queues_nothing(fake, start, synced_by, wrong):
    a, _ = start()

    assert synced_by(child(fake, a, **wrong)) == []


def test_when_the_owner_moves_both_are_queued(fake, start, synced_by):
    a, b = start()
    made = child(fake, a)
    synced_by()

    assert synced_by(fake.user.patch(made, {"metadata": {"ownerReferences": [owner_reference(b)]}})) == ["a", "b"]


def test_the_hook_is_asked_about_the_old_and_the_new_object(fake, handler, start, synced_by):
    handler.on_controlled_object_update = lambda obj: (obj.namespace, obj.labels["for"])
    start()
    made = fake.create(CONFIG_MAP, "loose", metadata={"labels": {"for": "b"}})

    assert synced_by() == ["b"]
    assert synced_by(fake.user.patch(made, {"metadata": {"labels": {"for": "a"}}})) == ["b", "a"]


def test_a_raising_hook_is_logged_and_the_owner_is_still_queued(fake, handler, start, synced_by, caplog):
    handler.on_controlled_object_update = lambda obj: obj["missing"]
    a, _ = start()

    with pytest.raises(KeyError):  # only a test's `settle` raises it
        synced_by(child(fake, a))

    assert handler.synced == ["a"]
    assert "could not tell what to sync for ConfigMap default/child" in caplog.text


@pytest.mark.parametrize(("periodic", "expected"), [(True, ["a", "b"]), (False, [])])
def test_only_a_primary_resync_syncs_and_only_if_asked_for(fake, handler, start, synced_by, clock, periodic, expected):
    fake.restart(resync_period=10)
    handler.need_periodic_sync, handler.predicate = periodic, generation_changed
    synced_by(child(fake, start()[0]))

    clock.advance(10)

    assert synced_by() == expected


def test_a_controlled_resync_queues_nothing_even_for_a_periodic_handler(fake, handler, start, synced_by, clock):
    fake.informers.informer(THING, resync_period=1000)
    fake.informers.informer(CONFIG_MAP, resync_period=10)
    handler.need_periodic_sync = True
    synced_by(child(fake, start()[0]))

    clock.advance(10)

    assert synced_by() == []


def test_a_predicate_judges_updates(fake, handler, start, synced_by):
    handler.predicate = any_of(generation_changed, labels_changed)
    a, _ = start()

    assert synced_by(fake.user.patch(a, {"status": {"phase": "Up"}}, subresource="status")) == []
    assert synced_by(fake.user.patch(a, {"metadata": {"annotations": {"k": "v"}}})) == []
    assert synced_by(fake.user.patch(a, {"metadata": {"labels": {"k": "v"}}})) == ["a"]
    assert synced_by(fake.user.patch(a, {"spec": {"number": 1}})) == ["a"]


def test_generation_changed_sees_a_deletion_begin_on_a_kind_without_generations(world):
    old = world.create(CONFIG_MAP, "a", metadata={"finalizers": ["test.example/hold"]})
    edited = world.user.patch(old, {"data": {"k": "v"}})
    world.delete(CONFIG_MAP, "a")

    assert (generation_changed(old, edited), generation_changed(edited, world.find(CONFIG_MAP, "a"))) == (False, True)


def test_a_raising_predicate_loses_no_update(fake, handler, start, synced_by):
    handler.predicate = lambda old, new: old["missing"]
    a, _ = start()

    with pytest.raises(KeyError):
        synced_by(fake.user.patch(a, {"spec": {"number": 1}}))

    assert handler.synced == ["a"]


def test_a_declared_watch_maps_another_kind_to_keys(fake, handler, start, synced_by):
    handler.watches = lambda: [Watch(SECRET, lambda secret: handler.informer.list(), predicate=annotations_changed)]
    start()
    secret = fake.create(SECRET, "s")

    assert synced_by() == ["a", "b"]
    assert synced_by(fake.user.patch(secret, {"metadata": {"labels": {"k": "v"}}})) == []
    assert synced_by(fake.user.patch(secret, {"metadata": {"annotations": {"k": "v"}}})) == ["a", "b"]


def test_a_change_overtakes_the_initial_list(fake, handler, build):
    things = [fake.create(THING, name, spec={}) for name in "abcd"]
    kit = build()
    fake.informers.deliver()
    kit.step()

    fake.user.patch(things[3], {"spec": {"number": 1}})
    fake.start(kit)

    assert handler.synced == ["a", "d", "b", "c"]


def test_a_trigger_from_outside_queues_its_key(fake, start, synced_by):
    start()

    assert synced_by(fake.kits[0].enqueue("default/b")) == ["b"]


@pytest.mark.parametrize(
    ("given", "keys"),
    [
        (None, []),
        ("n/a", ["n/a"]),
        (("n", "a"), ["n/a"]),
        ((None, "a"), ["a"]),
        (("n/a", "n/b"), ["n/a", "n/b"]),
        ([THING.new("a", namespace="n"), ("n", "b"), None], ["n/a", "n/b"]),
    ],
)
def test_keys_may_be_given_in_several_ways(given, keys):
    assert as_keys(given) == keys


def test_a_cluster_scoped_object_has_one_key_however_it_is_named(fake, handler, start, synced_by):
    handler.kind = GLOBAL_THING
    start()

    assert synced_by(fake.kits[0].enqueue([("default", "a"), "a"])) == ["a"]


@pytest.mark.parametrize("error", [KeyError, SystemExit])
def test_when_a_key_function_raises_every_object_is_synced_but_not_for_each_change(fake, handler, build, clock, error):
    def keys(secret):
        raise error

    def synced_after(seconds):
        clock.advance(seconds)
        fake.informers.deliver()
        while kit.step():
            pass
        return handler.take()

    handler.watches = lambda: [Watch(SECRET, keys)]
    for name in "ab":
        fake.create(THING, name, spec={})
    kit = build()
    assert synced_after(0) == ["a", "b"]

    fake.create(SECRET, "one")
    assert synced_after(0) == ["a", "b"]
    fake.create(SECRET, "two")
    assert [synced_after(1), synced_after(29), synced_after(1000)] == [[], ["a", "b"], []]
