"""A cache that holds only some shards. Here, a key's shard is the first letter of its name."""

from contextvars import Context

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from kit import ControllerHandler, ControllerKit, PermanentError, Watch
from kit.objects import owner_reference
from kit.objects.owners import MADE_FOR, made_for_stamp
from kit.runtime import ConfigError, NotOwnedError, TransientError, TransportError
from kit.runtime.facade import core_of
from kit.testing import FakeCluster, wait_for
from tests.support.kinds import CONFIG_MAP, GLOBAL_THING, SECRET, THING, THING_CRD
from tests.support.transports import about, intercept
from tests.support.worlds import SteppedWorld


class Scripted(ControllerHandler):
    agent_name = "split"

    def __init__(self, kind=THING, script=lambda thing: None, watches=()):
        self.kind, self._script, self._watches = kind, script, watches

    def sync(self, thing):
        self._script(thing)

    def watches(self):
        return self._watches


def split(kit, is_cached):
    return core_of(kit.handler.informer.factory).split(is_cached, {core_of(kit).subscriptions})


class Replica:
    """A kit of Things that control ConfigMaps, whose caches hold the shards in `shards`."""

    def __init__(self, world, shards, kind=THING, **child_options):
        self.shards, self.heard, self.synced = set(shards), [], []
        self.things = world.informers.informer(kind, sharded=True)
        self.maps = world.informers.informer(CONFIG_MAP, sharded=True, **child_options)
        self.handler = Scripted(kind, lambda thing: self.synced.append(thing.name))
        self.kit = ControllerKit(self.handler, world.client, self.things, [self.maps])
        self.things.subscribe(lambda change: self.heard.append((change.type, change.object.name)))
        self.split = split(self.kit, lambda key: key.rpartition("/")[2][0] in self.shards)

    def gain(self, shard):
        """Returns the reflectors that go on watching until the new lists are stored."""
        self.shards.add(shard)
        old = [reflector for informer in self.split for reflector in informer.reflectors]
        for informer in self.split:
            informer.relist(informer.reflectors[0])
        return old

    def lose(self, shard):
        self.shards.discard(shard)
        for informer in self.split:
            informer.shed()


def held(informer):
    return sorted(record.key.rpartition("/")[2] for record in core_of(informer).store.watched())


def child(world, name, *owners, **metadata):
    references = [owner_reference(each) | {"controller": each is owners[0]} for each in owners]
    return world.create(CONFIG_MAP, name, metadata={"ownerReferences": references, **metadata}, data={"of": name})


def test_it_holds_its_own_objects_their_children_and_what_has_no_owner(world):
    a, b = (world.create(THING, name, spec={}) for name in "ab")
    for name, owners in {"of-a": [a], "of-b": [b], "of-both": [b, a], "of-nobody": []}.items():
        child(world, name, *owners)
    for owner in (a, b):
        child(world, f"made-for-{owner.name}", annotations={MADE_FOR: made_for_stamp(owner)})
    child(world, "of-another-kind", world.create(SECRET, "b"))
    replica = Replica(world, "a")

    world.start()

    assert held(replica.things) == ["a"]
    assert held(replica.maps) == ["made-for-a", "of-a", "of-another-kind", "of-both", "of-nobody"]


def test_the_children_of_a_cluster_scoped_owner_follow_its_name(fake):
    for name in "ab":
        child(fake, f"of-{name}", fake.user.create(GLOBAL_THING.new(name, spec={})))
    replica = Replica(fake, "", GLOBAL_THING)
    core_of(replica.maps).hold_only(lambda key: key in replica.shards)  # "default/a" would be the wrong key
    fake.start()

    replica.gain("a")
    fake.settle()

    assert held(replica.maps) == ["of-a"]


