"""Deleting by selector, on both clusters."""

import pytest

from kit import Kind
from kit.objects import LabelSelector
from kit.runtime import ApiError, PermanentError
from kit.testing import FakeInformers
from tests.support.kinds import CONFIG_MAP, GLOBAL_THING, THING, all_crds

OLD = {"age": "old"}


@pytest.fixture
def make(any_world):
    any_world.install(all_crds()[0])

    def make(kind, name, **metadata):
        return any_world.create(kind, name, metadata=metadata, **({"spec": {}} if kind == THING else {}))

    return make


def filled_informer(world, kind):
    """It hears nothing more from its watch."""
    informers = FakeInformers(world.client, namespace=world.namespace)
    informer = informers.informer(kind)
    informers.deliver()
    return informer


def states(objects):
    return {each.name: (each.kind, each.deleting, each.resource_version) for each in objects}


@pytest.mark.parametrize("kind", [CONFIG_MAP, THING], ids=str)
def test_what_matches_is_deleted_and_the_cache_shows_that_at_once(any_world, make, kind):
    matching = [make(kind, "gone", labels=OLD), make(kind, "held", labels=OLD, finalizers=["example.com/hold"])]
    make(kind, "other")
    informer = filled_informer(any_world, kind)

    deleted = any_world.client.delete_collection(kind, namespace=any_world.namespace, label_selector=OLD)

    assert deleted == matching
    assert {each.name: each.deleting for each in any_world.list(kind)} == {"held": True, "other": False}
    assert states(informer.list()) == states(any_world.list(kind))


def test_an_earlier_object_of_the_same_name_leaves_the_cache_too(any_world, make):
    make(THING, "a")
    informer = filled_informer(any_world, THING)
    any_world.delete(THING, "a")
    make(THING, "a")

    any_world.client.delete_collection(THING, namespace=any_world.namespace, everything=True)

    assert informer.list() == []


def test_without_a_cache_it_is_one_request_and_needs_one_right(any_world, make):
    make(THING, "a")
    make(THING, "b")
    client, namespace = any_world.client, any_world.namespace

    client.delete_collection(THING, namespace=namespace, field_selector={"metadata.name": "a"})

    assert client.delete_collection(THING, namespace=namespace, label_selector=OLD) == []
    assert [each.name for each in any_world.list(THING)] == ["b"]
    assert [str(call) for call in any_world.calls() if call.resource] == ["deletecollection things"] * 2


def test_dependents_can_be_orphaned(any_world, make):
    owner = make(THING, "owner")
    any_world.user.apply(CONFIG_MAP.new("child"), owner=owner)

    any_world.client.delete_collection(THING, namespace=any_world.namespace, everything=True, propagation="Orphan")
    any_world.settle()

    assert (any_world.list(THING), any_world.find(CONFIG_MAP, "child").owner_references) == ([], [])


def test_namespaces_cannot_be_deleted_as_a_collection(any_world):
    with pytest.raises(ApiError, match="HTTP 405"):
        any_world.client.delete_collection(Kind("v1", "Namespace"), label_selector=OLD)


def test_other_namespaces_are_left_alone_and_a_cluster_scoped_kind_needs_none(fake):
    for namespace in ("a", "b"):
        fake.create(CONFIG_MAP, "same", namespace=namespace)
    fake.create(GLOBAL_THING, "global", spec={})

    fake.client.delete_collection(CONFIG_MAP, namespace="a", everything=True)
    fake.client.delete_collection(GLOBAL_THING, everything=True)

    assert ([each.key for each in fake.user.list(CONFIG_MAP)], fake.list(GLOBAL_THING)) == (["b/same"], [])


def test_a_failure_to_update_the_cache_does_not_hide_that_the_deletion_worked(fake_world, caplog):
    fake_world.create(CONFIG_MAP, "a")
    filled_informer(fake_world, CONFIG_MAP)
    fake_world.fail("list configmaps", 403)

    assert len(fake_world.client.delete_collection(CONFIG_MAP, namespace="default", everything=True)) == 1
    assert "stay cached until the watch catches up" in caplog.text


@pytest.mark.parametrize(
    ("kind", "options", "message"),
    [
        *(
            (THING, {"namespace": "default", "label_selector": empty}, "pass everything=True")
            for empty in (None, "", " ", {}, {"matchLabels": {}}, LabelSelector())
        ),
        (THING, {"namespace": "default", "field_selector": {}}, "pass everything=True"),
        (THING, {"namespace": "default", "label_selector": OLD, "everything": True}, "not both"),
        (THING, {"label_selector": OLD}, "needs a namespace"),
        (THING, {"namespace": "", "everything": True}, "needs a namespace"),
        (GLOBAL_THING, {"namespace": "default", "everything": True}, "cluster-scoped"),
    ],
)
def test_a_mistake_that_would_delete_too_much_is_refused(fake, kind, options, message):
    with pytest.raises(PermanentError, match=message):
        fake.client.delete_collection(kind, **options)

    assert fake.requests() == []
