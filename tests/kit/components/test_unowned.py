"""Objects outside a namespaced owner's namespace, which can have no owner reference."""

import pytest

from kit.components import Component, Entry, ReconcileContext, Static, Workload
from tests.support.components import saying
from tests.support.kinds import GLOBAL_THING, SECRET
from tests.support.pipelines import APART, FREE

MADE_FOR = "controller-kit/made-for"


class Place:
    """One name that two owners may want, either cluster-scoped or in another namespace."""

    def __init__(self, owner, scope):
        self.owner, self.world = owner, owner.world
        self.kind, self.namespace = (GLOBAL_THING, None) if scope == "cluster" else (FREE, "kube-public")
        self.name = f"outside-{self.world.namespace}"

    def new(self, text, **metadata):
        spec = {"text": text, "parts": [{"name": "p"}]}  # a GlobalThing's part gets a default
        return self.kind.new(self.name, namespace=self.namespace, spec=spec, metadata=metadata)

    def component(self, text, **options):
        part = Workload(self.new(text), converge_status=lambda *_: "Healthy", cluster_scoped=not self.namespace)
        return Component("c", "Ready", [Entry(part, unowned=bool(self.namespace))], **options)

    def run(self, text, owner="owner", **options):
        with ReconcileContext(self.world.client, self.world.find(APART, owner)) as context:
            self.component(text, **options).reconcile(context)
        return context.owner["status"]["conditions"][0]["reason"]

    def live(self):
        return self.world.user.get(self.kind, self.name, namespace=self.namespace)


@pytest.fixture(params=["cluster", "namespace"])
def place(request, any_owner):
    return Place(any_owner, request.param)


def test_a_strangers_object_blocks_until_it_is_handed_over(place):
    theirs = place.world.user.create(place.new("theirs"))

    for text, suspended in [("ours", False), ("theirs", False), ("ours", True)]:
        reason, message = place.owner.run(place.component(text, suspended=suspended))
        assert (reason, place.owner.result.requeue_after, place.live()) == ("Blocked", 30, theirs)

    place.world.user.patch(theirs, {"metadata": {"annotations": {MADE_FOR: message.split()[-1]}}})
    place.world.informers.deliver()
    assert (place.run("ours"), place.live()["spec"]["text"]) == ("Healthy", "ours")


@pytest.mark.parametrize("annotated", [True, False], ids=["made", "taken over"])
def test_what_the_component_has_applied_before_is_still_applied(place, annotated):
    annotations = {MADE_FOR: f"Apart.test.example/{place.world.namespace}/owner"} if annotated else {}
    place.world.user.apply(place.new("old", annotations=annotations), field_manager="Apart/c")

    assert place.run("new") == "Healthy"

    assert (place.live()["spec"]["text"], place.live().annotations) == ("new", annotations)


def test_another_owner_may_share_an_object_but_changes_it_only_once_its_maker_is_gone(place):
    place.world.create(APART, "second")
    place.run("first")
    made = place.live()

    assert ([place.run(text, "second") for text in ("first", "second")], place.live()) == (["Healthy", "Blocked"], made)

    place.world.delete(APART, "owner")
    place.world.informers.deliver()
    assert (place.run("second", "second"), place.live()["spec"]["text"]) == ("Healthy", "second")


def test_a_secret_is_shared_by_its_string_data(owner):
    def run(name, text):
        part = Static(SECRET.new("s", namespace="elsewhere", stringData={"a": text}))
        with ReconcileContext(owner.world.client, owner.world.find(APART, name)) as context:
            Component("c", "Ready", [Entry(part, unowned=True)]).reconcile(context)
        return context.owner["status"]["conditions"][0]["reason"]

    owner.world.create(APART, "second")

    assert [run("owner", "1"), run("second", "1"), run("second", "2")] == ["Healthy", "Healthy", "Blocked"]


@pytest.mark.parametrize("replaces_ours", [False, True])
def test_a_strangers_object_that_the_cache_has_not_seen_blocks_too(owner, replaces_ours):
    place, world = Place(owner, "namespace"), owner.world
    world.informers.deliver()
    if replaces_ours:
        place.run("old")
        world.informers.deliver()
    world.hold(FREE)
    if replaces_ours:
        world.user.delete(place.live())
    theirs = world.user.create(place.new("theirs"))

    assert (place.run("ours"), place.live()) == ("Blocked", theirs)


def test_an_object_that_only_the_cache_still_shows_is_made_again(owner):
    place, world = Place(owner, "namespace"), owner.world
    owner.run(place.component("old"))
    world.informers.deliver()
    world.hold(FREE)
    world.user.delete(place.live())

    assert (place.run("new"), place.live()["spec"]["text"]) == ("Healthy", "new")


@pytest.mark.parametrize("unowned", [False, True])
def test_a_suspension_makes_nothing_again_during_a_foreground_deletion(any_owner, unowned):
    def build(**options):
        part = saying("Healthy", namespace=world.namespace, suspend_mutation=lambda obj: obj.update(stopped=True))
        return Component("c", "Ready", [Entry(part, unowned=unowned)], **options)

    world = any_owner.world
    any_owner.run(build())
    world.patch(APART, "owner", metadata={"finalizers": ["a.example/b", "foregroundDeletion"]})
    world.informers.deliver()
    world.hold(FREE)
    world.delete(FREE, "w")
    world.delete(APART, "owner")

    assert (any_owner.run(build(suspended=True))[0], world.find(FREE, "w")) == ("Suspended", None)


def test_nothing_unowned_is_made_once_the_cache_shows_that_the_owner_is_being_deleted(owner):
    def delete_the_owner(obj):
        world.delete(APART, "owner")
        world.informers.deliver()
        return "Unblocked"

    world = owner.world
    world.patch(APART, "owner", metadata={"finalizers": ["a.example/b", "foregroundDeletion"]})

    reason, _ = owner.run(Component("c", "Ready", [Entry(saying("Healthy", guard=delete_the_owner), unowned=True)]))

    assert (reason, owner.names()) == ("Blocked", [])