def test_get_fetches_what_another_replica_holds_and_knows_what_is_absent(world):
    child(world, "of-b", world.create(THING, "b", spec={"text": "x"}), labels={"in": "1"})
    replica = Replica(world, "a", label_selector="in", transform=lambda obj: {"metadata": obj.metadata})
    world.start()
    before = len(world.requests())

    assert replica.things.get("b", namespace=world.namespace)["spec"] == {"text": "x"}
    assert sorted(replica.maps.get("of-b", namespace=world.namespace)) == ["apiVersion", "kind", "metadata"]
    assert replica.things.get("b2", namespace=world.namespace) is None
    assert world.requests()[before:] == ["list things", "list configmaps"]


def test_a_fetch_that_fails_is_an_error_and_not_an_absence(fake, mocker):
    fake.create(THING, "b", spec={})
    replica = Replica(fake, "a")
    fake.start()
    intercept(mocker, fake.client, about("things"), *[TransportError("down")] * 9)

    with pytest.raises(TransportError):
        replica.things.get("b", namespace="default")


def test_apply_leaves_the_child_of_another_replicas_object_alone(world):
    a, b = (world.create(THING, name, spec={}) for name in "ab")
    theirs = child(world, "wanted", b)
    Replica(world, "a")
    world.start()
    before = len(world.requests())

    with pytest.raises(NotOwnedError):
        world.client.apply(world.new(CONFIG_MAP, "wanted", data={"of": "a"}), owner=a)

    assert world.requests()[before:] == ["get configmaps"]
    assert world.find(CONFIG_MAP, "wanted").resource_version == theirs.resource_version


def test_an_edit_finds_an_object_that_has_just_left_this_replica(fake, mocker):
    a, b = (fake.create(THING, name, spec={}) for name in "ab")
    moving = child(fake, "moving", a)
    replica = Replica(fake, "a")
    fake.start()
    fake.user.patch(moving, {"metadata": {"ownerReferences": [owner_reference(b)]}})
    store = core_of(replica.maps).store.parts[0]
    read = store.read
    mocker.patch.object(store, "read", lambda key: fake.settle() or read(key))

    assert core_of(fake.client).current(moving).uid == moving.uid


def test_a_child_that_changes_its_owner_moves_and_syncs_the_owner_that_is_here(fake):
    a, b = (fake.create(THING, name, spec={}) for name in "ab")
    moving = child(fake, "moving", a)
    replica = Replica(fake, "a")
    fake.informers.settle(replica.kit)

    for owner, expected in ((b, []), (a, ["moving"])):
        replica.synced.clear()
        fake.user.patch(moving, {"metadata": {"ownerReferences": [owner_reference(owner)]}})
        fake.informers.settle(replica.kit)
        assert (held(replica.maps), replica.synced) == (expected, ["a"])


def test_a_child_that_has_moved_here_during_a_gap_syncs_its_new_owner(fake, clock):
    a, b = (fake.create(THING, name, spec={}) for name in "ab")
    moving = child(fake, "moving", b)
    replica = Replica(fake, "a")
    fake.informers.settle(replica.kit)

    fake.user.patch(moving, {"metadata": {"ownerReferences": [owner_reference(a)]}})
    fake.cluster.compact()
    fake.settle()
    clock.advance(2)
    fake.informers.settle(replica.kit)

    assert (held(replica.maps), replica.synced) == (["moving"], ["a", "a"])


def test_subscribers_hear_of_other_replicas_objects_also_after_a_gap_and_the_kit_syncs_none(fake, clock):
    things = {name: fake.create(THING, name, spec={}) for name in ("b1", "b2", "b3", "b4")}
    replica = Replica(fake, "a")
    fake.start()
    fake.user.patch(things["b1"], {"spec": {"text": "watched"}})
    fake.informers.settle(replica.kit)

    fake.user.patch(things["b2"], {"spec": {"text": "missed"}})
    fake.user.delete(things["b3"])
    fake.cluster.compact()
    fake.settle()
    clock.advance(2)
    fake.informers.settle(replica.kit)

    assert replica.heard == [("added", "b1"), ("deleted", "b3"), ("added", "b2")]
    assert (replica.synced, held(replica.things)) == ([], [])


