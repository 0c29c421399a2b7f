import pytest

from kit import Kind, PermanentError
from kit.objects import without_nulls
from kit.runtime import AlreadyExistsError, ConflictError, InvalidError, KindNotServedError, NotFoundError
from tests.support.kinds import CONFIG_MAP, GLOBAL_THING, THING


def test_an_object_lives_from_create_to_delete(world):
    client = world.client
    created = client.create(world.new(THING, "a", spec={"text": "one", "unknown": 1, "parts": [{"name": "p"}]}))
    assert (created["spec"], created.generation) == ({"text": "one", "parts": [{"name": "p", "protocol": "TCP"}]}, 1)

    updated = client.update(created | {"spec": {"text": "two"}, "status": {"phase": "ignored"}})
    assert (updated["spec"], updated.generation, "status" in updated) == ({"text": "two"}, 2, False)

    with_status = client.update_status(updated | {"spec": {}, "status": {"phase": "Up"}})
    assert (with_status["spec"], with_status["status"], with_status.generation) == ({"text": "two"}, {"phase": "Up"}, 2)

    patched = client.patch(created, {"spec": {"text": None, "number": 3}})
    assert patched["spec"] == {"number": 3}
    assert client.get(THING, "a", namespace=world.namespace) == patched

    assert [client.delete(patched), client.delete(patched)] == [True, False]
    with pytest.raises(NotFoundError):
        client.get(THING, "a", namespace=world.namespace)


def test_a_cluster_scoped_kind_needs_no_namespace(world):
    created = world.client.create(GLOBAL_THING.new(world.namespace, spec={}))

    assert world.client.get(GLOBAL_THING, world.namespace).key == world.namespace
    assert world.client.delete(created)


def test_a_write_that_changes_nothing_keeps_the_version(world):
    created = world.create(THING, "a", spec={"text": "x"})

    assert world.client.patch(created, {"spec": {"text": "x"}}).resource_version == created.resource_version


def test_a_merge_patch_stores_no_null_field_even_inside_a_list(world):
    free = {"a": None, "list": [None, {"b": None, "c": [{"d": None}]}]}

    patched = world.client.patch(world.create(THING, "a", spec={}), {"spec": {"free": free}})

    assert patched["spec"]["free"] == without_nulls(free) == {"list": [None, {"c": [{}]}]}


def test_each_refusal_has_its_type(world):
    stale = world.create(THING, "a", spec={})
    world.user.patch(stale, {"spec": {"number": 1}})

    with pytest.raises(AlreadyExistsError):
        world.client.create(world.new(THING, "a", spec={}))
    with pytest.raises(ConflictError):
        world.client.update(stale)
    with pytest.raises(InvalidError) as caught:
        world.client.create(world.new(THING, "b", spec={"number": "many"}))
    assert caught.value.causes[0]["field"] == "spec.number"
    with pytest.raises(KindNotServedError, match=r"Nothing \(test.example/v1\); install its CustomResourceDefinition"):
        world.client.list(Kind("test.example/v1", "Nothing"))


def test_a_delete_spares_a_successor_and_a_newer_version(world):
    first = world.create(CONFIG_MAP, "a")
    world.user.delete(first)
    second = world.create(CONFIG_MAP, "a")
    world.user.patch(second, {"data": {"k": "v"}})

    with pytest.raises(ConflictError):
        world.client.delete(first)
    with pytest.raises(ConflictError):
        world.client.delete(second, resource_version=second.resource_version)
    assert world.find(CONFIG_MAP, "a")


def test_a_finalizer_holds_a_deleted_object(world):
    held = world.create(THING, "a", spec={}, metadata={"finalizers": ["test.example/hold"]})

    world.client.delete(held)
    assert world.find(THING, "a").deleting

    world.client.patch(held, {"metadata": {"finalizers": None}})
    assert world.find(THING, "a") is None


def test_pages_are_one_snapshot_and_their_items_have_a_kind(world, mocker):
    mocker.patch("kit.client.core.PAGE", 2)
    made = [world.create(CONFIG_MAP, name) for name in "abcde"]

    def read_while_others_write(obj):
        if obj.name == "a":
            world.user.delete(made[-1])
            world.create(CONFIG_MAP, "f")
        return obj.kind, obj.name

    listed = world.client.list(CONFIG_MAP, namespace=world.namespace, convert=read_while_others_write)

    assert listed == [(CONFIG_MAP, name) for name in "abcde"]
    assert world.requests() == ["list configmaps"] * 3


def test_a_watch_goes_on_from_its_list(world):
    options = {"namespace": world.namespace, "label_selector": "in"}
    obj = world.create(CONFIG_MAP, "a", metadata={"labels": {"in": "1"}})
    version = world.client.list(CONFIG_MAP, **options).resource_version
    for value in ("2", None, "3"):
        world.user.patch(obj, {"metadata": {"labels": {"in": value}}})

    with world.client.watch(CONFIG_MAP, resource_version=version, **options) as watch:
        seen = [watch.poll() for _ in range(3)]

    assert [(each.type, each.object.labels["in"]) for each in seen] == [
        ("MODIFIED", "2"),
        ("DELETED", "2"),
        ("ADDED", "3"),
    ]


@pytest.mark.parametrize("name", ["", ".", "..", "a/b", "a%2Fb", None])
def test_a_name_that_would_address_something_else_sends_nothing(fake, name):
    with pytest.raises(PermanentError, match="cannot be the name of a ConfigMap"):
        fake.client.delete(CONFIG_MAP.new(name, namespace="default"))

    assert fake.requests() == []


@pytest.mark.parametrize("verb", ["create", "update", "apply", "delete"])
def test_a_missing_namespace_is_not_guessed(fake, verb):
    with pytest.raises(PermanentError, match="ConfigMap 'a' needs a namespace"):
        getattr(fake.client, verb)(CONFIG_MAP.new("a"))


def test_half_a_surrogate_pair_is_a_permanent_error(fake):
    with pytest.raises(PermanentError, match=r"U\+D83D"):
        fake.client.create(fake.new(CONFIG_MAP, "a", data={"k": "\ud83d"}))


def test_a_deleting_object_takes_no_new_finalizer_and_a_reference_must_be_whole(world):
    held = world.create(THING, "a", spec={}, metadata={"finalizers": ["test.example/a"]})
    world.user.delete(held)

    for metadata in (
        {"finalizers": ["test.example/a", "test.example/b"]},
        {"ownerReferences": [{"name": "a", "uid": "u"}]},
    ):
        with pytest.raises(InvalidError, match=next(iter(metadata))):
            world.client.patch(held, {"metadata": metadata})


def test_a_list_with_a_limit_fetches_only_so_many_matching_objects(any_world, mocker):
    mocker.patch("kit.client.core.PAGE", 2)
    for name in "abcdefg":
        any_world.create(CONFIG_MAP, name, metadata={"labels": {"odd": str(name in "aceg")}})
    options = {"namespace": any_world.namespace, "label_selector": {"odd": "True"}}

    listed = ["".join(each.name for each in any_world.client.list(CONFIG_MAP, limit=n, **options)) for n in (1, 3, 9)]

    assert listed == ["a", "ace", "aceg"]
    assert [each.verb for each in any_world.calls() if each.resource == "configmaps"].count("list") <= 1 + 2 + 3
    with pytest.raises(ValueError, match="limit must be 1 or more"):
        any_world.client.list(CONFIG_MAP, limit=0)
