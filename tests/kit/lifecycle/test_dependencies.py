import pytest

from kit import Kind, PermanentError, TransientError
from kit.lifecycle import ApplyResponse, Dependency, DependencyDefinitions, VerifyResponse
from kit.runtime.facade import core_of
from kit.testing import FakeInformers
from tests.support.kinds import CONFIG_MAP
from tests.support.lifecycle import CRATE, POLL, SHELF


def shelve(rig, name="s", state="Succeeded", **where):
    shelf = rig.world.find(SHELF, name, **where) or rig.world.create(SHELF, name, spec={}, **where)
    rig.world.patch(SHELF, name, status={"state": state, "observedGeneration": shelf.generation}, **where)
    rig.world.settle()
    return shelf


def waits_for(rig, name="c"):
    return rig.status(name).get("message", "").replace(f"{rig.world.namespace}/", "").removeprefix("it waits for ")


def test_it_is_woken_by_watch_with_the_clock_stopped_and_demoted_the_same_way(either):
    rig = either.start()
    rig.create(needs=["Shelf s"])
    assert (rig.state(), waits_for(rig)) == ("Pending", "Shelf s, which does not exist")

    shelve(rig, state="Creating")
    assert (waits_for(rig), rig.calls()) == ("Shelf s, which has not succeeded", [])

    shelve(rig)
    assert (rig.state(), list(rig.manager.specs[0].dependencies)) == ("Succeeded", [(SHELF, rig.world.namespace, "s")])

    rig.world.patch(SHELF, "s", spec={"text": "a new generation"})
    rig.world.settle()
    assert rig.state() == "Pending"


def test_two_kinds_with_one_name_are_two_dependencies_and_the_first_that_lacks_is_named(rig):
    rig.start().create(needs=["Crate s", "Shelf s"])
    assert waits_for(rig).startswith("Crate s")
    rig.create("s")
    assert waits_for(rig).startswith("Shelf s")

    shelve(rig)

    assert [kind for kind, _, _ in rig.manager.specs[-2].dependencies] == [CRATE, SHELF]


def test_once_its_kind_is_cached_a_dependency_costs_no_request_and_wakes_only_its_dependents(rig):
    shelve(rig.start())
    rig.create(needs=["Shelf s"]), rig.create("other"), rig.calls()
    earlier = len(rig.world.calls())

    rig.world.patch(SHELF, "s", status={"payload": 1})
    rig.world.settle()

    assert (rig.calls(), rig.manager.specs[-1].instance.name, rig.world.calls()[earlier:]) == (["verify"], "c", [])


def test_one_outside_the_informers_namespaces_is_polled(rig):
    rig.world.informers = FakeInformers(rig.world.client, namespace="default")
    rig.start().create(needs=["Shelf far/s"])
    shelve(rig, namespace="far")
    assert rig.state() == "Pending"

    rig.world.advance(POLL)

    assert rig.state() == "Succeeded"


def test_an_owner_is_referred_to_before_it_is_ready_and_other_references_stay(either):
    rig = either.start()
    other = rig.world.create(CONFIG_MAP, "other")
    theirs = {"apiVersion": "v1", "kind": "ConfigMap", "name": "other", "uid": other.uid}
    rig.world.create(CRATE, "c", spec={"owner": "Shelf s"}, metadata={"ownerReferences": [theirs]})

    shelf = shelve(rig, state="Creating")

    ours = {"apiVersion": SHELF.api_version, "kind": "Shelf", "name": "s", "uid": shelf.uid}
    assert (rig.obj().owner_references, rig.state()) == ([theirs, ours], "Pending")


def test_an_owner_that_only_the_cache_still_has_is_not_referred_to(rig):
    shelve(rig.start())
    rig.create("first", needs=["Shelf s"])
    rig.world.hold(SHELF)
    rig.world.delete(SHELF, "s")

    assert rig.create(owner="Shelf s").owner_references == []


def test_an_owner_in_another_namespace_fails(rig):
    shelve(rig.start(), namespace="far")

    made = rig.create(owner="Shelf far/s")

    assert (rig.state(), made.owner_references, waits_for(rig)) == (
        "Failed",
        [],
        "its owner, Shelf far/s, must be in its own namespace",
    )


