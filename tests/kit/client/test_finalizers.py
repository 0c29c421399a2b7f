import pytest

from kit import Client, Kind
from kit.runtime import ConflictError, InvalidError, NotFoundError, TransportError
from tests.support.kinds import CONFIG_MAP, THING
from tests.support.transports import about, intercept, status

OURS, THEIRS = "test.example/ours", "test.example/theirs"
CLAIM = Kind("v1", "PersistentVolumeClaim")


def finalizers(world, kind=THING):
    return world.find(kind, "a").metadata.get("finalizers")


def hold_back_cache(world, **options):
    informer = world.informers.informer(THING, **options)
    informer.step()
    return informer


def apply_finalizers(client, obj, names, *, metadata=None, **fields):
    """What programs that predate `add_finalizer` do."""
    metadata = {"uid": obj.uid, "finalizers": names} | (metadata or {})
    return client.apply(obj.kind.new(obj.name, namespace=obj.namespace, metadata=metadata, **fields))


def delete_in_the_foreground(world, parent):
    """The server adds `foregroundDeletion`, which no manager owns. A child that cannot go keeps it there."""
    child = CONFIG_MAP.new("child", metadata={"finalizers": [THEIRS]})
    world.user.apply(child, owner=parent)
    world.user.delete(parent, propagation="Foreground")


@pytest.mark.cluster
@pytest.mark.parametrize(
    ("add", "remove"),
    [
        (Client.add_finalizer, Client.remove_finalizer),
        (lambda c, obj, name: apply_finalizers(c, obj, [name]), lambda c, obj, _: apply_finalizers(c, obj, [])),
        (lambda c, obj, name: apply_finalizers(c, obj, [name]), Client.remove_finalizer),
    ],
    ids=["the two methods", "by apply", "added by apply"],
)
def test_a_claim_keeps_its_protection(real, add, remove):
    spec = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
    claim = real.create(CLAIM, "a", spec=spec)
    add(real.client, claim, OURS)
    assert finalizers(real, CLAIM) == ["kubernetes.io/pvc-protection", OURS]

    real.delete(CLAIM, "a")
    remove(real.client, claim, OURS)

    assert finalizers(real, CLAIM) == ["kubernetes.io/pvc-protection"]


def test_each_returns_the_live_object_and_writes_only_if_needed(world):
    thing = world.create(THING, "a", spec={}, metadata={"finalizers": [THEIRS]})
    hold_back_cache(world)
    since = len(world.calls())

    added = world.client.add_finalizer(thing, OURS)
    assert world.client.add_finalizer(added, OURS).resource_version == added.resource_version
    removed = world.client.remove_finalizer(added, OURS)
    assert world.client.remove_finalizer(removed, OURS).resource_version == removed.resource_version

    assert (added.metadata["finalizers"], removed.metadata["finalizers"]) == ([THEIRS, OURS], [THEIRS])
    assert (thing.metadata["finalizers"], world.requests(since)) == ([THEIRS], ["patch things"] * 2)


@pytest.mark.parametrize("how", ["create", "patch", "apply"])
def test_a_finalizer_is_removed_whoever_wrote_it(world, how):
    both = {"finalizers": [OURS, THEIRS]}
    thing = world.create(THING, "a", spec={}, metadata=both if how == "create" else {})
    if how == "patch":
        world.user.patch(thing, {"metadata": both}, field_manager="kopf")
    elif how == "apply":
        world.user.apply(world.new(THING, "a", metadata=both), field_manager="another")

    world.client.remove_finalizer(thing, OURS)

    assert finalizers(world) == [THEIRS]


def test_a_finalizer_that_the_cache_has_not_seen_stays(world):
    thing = world.create(THING, "a", spec={})
    hold_back_cache(world)

    world.user.add_finalizer(thing, THEIRS)
    thing = world.client.add_finalizer(thing, OURS)
    world.user.add_finalizer(thing, "test.example/third")
    world.client.remove_finalizer(thing, OURS)

    assert finalizers(world) == [THEIRS, "test.example/third"]