def test_a_gained_shard_is_loaded_and_a_lost_one_is_not_reported_as_deleted(fake):
    for name in "ab":
        child(fake, f"of-{name}", fake.create(THING, name, spec={}))
    replica = Replica(fake, "a")
    fake.start()

    replica.gain("b")
    fake.settle()
    assert (held(replica.things), held(replica.maps)) == (["a", "b"], ["of-a", "of-b"])
    replica.lose("a")

    assert (held(replica.things), held(replica.maps)) == (["b"], ["of-b"])
    assert replica.heard == [("added", "a"), ("added", "b")]
    assert replica.things.get("a", namespace="default").name == "a"


def test_a_watch_that_is_cut_does_not_take_the_stubs_for_a_restored_server(fake, clock, caplog):
    replica = Replica(fake, "a")
    fake.start()
    fake.create(THING, "b", spec={})
    fake.settle()
    reflector = core_of(replica.things).reflectors[0]

    reflector._recover(TransportError("cut", dropped=True))
    clock.advance(2)
    fake.create(THING, "a", spec={})
    fake.settle()

    assert (held(replica.things), "restored" in caplog.text) == (["a"], False)


@pytest.mark.parametrize("how", ["informer", "watch"])
def test_a_cache_that_anyone_reads_whole_stays_whole(fake, how):
    if how == "informer":
        fake.informers.informer(CONFIG_MAP)
    else:
        watch = Watch(fake.informers.informer(CONFIG_MAP, sharded=True), lambda obj: None)
        ControllerKit(Scripted(SECRET, watches=[watch]), fake.client, fake.informers.informer(SECRET))

    assert [each.kind for each in Replica(fake, "a").split] == [THING]


class Hooked(Scripted):
    def __init__(self):
        super().__init__()
        self.seen = []

    def on_controlled_object_update(self, obj):
        self.seen.append(obj)


@pytest.mark.parametrize(("handler", "expected"), [(Scripted, [THING, CONFIG_MAP]), (Hooked, [THING])])
def test_a_kind_that_a_sharded_kit_controls_is_sharded_too_unless_a_hook_looks_at_it(fake, handler, expected):
    kit = ControllerKit(handler(), fake.client, fake.informers.informer(THING, sharded=True), [CONFIG_MAP])

    assert [each.kind for each in split(kit, bool)] == expected


def test_the_hook_gets_only_what_a_split_cache_could_also_tell_of_the_earlier_state(fake):
    things, maps = (fake.informers.informer(each, sharded=True) for each in (THING, CONFIG_MAP))
    fake.start(ControllerKit(handler := Hooked(), fake.client, things, [maps]))

    made = child(fake, "c", fake.create(THING, "a", spec={}), labels={"for": "b"}, annotations={MADE_FOR: "x", "y": ""})
    fake.settle()

    [seen] = handler.seen
    assert (seen.key, seen.owner_references, seen.annotations) == (made.key, made.owner_references, {MADE_FOR: "x"})
    assert (seen.labels, seen.get("data")) == ({}, None)


def test_a_cache_that_a_kit_of_another_manager_uses_stays_whole_or_that_kit_is_refused(fake):
    def other_kit(kind):
        return ControllerKit(Scripted(kind), fake.client, fake.informers.informer(kind, sharded=True))

    other_kit(THING)

    assert [each.kind for each in Replica(fake, "a").split] == [CONFIG_MAP]
    with pytest.raises(ConfigError, match="cannot use the ConfigMap informer, because a running manager has split"):
        other_kit(CONFIG_MAP)


def test_a_cache_that_was_filled_before_the_split_drops_the_others_objects(fake):
    for name in "ab":
        fake.create(THING, name, spec={})
    fake.informers.informer(THING, sharded=True)
    fake.start()

    assert held(Replica(fake, "a").things) == ["a"]


