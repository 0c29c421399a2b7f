"""Finalizer functions, and children that cannot have an owner reference."""

import pytest

from kit import Operator, TransientError
from kit.kinds import CLUSTER_ROLE, CONFIG_MAP, NAMESPACE
from kit.testing import Simulation, wait_for
from tests.support.operators import FLEET, NAME, SITE, forget_writes, names, ready, requests, run

FUNCTION, CHILDREN = f"{NAME}.controller-kit/finalizer", f"{NAME}.controller-kit/children"


def finalizers(world, kind=SITE):
    return world.find(kind, "a").metadata.get("finalizers", [])


def test_the_finalizer_is_stored_before_the_first_sync_and_removed_once_its_function_returns(any_world):
    seen, failures = [], [TransientError("the cloud is down")]

    def finalize(ctx):
        if failures:
            raise failures.pop()
        seen.append(f"finalize {ctx.spec.text}")

    run(any_world, lambda ctx: seen.append(finalizers(any_world)), finalizer=finalize)
    any_world.create(SITE, "a", spec={}, metadata={"finalizers": ["other.example/theirs"]})
    any_world.settle()

    any_world.delete(SITE, "a")
    any_world.settle()
    assert (finalizers(any_world)[1:], ready(any_world)[2]) == ([FUNCTION], "the cloud is down")

    any_world.advance(1)
    any_world.restart()
    any_world.settle()
    assert seen == [["other.example/theirs", FUNCTION], "finalize hello"]
    assert finalizers(any_world) == ["other.example/theirs"]


def test_the_function_is_not_called_if_its_finalizer_cannot_be_stored(fake_world):
    calls = run(fake_world, lambda ctx: None, finalizer=lambda ctx: None)
    fake_world.fail("patch sites a", 403)
    fake_world.create(SITE, "a", spec={})
    fake_world.settle()

    assert (calls, ready(fake_world)[0]) == ([], "False")


@pytest.mark.parametrize("is_stale", [False, True])
def test_neither_function_is_called_for_an_object_whose_deletion_began_first(any_world, is_stale):
    finalized = []
    calls = run(any_world, lambda ctx: None, finalizer=finalized.append)
    any_world.create(SITE, "a", spec={}, metadata={"finalizers": ["other.example/theirs"]})
    if is_stale:
        any_world.informers.deliver()
        any_world.hold(SITE)
    any_world.delete(SITE, "a")
    any_world.settle()

    assert (calls, finalized, finalizers(any_world)) == ([], [], ["other.example/theirs"])


@pytest.mark.parametrize("propagation", ["Background", "Foreground"])
def test_a_finalizer_function_can_make_a_child_and_wait_for_it(any_world, propagation):
    def finalize(ctx):
        backup = ctx.apply(CONFIG_MAP.new("backup"))
        ctx.require("BackedUp", "data" in backup)

    run(any_world, lambda ctx: None, finalizer=finalize, owns=[CONFIG_MAP])
    site = any_world.create(SITE, "a", spec={})
    any_world.settle()

    any_world.user.delete(site, propagation=propagation)
    any_world.settle()
    assert ready(any_world) == ("False", "Waiting", "waiting for BackedUp")

    any_world.patch(CONFIG_MAP, "backup", data={"done": "yes"})
    any_world.settle()
    assert (any_world.find(SITE, "a"), names(any_world, CONFIG_MAP)) == (None, [])


def test_a_finalizer_whose_function_has_been_removed_does_not_block_a_deletion(any_world):
    run(any_world, lambda ctx: None)
    any_world.create(SITE, "a", spec={}, metadata={"finalizers": [FUNCTION]})
    any_world.delete(SITE, "a")
    any_world.settle()

    any_world.assert_absent(SITE, "a")


def far_pages(ctx):
    if ctx.spec.paused:
        ctx.apply(CONFIG_MAP.new("near"))
    for page in ctx.spec.pages:
        ctx.apply(CONFIG_MAP.new(page, namespace="far", data={"text": ctx.spec.text}))


@pytest.fixture
def far(any_world):
    any_world.create(NAMESPACE, "far")
    run(any_world, far_pages, owns=[CONFIG_MAP])
    return any_world


def test_a_child_in_another_namespace_is_marked_repaired_pruned_and_deleted_with_its_owner(far):
    far.create(SITE, "a", spec={})
    far.settle()
    assert finalizers(far) == []

    mark = len(far.calls())
    far.patch(SITE, "a", spec={"pages": ["one", "two"]})
    far.settle()
    assert requests(far, mark)[:4] == ["patch sites a", "patch sites a", "patch configmaps one", "patch configmaps two"]
    assert finalizers(far) == [CHILDREN]
    annotations = {"controller-kit/made-for": f"Site.operator.test/{far.namespace}/a"}
    far.assert_has(CONFIG_MAP, "one", namespace="far", metadata={"annotations": annotations, "ownerReferences": None})

    far.patch(CONFIG_MAP, "one", namespace="far", data={"text": "bye"})
    far.settle()
    far.assert_has(CONFIG_MAP, "one", namespace="far", data={"text": "hello"})

    far.patch(SITE, "a", spec={"pages": ["one"]})
    far.settle()
    assert names(far, CONFIG_MAP, "far") == ["one"]

    far.delete(SITE, "a")
    far.settle()
    assert (far.find(SITE, "a"), names(far, CONFIG_MAP, "far")) == (None, [])