def test_the_callers_copy_is_not_believed(world):
    world.create(THING, "a", spec={}, metadata={"finalizers": [THEIRS]})
    trimmed = hold_back_cache(world, transform=lambda obj: {}).get("a", namespace=world.namespace)

    world.client.add_finalizer(trimmed, OURS)
    assert finalizers(world) == [THEIRS, OURS]

    world.client.remove_finalizer(world.new(THING, "a"), OURS)
    assert finalizers(world) == [THEIRS]


@pytest.mark.parametrize("replaced", [False, True], ids=["deleted", "replaced"])
@pytest.mark.parametrize("cached", [False, True], ids=["no cache", "stale cache"])
def test_a_deleted_object_is_not_revived_and_its_successor_is_left_alone(world, replaced, cached):
    old = world.create(THING, "a", spec={}, metadata={"finalizers": [THEIRS]})
    if cached:
        hold_back_cache(world)
    world.user.delete(world.user.remove_finalizer(old, THEIRS))
    new = world.create(THING, "a", spec={}, metadata={"finalizers": [THEIRS]}) if replaced else None

    last = world.client.remove_finalizer(old, THEIRS)
    with pytest.raises(NotFoundError, match=f"Thing {old.key} no longer exists, so it cannot get the finalizer {OURS}"):
        world.client.add_finalizer(old, OURS)

    assert (last.uid, last.metadata.get("finalizers"), world.find(THING, "a")) == (old.uid, None, new)


def test_it_is_an_error_if_the_deletion_would_not_wait_for_the_finalizer(world):
    thing = world.create(THING, "a", spec={}, metadata={"finalizers": [THEIRS]})
    world.delete(THING, "a")

    with pytest.raises(ConflictError, match=f"is being deleted, so it cannot get the finalizer {OURS}"):
        world.client.add_finalizer(thing, OURS)
    assert world.client.add_finalizer(thing, THEIRS).deleting


def test_removing_the_last_finalizer_ends_the_deletion_for_the_cache_too(world):
    thing = world.create(THING, "a", spec={}, metadata={"finalizers": [OURS]})
    world.delete(THING, "a")
    cache = hold_back_cache(world)

    assert world.client.remove_finalizer(thing, OURS).metadata.get("finalizers") is None
    assert (world.find(THING, "a"), cache.list()) == (None, [])


def test_conflicts_are_retried_five_times_in_all(fake, mocker):
    thing = fake.create(THING, "a", spec={})
    sent = intercept(mocker, fake.client, about("things", "PATCH"), *[status(409, "Conflict", "busy")] * 9)

    with pytest.raises(ConflictError, match="busy"):
        fake.client.add_finalizer(thing, OURS)
    assert len(sent) == 5

    assert fake.client.add_finalizer(thing, OURS).metadata["finalizers"] == [OURS]
    assert len(sent) == 10


@pytest.mark.parametrize("method", [Client.add_finalizer, Client.remove_finalizer])
@pytest.mark.parametrize("name", ["", "two words", [OURS]])
def test_a_name_that_no_finalizer_can_have_is_refused(fake, method, name):
    with pytest.raises(ValueError, match=r"finalizer must be a name such as example\.com/bucket"):
        method(fake.client, fake.new(THING, "a"), name)


@pytest.mark.parametrize("cached", [False, True], ids=["no cache", "the cache misses the deletion"])
@pytest.mark.parametrize("theirs", [[], [THEIRS]], ids=["only the server's", "another manager's too"])
def test_an_apply_drops_no_finalizer_that_its_manager_did_not_own(world, cached, theirs):
    thing = world.create(THING, "a", spec={}, metadata={"finalizers": theirs})
    if cached:
        hold_back_cache(world)
    apply_finalizers(world.client, thing, [OURS], spec={"text": "old"})
    delete_in_the_foreground(world, thing)

    result = apply_finalizers(world.client, thing, [], spec={"text": "new"})

    assert (result.operation, result.object["spec"]) == ("updated", {"text": "new"})
    assert result.object.metadata["finalizers"] == finalizers(world) == [*theirs, "foregroundDeletion"]
    assert apply_finalizers(world.client, thing, [], spec={"text": "new"}).operation == "unchanged"