def test_an_object_of_another_replica_on_which_the_transform_fails_is_an_error_and_not_absent(fake):
    theirs = child(fake, "of-b", fake.create(THING, "b", spec={}))
    replica = Replica(fake, "a", transform=lambda obj: {"metadata": obj.metadata, "of": obj["data"]["of"]})
    fake.start()

    fake.user.patch(theirs, {"data": None})

    with pytest.raises(TransientError, match="ConfigMap default/of-b exists, but cannot be read"):
        replica.maps.get("of-b", namespace="default")


def test_who_asks_for_the_whole_kind_after_the_start_gets_it(fake):
    fake.create(THING, "b", spec={})
    replica = Replica(fake, "a")
    fake.start()

    whole = fake.informers.informer(THING)
    fake.settle()

    assert ([each.name for each in whole.list()], held(replica.things)) == (["b"], [])


@pytest.mark.parametrize(
    ("read", "message"),
    [
        (lambda maps, secrets, thing, other: maps.list(), "It cannot list them"),
        (lambda maps, secrets, thing, other: maps.keys_by_index("namespace", "default"), "the index 'namespace'"),
        (lambda maps, secrets, thing, other: maps.owned_by(other), "only the objects of Thing default/a"),
        (lambda maps, secrets, thing, other: Context().run(maps.owned_by, thing), "copy_context"),
        (lambda maps, secrets, thing, other: secrets.owned_by(thing), "to that kit's controlled_informers"),
    ],
)
def test_a_read_that_could_miss_objects_fails_a_test_that_has_no_shards(fake, read, message):
    other = fake.create(SECRET, "other")
    fake.create(THING, "a", spec={})
    maps, secrets, things = (fake.informers.informer(each, sharded=True) for each in (CONFIG_MAP, SECRET, THING))
    kit = ControllerKit(Scripted(script=lambda thing: read(maps, secrets, thing, other)), fake.client, things, [maps])

    with pytest.raises(PermanentError, match=f"has sharded=True.*{message}.*leave out sharded=True"):
        fake.informers.settle(kit)


def test_a_sync_finds_its_own_children_and_a_watch_may_search_this_replicas_objects(fake):
    child(fake, "of-a", fake.create(THING, "a", spec={"text": "token"}))
    maps, things, found = *(fake.informers.informer(each, sharded=True) for each in (CONFIG_MAP, THING)), []
    things.add_index("secret", lambda thing: thing["spec"]["text"])
    watch = Watch(SECRET, lambda secret: things.keys_by_index("secret", secret.name))
    handler = Scripted(script=lambda thing: found.extend(each.name for each in maps.owned_by(thing)), watches=[watch])
    fake.informers.settle(kit := ControllerKit(handler, fake.client, things, [maps]))

    fake.create(SECRET, "token")
    fake.informers.settle(kit)

    assert found == ["of-a", "of-a"]


def test_a_watch_may_not_search_any_other_sharded_informer_than_its_kits_primary_one(fake):
    maps, things = (fake.informers.informer(each, sharded=True) for each in (CONFIG_MAP, THING))
    handler = Scripted(watches=[Watch(SECRET, lambda secret: maps.keys_by_index("namespace", secret.namespace))])
    fake.create(SECRET, "token")

    with pytest.raises(PermanentError, match="cannot search the index 'namespace'"):
        fake.informers.settle(ControllerKit(handler, fake.client, things, [maps]))


def test_a_test_can_call_a_handler_that_has_no_kit(fake):
    child(fake, "of-a", thing := fake.create(THING, "a", spec={}))
    maps = fake.informers.informer(CONFIG_MAP, sharded=True)
    fake.start()

    assert [each.name for each in maps.owned_by(thing)] == ["of-a"]


@pytest.mark.cluster
def test_on_a_real_server_a_gained_shard_is_loaded_and_then_watched(real):
    b = real.create(THING, "b", spec={})
    replica = Replica(real, "a")
    real.start()

    replica.shards.add("b")
    core_of(real.informers).relist(lambda reflector: True)
    wait_for(lambda: held(replica.things) == ["b"])
    real.user.patch(b, {"spec": {"text": "later"}})

    wait_for(lambda: replica.heard == [("added", "b"), ("updated", "b")])