def test_a_cluster_scoped_child_of_a_namespaced_owner_is_deleted_with_it(any_world):
    name = f"reader-{any_world.namespace}"
    run(any_world, lambda ctx: ctx.apply(CLUSTER_ROLE.new(name)) and None, owns=[CLUSTER_ROLE])
    any_world.create(SITE, "a", spec={})
    any_world.settle()
    any_world.assert_has(CLUSTER_ROLE, name)

    any_world.delete(SITE, "a")
    any_world.settle()
    any_world.assert_absent(CLUSTER_ROLE, name)


def test_a_cluster_scoped_owner_needs_no_finalizer(any_world):
    any_world.create(NAMESPACE, "far")
    run(any_world, far_pages, FLEET, owns=[CONFIG_MAP])
    any_world.create(FLEET, "a", spec={"pages": ["one"]})
    any_world.settle()
    assert (finalizers(any_world, FLEET), names(any_world, CONFIG_MAP, "far")) == ([], ["one"])

    any_world.delete(FLEET, "a")
    any_world.settle()
    assert names(any_world, CONFIG_MAP, "far") == []


def test_the_finalizer_finds_a_child_that_the_cache_has_never_shown(far):
    far.settle()
    far.hold(CONFIG_MAP)
    far.fail("patch configmaps one", "lost reply", times=20)
    far.create(SITE, "a", spec={"pages": ["one"]})
    far.settle()
    assert names(far, CONFIG_MAP, "far") == ["one"]

    far.delete(SITE, "a")
    far.settle()

    assert (far.find(SITE, "a"), names(far, CONFIG_MAP, "far")) == (None, [])


def test_another_owners_child_in_another_namespace_is_left_alone(far):
    far.create(SITE, "a", spec={"pages": ["one"]})
    far.settle()
    far.create(SITE, "b", spec={"pages": ["one"], "text": "other"})
    far.settle()
    assert ready(far, name="b")[1] == "NotOwned"

    far.delete(SITE, "b")
    far.settle()
    far.assert_has(CONFIG_MAP, "one", namespace="far", data={"text": "hello"})


@pytest.mark.parametrize("was_restored", [False, True])
@pytest.mark.parametrize(("propagation", "left"), [("Orphan", ["one"]), ("Background", []), ("Foreground", [])])
def test_only_an_orphaning_deletion_keeps_the_children_even_if_the_controller_is_down(
    far, propagation, left, was_restored
):
    site = far.create(SITE, "a", spec={"pages": ["one"]})
    far.settle()
    if was_restored:  # a backup tool drops `managedFields`
        far.patch(SITE, "a", metadata={"managedFields": [{}]})
        far.settle()
    far.patch(SITE, "a", metadata={"labels": {"edited": "yes"}})
    forget_writes(far)
    far.restart()
    far.settle()
    far.assert_writes()

    far.user.delete(site, propagation=propagation)
    wait_for(lambda: finalizers(far) == [CHILDREN])
    far.restart()
    far.settle()

    assert (far.find(SITE, "a"), names(far, CONFIG_MAP, "far")) == (None, left)


@pytest.mark.parametrize("mark", ["labels", "annotations"])
def test_a_child_in_another_namespace_that_loses_a_mark_is_repaired(far, mark):
    far.create(SITE, "a", spec={"pages": ["one"]})
    far.settle()
    marks = far.find(CONFIG_MAP, "one", namespace="far").metadata[mark]

    far.patch(CONFIG_MAP, "one", namespace="far", metadata={mark: None})
    far.settle()

    far.assert_has(CONFIG_MAP, "one", namespace="far", metadata={mark: marks})


def test_a_child_that_was_detached_by_hand_does_not_make_a_deletion_an_orphaning_one(far):
    far.create(SITE, "a", spec={"pages": ["one"], "paused": True})
    far.settle()

    far.patch(CONFIG_MAP, "near", metadata={"ownerReferences": None})
    far.delete(SITE, "a")
    far.settle()

    assert (names(far, CONFIG_MAP), names(far, CONFIG_MAP, "far")) == (["near"], [])


@pytest.mark.parametrize(("adopt", "left"), [(False, ["one", "two"]), (True, ["two"])])
def test_a_new_owner_of_the_same_name_gets_an_orphaned_child_only_by_adopting_it(any_world, adopt, left):
    def function(ctx):
        for page in ctx.spec.pages:
            ctx.apply(CONFIG_MAP.new(page, namespace="far"), adopt=adopt)

    any_world.create(NAMESPACE, "far")
    run(any_world, function, owns=[CONFIG_MAP])
    site = any_world.create(SITE, "a", spec={"pages": ["one", "two"]})
    any_world.settle()
    any_world.user.delete(site, propagation="Orphan")
    any_world.settle()

    any_world.create(SITE, "a", spec={"pages": ["one"]})
    any_world.settle()
    assert ready(any_world)[2].endswith("to take it over, pass adopt=True") is not adopt
    any_world.delete(SITE, "a")
    any_world.settle()

    assert names(any_world, CONFIG_MAP, "far") == left


