"""The Secret replicator. On the real API server it has only the rights that it derives."""

import base64
import subprocess
import sys

import pytest

from benchmarks.deployment import LOOPBACK, Replica
from examples import replicator
from examples.replicator import REPLICATION, operator
from kit.kinds import NAMESPACE, SECRET, SERVICE_ACCOUNT
from kit.objects import find_condition
from kit.runtime import ForbiddenError
from kit.testing import SETTLE, ControlPlane, Scene, Simulation, wait_for
from kit.testing.accounts import is_allowed
from tests.support.kinds import ROOT
from tests.support.line_counts import lines_of_code
from tests.support.operators import add, ready, requests
from tests.support.restarts import writes_of_a_restart

RED, BLUE = ({"labels": {"team": each}} for each in ("red", "blue"))


def token(text):
    return {"token": base64.b64encode(text.encode()).decode()}


def begin(world):
    """The source's namespace matches the selector too."""
    for name, metadata in {"vault": RED, "red-1": RED, "red-2": RED, "blue-1": BLUE}.items():
        world.create(NAMESPACE, name, metadata=metadata)
    world.create(SECRET, "key", namespace="vault", data=token("first"))
    selector = {"matchLabels": {"team": "red"}}
    world.create(
        REPLICATION, "a", spec={"sourceNamespace": "vault", "secretName": "key", "namespaceSelector": selector}
    )


def tokens(world):
    """The token in each namespace that has the Secret, apart from the source's."""
    found = {name: world.find(SECRET, "key", namespace=name) for name in ("red-1", "red-2", "blue-1")}
    return {name: base64.b64decode(each["data"]["token"]).decode() for name, each in found.items() if each}


@pytest.fixture
def world(any_world):
    add(any_world, operator)
    begin(any_world)
    return any_world


def test_it_has_at_most_40_lines():
    assert lines_of_code(replicator) <= 40


def test_the_secret_is_copied_to_each_matching_namespace_and_the_source_is_not_touched(world):
    source = world.find(SECRET, "key", namespace="vault")
    world.settle()

    assert tokens(world) == {"red-1": "first", "red-2": "first"}
    assert world.find(SECRET, "key", namespace="vault") == source
    assert (world.find(REPLICATION, "a")["status"]["copies"], ready(world, REPLICATION)[0]) == (2, "True")


def test_the_copies_follow_the_source_and_are_repaired(world):
    world.patch(SECRET, "key", namespace="vault", data={"old": ""})
    world.settle()

    world.patch(SECRET, "key", namespace="vault", data={"old": None} | token("second"))
    world.settle()
    assert world.find(SECRET, "key", namespace="red-1")["data"] == token("second")

    world.patch(SECRET, "key", namespace="red-1", data=token("edited"))
    world.delete(SECRET, "key", namespace="red-2")
    world.settle()
    assert tokens(world) == {"red-1": "second", "red-2": "second"}


def test_the_copies_outlast_a_missing_source_and_follow_a_new_one_of_another_type(world):
    world.settle()

    world.delete(SECRET, "key", namespace="vault")
    world.settle()
    assert ready(world, REPLICATION) == ("False", "Waiting", "no Secret vault/key")
    assert tokens(world) == {"red-1": "first", "red-2": "first"}

    world.create(SECRET, "key", namespace="vault", type="example.com/token", data=token("second"))
    world.settle()
    world.assert_has(SECRET, "key", namespace="red-1", type="example.com/token", data=token("second"))
    assert ready(world, REPLICATION)[0] == "True"


def test_a_new_namespace_gets_a_copy_and_a_deleted_one_is_no_longer_counted(world):
    world.settle()

    world.create(NAMESPACE, "red-3", metadata=RED)
    world.settle()
    world.assert_has(SECRET, "key", namespace="red-3", data=token("first"))
    world.assert_has(REPLICATION, "a", status={"copies": 3})

    world.delete(NAMESPACE, "red-3")
    world.settle()
    assert (world.find(REPLICATION, "a")["status"]["copies"], ready(world, REPLICATION)[0]) == (2, "True")


def test_copies_that_are_no_longer_wanted_are_removed(world):
    world.settle()

    world.patch(NAMESPACE, "red-2", metadata=BLUE)
    world.settle()
    assert list(tokens(world)) == ["red-1"]

    world.patch(REPLICATION, "a", spec={"namespaceSelector": {"matchLabels": {"team": "blue"}}})
    world.restart()
    world.settle()
    assert list(tokens(world)) == ["red-2", "blue-1"]

    world.delete(REPLICATION, "a")
    world.settle()
    assert tokens(world) == {}
    world.assert_has(SECRET, "key", namespace="vault")