NAMES = ["a1", "a2", "b1", "b2"]
CHANGES = st.tuples(st.sampled_from(["write", "write", "delete"]), st.sampled_from(NAMES), st.booleans())
STEPS = st.one_of(
    CHANGES,
    st.tuples(st.sampled_from(["step", "step", "compact"])),
    st.tuples(st.just("lose"), st.sampled_from("ab")),
    st.tuples(st.just("gain"), st.sampled_from("ab"), st.lists(st.one_of(CHANGES, st.just(("old step",))), max_size=6)),
)


class History:
    """Takes the steps, and checks every read against the states that each object has had."""

    def __init__(self):
        self.fake = SteppedWorld(FakeCluster(THING_CRD))
        self.replica = Replica(self.fake, "a")
        self.fake.start()
        self.states = {name: [None] for name in NAMES}
        self.floors = dict.fromkeys(NAMES, 0)  # the first state that a read may still show

    def take(self, action, *arguments):
        getattr(self, action.replace(" ", "_"))(*arguments)
        for name, states in self.states.items():
            seen = self.replica.things.get(name, namespace="default")
            assert (seen and seen["spec"]["number"]) in states[self.floors[name] :]
            if name in held(self.replica.things):  # a cached object never goes back to an earlier state either
                self.floors[name] = states.index(seen and seen["spec"]["number"], self.floors[name])

    def write(self, name, is_ours):
        thing = self.fake.new(THING, name, spec={"number": len(self.states[name])})
        client = self.fake.client if is_ours else self.fake.user
        if self.states[name][-1] is None:
            client.create(thing)
        else:
            client.patch(thing, {"spec": thing["spec"]})
        self._note(name, thing["spec"]["number"], is_ours)

    def delete(self, name, is_ours):
        (self.fake.client if is_ours else self.fake.user).delete(self.fake.new(THING, name))
        self._note(name, None, is_ours)

    def step(self):
        self.fake.cluster.clock.advance(2)
        self.replica.things.step()

    def compact(self):
        self.fake.cluster.compact()

    def lose(self, shard):
        self.replica.lose(shard)

    def gain(self, shard, meanwhile):
        """`meanwhile` happens while the reply to the list is on its way."""
        self._old = self.replica.gain(shard)[0]
        transport, at_least = self.fake.client.transport, {name: len(it) - 1 for name, it in self.states.items()}

        def slow(request):
            del transport.request
            response = transport.request(request)
            for step in meanwhile:
                self.take(*step)
            return response

        transport.request = slow
        self.replica.things.step()
        assert core_of(self.replica.things).is_current
        self.floors = {name: max(self.floors[name], at_least[name]) for name in NAMES}
        assert not [name for name in NAMES if name[0] == shard and self._is_stub(name)]

    def old_step(self):
        while self._old.step():
            pass

    def _is_stub(self, name):
        return core_of(self.replica.things).store.is_elsewhere(f"default/{name}")

    def _note(self, name, state, is_ours):
        self.states[name].append(state)
        if is_ours:
            self.floors[name] = len(self.states[name]) - 1


@settings(max_examples=300)
@given(st.lists(STEPS, max_size=20))
def test_whatever_shards_come_and_go_no_read_is_stale_and_at_rest_it_holds_exactly_its_own(steps):
    history = History()
    for step in steps:
        history.take(*step)

    for _ in range(3):
        history.fake.cluster.clock.advance(60)
        history.fake.settle()
    things, existing = history.replica.things, [name for name in NAMES if history.states[name][-1] is not None]
    assert held(things) == [name for name in existing if name[0] in history.replica.shards]
    assert sorted(core_of(things).store.all_keys()) == [f"default/{name}" for name in existing]
    assert [things.get(name, namespace="default")["spec"]["number"] for name in existing] == [
        history.states[name][-1] for name in existing
    ]
