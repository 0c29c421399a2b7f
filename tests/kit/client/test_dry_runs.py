"""A dry run is checked and answered like any write, and leaves no trace."""

import pytest

from kit import Client, Kind
from kit.client.witness import current_witness
from kit.runtime import AlreadyExistsError, ConflictError, InvalidError
from kit.testing import FakeInformers
from tests.support.kinds import CONFIG_MAP, THING, all_crds

DEPLOYMENT = Kind("apps/v1", "Deployment")


@pytest.fixture
def thing(any_world):
    any_world.install(all_crds()[0])
    return any_world.create(THING, "a", spec={"text": "old"})


@pytest.fixture
def client(any_world, thing, mocker):
    """After the test, the server and the cache must still have only `thing`, and no witness has heard anything."""
    informers = FakeInformers(any_world.client, namespace=any_world.namespace)
    informer = informers.informer(THING)
    informers.deliver()
    cached = informer.list()
    token = current_witness.set(witness := mocker.Mock())
    yield any_world.client
    current_witness.reset(token)
    assert (any_world.list(THING), informer.list(), witness.mock_calls) == ([thing], cached, [])


def test_create(any_world, client, thing):
    reply = client.create(any_world.new(THING, "b", spec={"parts": [{"name": "p"}]}), dry_run=True)

    assert (reply["spec"], reply.resource_version) == ({"parts": [{"name": "p", "protocol": "TCP"}]}, "")
    assert reply.uid not in ("", thing.uid)


def test_update_and_patch(client, thing):
    replies = [
        client.update(thing | {"spec": {"text": "new"}}, dry_run=True),
        client.patch(thing, {"spec": {"text": "new"}}, dry_run=True),
    ]

    found = [(each["spec"], each.generation, each.resource_version) for each in replies]
    assert found == [({"text": "new"}, 2, thing.resource_version)] * 2


def test_apply(any_world, client, thing):
    def tried(name, text, **options):
        outcome = client.apply(any_world.new(THING, name, spec={"text": text}), dry_run=True, **options)
        return outcome.operation, outcome.object["spec"]["text"]

    assert tried("b", "new", owner=thing) == ("created", "new")
    assert tried("a", "new") == ("updated", "new")
    assert tried("a", "old") == ("unchanged", "old")


def test_a_real_apply_after_its_dry_run_is_still_sent(any_world):
    desired = any_world.new(CONFIG_MAP, "a", data={"colour": "red"})
    any_world.client.apply(desired | {"data": {"colour": "blue"}})

    assert any_world.client.apply(desired, dry_run=True).operation == "updated"
    assert any_world.client.apply(desired).operation == "updated"


def test_a_dry_apply_removes_no_finalizer(any_world):
    desired = any_world.new(CONFIG_MAP, "a")
    any_world.client.apply(any_world.new(CONFIG_MAP, "a", metadata={"finalizers": ["example.com/ours"]}))
    before = any_world.user.add_finalizer(desired, "example.com/theirs")

    tried = any_world.client.apply(desired, dry_run=True)

    assert (tried.object.metadata["finalizers"], any_world.find(CONFIG_MAP, "a")) == (["example.com/theirs"], before)


def test_a_dry_apply_makes_no_repair(real):
    owner, kind = real.create(CONFIG_MAP, "owner"), Kind("v1", "Service")
    desired = kind.new("web", spec={"ports": [{"name": "web", "port": 80}]})
    made = real.client.apply(desired, owner=owner).object
    edited = real.user.patch(made, {"spec": {"ports": [{"name": "web", "port": 81}]}}, field_manager="user")

    with pytest.raises(InvalidError):
        real.client.apply(desired, owner=owner, dry_run=True)

    assert real.find(kind, "web") == edited


def test_update_status(client, thing):
    assert client.update_status(thing | {"status": {"phase": "Up"}}, dry_run=True)["status"] == {"phase": "Up"}


@pytest.mark.parametrize("propagation", ["Background", "Foreground"])
def test_delete(any_world, client, thing, propagation):
    assert client.delete(thing, propagation=propagation, dry_run=True)
    assert not client.delete(any_world.new(THING, "absent"), dry_run=True)


def test_delete_collection(client, thing):
    assert client.delete_collection(THING, namespace=thing.namespace, everything=True, dry_run=True) == [thing]


def test_what_the_server_would_refuse_is_refused(any_world, client, thing):
    with pytest.raises(AlreadyExistsError):
        client.create(any_world.new(THING, "a", spec={}), dry_run=True)
    with pytest.raises(InvalidError):
        client.patch(thing, {"spec": {"number": "many"}}, dry_run=True)
    with pytest.raises(ConflictError):
        client.delete(thing, resource_version="1", dry_run=True)
    with pytest.raises(InvalidError):
        client.request("POST", client.resource(THING).collection_path(thing.namespace) + "?dryRun=Some", body=thing)


def test_scale(any_world):
    labels = {"app": "a"}
    template = {"metadata": {"labels": labels}, "spec": {"containers": [{"name": "a", "image": "a"}]}}
    made = any_world.create(
        DEPLOYMENT, "a", spec={"replicas": 1, "selector": {"matchLabels": labels}, "template": template}
    )

    reply = any_world.client.patch(made, {"spec": {"replicas": 3}}, subresource="scale", dry_run=True)

    assert (reply["spec"], any_world.find(DEPLOYMENT, "a")) == ({"replicas": 3}, made)


def test_update_status_still_works_for_a_subclass_whose_update_has_no_dry_run(fake):
    class Older(Client):
        def update(self, obj, *, subresource=None, of=None, field_manager=None):
            return subresource

    assert Older(fake.client.transport).update_status(THING.new("a")) == "status"