def test_a_deleted_owner_takes_its_dependent_along_which_gets_the_dependencies_that_are_left(rig):
    shelve(rig.start()), shelve(rig, "kept", "Succeeded")
    rig.create(owner="Shelf s", needs=["Shelf kept"])

    rig.world.delete(SHELF, "s")
    rig.world.settle()

    assert (rig.obj(), rig.manager.things) == (None, {})
    assert list(rig.manager.specs[-1].dependencies) == [(SHELF, "default", "kept")]
    tracker = core_of(rig.handler).reads.tracker
    assert (tracker._readers, tracker._by_reader) == ({}, {})


def raising(error):
    def function(obj):
        raise error

    return function


@pytest.mark.parametrize(
    ("declare", "state", "cause"),
    [
        (raising(PermanentError("no project")), "Failed", "reading its dependencies failed: no project"),
        (raising(TransientError("later")), "Pending", "reading its dependencies failed: later"),
        (
            lambda obj: DependencyDefinitions(Dependency(Kind("a.example/v1", "Typo"), "s")),
            "Pending",
            "does not serve Typo",
        ),
        (
            lambda obj: DependencyDefinitions(None, [Dependency(SHELF, "s", None, raising(KeyError("x")))]),
            "Failed",
            "KeyError",
        ),
        (lambda obj: DependencyDefinitions(Dependency(SHELF, "")), "Failed", "name"),
    ],
)
def test_dependencies_that_cannot_be_told_say_why_and_hold_up_no_deletion(rig, declare, state, cause):
    shelve(rig.start(dependencies=declare))
    rig.create()
    assert (rig.state(), cause in waits_for(rig), rig.calls()) == (state, True, [])

    rig.world.delete(CRATE, "c")
    rig.world.settle()

    assert rig.obj() is None


def test_a_cycle_across_two_handlers_is_reported_until_it_is_broken(either):
    rig = either.start(SHELF)
    rig.create("s", needs=["Crate b"])
    rig.start(CRATE).create("a", needs=["Shelf s"]), rig.create("behind", needs=["Crate a"])

    rig.create("b", needs=["Crate a"])
    assert [rig.state(name) for name in ("a", "b", "behind")] == ["Failed", "Failed", "Pending"]
    assert waits_for(rig, "a") == "its dependencies form a cycle: Crate a -> Shelf s -> Crate b -> Crate a"

    rig.edit("b", spec={"needs": None})
    assert [rig.state(name) for name in ("a", "b", "behind")] == ["Succeeded"] * 3


def test_a_cycle_that_is_closed_among_succeeded_objects_or_on_one_alone_is_seen(rig):
    rig.start().create("a"), rig.create("b", needs=["Crate a"]), rig.create(needs=["Crate c"])

    rig.edit("a", spec={"needs": ["Crate b"]})

    assert [rig.state(name) for name in "abc"] == ["Failed"] * 3
    assert waits_for(rig).endswith(": Crate c -> Crate c")


def test_a_dependency_that_flaps_just_after_a_create_does_not_end_the_grace(rig):
    shelve(rig.start().answer(verify=VerifyResponse.MISSING, create=ApplyResponse.AWAITING_VERIFICATION))
    rig.create(needs=["Shelf s"])

    shelve(rig, state="Updating")
    assert (rig.state(), waits_for(rig)) == ("Verifying", "Shelf s, which has not succeeded")
    shelve(rig)

    assert rig.calls().count("create") == 1


def test_a_secret_that_cannot_be_decoded_is_not_quoted(rig):
    key = Dependency(SHELF, "s", succeeded=lambda obj: b"hunter2-\xe4".decode())
    shelve(rig.start(dependencies=lambda obj: DependencyDefinitions(dependencies=[key])))

    told = str([made := rig.create(), rig.world.events(made)])

    assert ("UnicodeDecodeError" in told, "hunter2" in told) == (True, False)


def test_a_dependency_that_may_not_be_read_holds_up_no_deletion(rig):
    rig.world.informers = FakeInformers(rig.world.client, namespace="default")
    rig.world.fail("get shelfs", 403, times=100)
    rig.start().create(needs=["Shelf far/s"])

    rig.world.delete(CRATE, "c")
    rig.world.settle()

    assert rig.obj() is None