@pytest.mark.parametrize("member", ["apply", "once"])
def test_a_finalizer_function_can_wait_for_a_child_that_the_deletion_has_orphaned(any_world, member):
    def function(ctx):
        child = getattr(ctx, member)(CONFIG_MAP.new("state"))
        ctx.require("Done", "data" in child)

    run(any_world, function, owns=[CONFIG_MAP], finalizer=function)
    site = any_world.create(SITE, "a", spec={})
    any_world.settle()
    any_world.user.delete(site, propagation="Orphan")
    any_world.settle()

    any_world.patch(CONFIG_MAP, "state", data={"done": "yes"})
    any_world.advance(10)

    assert (any_world.find(SITE, "a"), any_world.find(CONFIG_MAP, "state").owner_references) == (None, [])


def test_children_near_and_far_survive_every_fault():
    operator = Operator(NAME)
    site = operator.controller(SITE, owns=[CONFIG_MAP])(far_pages)
    site.finalizer(lambda ctx: None)

    def scenario(world):
        world.create(NAMESPACE, "far")
        world.create(SITE, "a", spec={"pages": ["one", "two"], "paused": True})
        world.create(SITE, "b", spec={"pages": ["three"]})
        yield
        world.patch(SITE, "a", spec={"pages": ["two"], "paused": False, "text": "new"})
        yield
        world.delete(SITE, "b")

    def nothing_else_is_left(world):
        assert [each["data"] for each in world.list(CONFIG_MAP, namespace="far")] == [{"text": "new"}]
        assert (names(world, CONFIG_MAP), names(world, SITE), ready(world)[0]) == ([], ["a"], "True")

    assert Simulation(operator, scenario, end_check=nothing_else_is_left).run(seeds=100) > 100


def test_a_made_for_child_from_an_earlier_call_of_the_finalizer_function_is_deleted(any_world):
    answers = []

    def finalize(ctx):
        if not ctx.status.note:
            ctx.apply(CONFIG_MAP.new("request", namespace="requests"))
            ctx.status.note = "requested"
        ctx.requeue_after(5)
        ctx.require("Answered", bool(answers))

    any_world.create(NAMESPACE, "requests")
    run(any_world, lambda ctx: None, finalizer=finalize, owns=[CONFIG_MAP])
    any_world.create(SITE, "a", spec={})
    any_world.settle()
    any_world.delete(SITE, "a")
    any_world.settle()
    assert names(any_world, CONFIG_MAP, "requests") == ["request"]

    answers.append("yes")
    any_world.advance(6)

    assert (any_world.find(SITE, "a"), names(any_world, CONFIG_MAP, "requests")) == (None, [])


def copy_unless_paused(ctx):
    ctx.require("Running", not ctx.spec.paused)
    ctx.apply(CONFIG_MAP.new("copy", namespace="copies"))


def test_the_children_finalizer_comes_back_after_a_replace_even_if_the_sync_applies_nothing(any_world):
    any_world.create(NAMESPACE, "copies")
    run(any_world, copy_unless_paused, owns=[CONFIG_MAP])
    any_world.create(SITE, "a", spec={})
    any_world.settle()
    version = {"resourceVersion": any_world.find(SITE, "a").resource_version}

    any_world.user.update(any_world.new(SITE, "a", spec={"paused": True}, metadata=version))
    any_world.settle()

    assert finalizers(any_world) == [CHILDREN]


def test_orphaned_children_stay_while_another_finalizer_holds_their_owner(fake_world):
    fake_world.create(NAMESPACE, "copies")
    run(fake_world, copy_unless_paused, finalizer=lambda ctx: None, owns=[CONFIG_MAP])
    site = fake_world.create(SITE, "a", spec={}, metadata={"finalizers": ["example.com/hold"]})
    fake_world.settle()

    fake_world.user.delete(site, propagation="Orphan")
    fake_world.settle()
    fake_world.patch(SITE, "a", metadata={"labels": {"sync": "again"}})
    fake_world.settle()

    assert (finalizers(fake_world), names(fake_world, CONFIG_MAP, "copies")) == (["example.com/hold"], ["copy"])


def test_a_named_finalizer_takes_the_place_of_the_default_one(fake_world):
    cleaned = []
    run(
        fake_world, lambda ctx: None, finalizer=lambda ctx: cleaned.append(ctx.obj.name), finalizer_name="a.example/own"
    )
    for name in ("kept", "deleted"):
        fake_world.create(SITE, name, metadata={"finalizers": [f"{NAME}.controller-kit/finalizer"]}, spec={})
    fake_world.delete(SITE, "deleted")
    fake_world.settle()
    assert (fake_world.find(SITE, "kept").metadata["finalizers"], cleaned) == (["a.example/own"], ["deleted"])

    fake_world.delete(SITE, "kept")
    fake_world.settle()
    assert (fake_world.list(SITE), cleaned) == ([], ["deleted", "kept"])