def test_nor_does_an_apply_that_keeps_some_of_its_finalizers(world):
    thing = world.create(THING, "a", spec={})
    apply_finalizers(world.client, thing, [OURS, "test.example/second"])
    delete_in_the_foreground(world, thing)

    apply_finalizers(world.client, thing, [OURS])

    assert finalizers(world) == [OURS, "foregroundDeletion"]


def test_nor_does_an_apply_whose_cache_does_not_know_what_it_owns(world, mocker):
    def lose_the_reply(request, real):
        real(request)
        raise TransportError("lost", dropped=True)

    thing = world.create(THING, "a", spec={})
    hold_back_cache(world)
    intercept(mocker, world.client, about("things", "PATCH"), lose_the_reply)
    with pytest.raises(TransportError):
        apply_finalizers(world.client, thing, [OURS])
    delete_in_the_foreground(world, thing)

    apply_finalizers(world.client, thing, [], spec={"text": "new"})

    assert finalizers(world) == ["foregroundDeletion"]


def test_nor_does_an_apply_after_another_process_has_applied_under_the_same_name(world):
    thing = world.create(THING, "a", spec={})
    hold_back_cache(world)
    world.user.apply(world.new(THING, "a", metadata={"finalizers": [OURS]}), field_manager="controller-kit")
    delete_in_the_foreground(world, thing)

    apply_finalizers(world.client, thing, [], spec={"text": "new"})

    assert finalizers(world) == ["foregroundDeletion"]


def test_the_callers_precondition_also_guards_the_removal(world, mocker):
    def another_writes_first(request, real):
        world.user.patch(thing, {"spec": {"text": "theirs"}})
        return real(request)

    thing = world.create(THING, "a", spec={})
    apply_finalizers(world.client, thing, [OURS])
    delete_in_the_foreground(world, thing)
    version = world.find(THING, "a").resource_version
    intercept(mocker, world.client, about("things", "PATCH"), another_writes_first)

    with pytest.raises(ConflictError):
        apply_finalizers(world.client, thing, [], metadata={"resourceVersion": version})

    assert finalizers(world) == [OURS, "foregroundDeletion"]


def test_a_subclass_of_the_client_sees_the_reads_and_patches(fake, mocker):
    thing = fake.create(THING, "a", spec={})
    get, patch = mocker.spy(fake.client, "get"), mocker.spy(fake.client, "patch")

    fake.client.add_finalizer(thing, OURS)
    fake.client.apply(fake.new(THING, "a", spec={"text": "new"}))

    assert (get.call_count, patch.call_count) == (2, 1)


def test_nor_does_an_apply_whose_precondition_is_newer_than_the_cache(world):
    thing = world.create(THING, "a", spec={})
    hold_back_cache(world)
    stale = apply_finalizers(world.client, thing, [OURS]).object
    delete_in_the_foreground(world, thing)
    latest = world.find(THING, "a")

    with pytest.raises(ConflictError):
        apply_finalizers(world.client, thing, [], metadata={"resourceVersion": stale.resource_version})
    apply_finalizers(world.client, thing, [], metadata={"resourceVersion": latest.resource_version})

    assert finalizers(world) == ["foregroundDeletion"]


def test_an_apply_leaves_a_finalizer_that_another_manager_wants_too(world):
    thing = world.create(THING, "a", spec={}, metadata={"finalizers": [OURS]})
    apply_finalizers(world.client, thing, [OURS])
    delete_in_the_foreground(world, thing)

    apply_finalizers(world.client, thing, [])

    assert finalizers(world) == [OURS, "foregroundDeletion"]


def test_an_apply_that_is_refused_keeps_its_finalizers(world):
    thing = world.create(THING, "a", spec={})
    apply_finalizers(world.client, thing, [OURS])
    delete_in_the_foreground(world, thing)

    with pytest.raises(InvalidError):
        apply_finalizers(world.client, thing, [], metadata={"labels": {"a": "not a value"}})

    assert finalizers(world) == [OURS, "foregroundDeletion"]


def test_an_apply_leaves_what_add_finalizer_has_added(world):
    thing = world.client.apply(world.new(THING, "a", spec={"text": "old"})).object
    world.client.add_finalizer(thing, OURS)

    world.client.apply(world.new(THING, "a", spec={"text": "new"}))

    assert finalizers(world) == [OURS]