def test_somebody_elses_secret_is_never_read_or_written_and_its_place_is_taken_once_it_is_gone(world):
    theirs = world.create(SECRET, "key", namespace="red-1", data=token("theirs"))
    world.settle()

    assert tokens(world) == {"red-1": "theirs", "red-2": "first"}
    assert world.find(SECRET, "key", namespace="red-1").resource_version == theirs.resource_version
    assert [each for each in world.calls() if each.namespace == "red-1"] == []
    condition = find_condition(world.find(REPLICATION, "a")["status"], "NameFree")
    assert (condition["status"], condition["message"]) == ("False", "another Secret has this name in red-1")

    world.delete(SECRET, "key", namespace="red-1")
    world.settle()
    assert tokens(world) == {"red-1": "first", "red-2": "first"}


def test_somebody_elses_secret_is_safe_while_the_cache_does_not_show_it(world):
    world.settle()
    world.hold(SECRET)
    world.create(SECRET, "key", namespace="blue-1", data=token("theirs"))

    world.patch(NAMESPACE, "blue-1", metadata=RED)
    world.settle()
    assert (tokens(world)["blue-1"], ready(world, REPLICATION)[1]) == ("theirs", "NotOwned")

    world.release(SECRET)
    world.settle()
    assert (tokens(world)["blue-1"], ready(world, REPLICATION)[0]) == ("theirs", "True")


def test_a_namespace_that_refuses_its_copy_does_not_hold_up_the_others(world):
    world.fail("patch secrets key", 403)
    with pytest.raises(ForbiddenError):
        world.sync(REPLICATION, "a")
    assert (list(tokens(world)), ready(world, REPLICATION)[0]) == (["red-2"], "False")

    world.advance(10)
    assert (list(tokens(world)), ready(world, REPLICATION)[0]) == (["red-1", "red-2"], "True")


def test_a_settled_replication_costs_no_request_and_a_restart_writes_nothing(world):
    world.settle()
    mark = len(world.calls())

    world.patch(REPLICATION, "a", metadata={"annotations": {"note": "this causes a sync"}})
    world.create(SECRET, "unrelated", namespace="red-1", data=token("other"))
    world.advance(3600)

    assert requests(world, mark) == []
    assert writes_of_a_restart(world) == []


@pytest.mark.cluster
@pytest.mark.usefixtures("control_plane")  # it skips the test if there is no API server
def test_it_runs_as_a_process_with_the_crd_and_the_rbac_that_it_prints(tmp_path):
    # The process watches every namespace, so it gets a server of its own.
    with ControlPlane() as plane:
        for subcommand in ("crds", "rbac"):
            printed = subprocess.check_output([sys.executable, "-m", replicator.__name__, subcommand], cwd=ROOT)
            plane.kubectl("apply", "-f", "-", input=printed.decode())
        plane.kubectl("wait", "--for=condition=Established", f"crd/{REPLICATION.crd.name}")
        world = Scene(plane.client(), "default")
        account = world.assert_has(SERVICE_ACCOUNT, operator.name)
        wait_for(lambda: is_allowed(world.user, account, "list", "", "secrets"), "the role to take effect")
        begin(world)
        flags = [f"--kubeconfig={plane.service_account(operator.name)}", "--leader-elect", *LOOPBACK]

        with Replica(tmp_path / "log", "-m", replicator.__name__, *flags) as process:
            wait_for(lambda: tokens(world) == {"red-1": "first", "red-2": "first"}, "the copies", timeout=120)
            world.patch(SECRET, "key", namespace="vault", data=token("second"))
            world.patch(NAMESPACE, "red-2", metadata=BLUE)
            wait_for(lambda: tokens(world) == {"red-1": "second"}, "the copies to follow")
            assert process.terminate() == 0

        assert ready(world, REPLICATION)[0] == "True"
        assert token("first")["token"] not in process.log


def test_it_survives_every_fault_and_never_overwrites_another_secret():
    def scenario(world):
        begin(world)
        world.create(SECRET, "key", namespace="blue-1", data=token("theirs"))
        yield
        world.patch(SECRET, "key", namespace="vault", data=token("second"))
        world.patch(NAMESPACE, "blue-1", metadata=RED)
        yield SETTLE
        world.patch(NAMESPACE, "red-2", metadata=BLUE)

    def theirs_is_untouched(world):
        return tokens(world).get("blue-1", "theirs") == "theirs"

    def the_copies_are_right(world):
        assert tokens(world) == {"red-1": "second", "blue-1": "theirs"}
        assert (world.find(REPLICATION, "a")["status"]["copies"], ready(world, REPLICATION)[0]) == (1, "True")

    simulation = Simulation(operator, scenario, invariants=[theirs_is_untouched], end_check=the_copies_are_right)
    assert simulation.run(seeds=30) > 30
