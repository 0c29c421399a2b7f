"""The database. On the real API server it has only the rights that it derives. The tests play the kubelet's part."""

import pytest

from examples import database
from examples.database import DATABASE, LABEL, MONITOR, operator
from kit.client import ExecResult
from kit.kinds import (
    CONFIG_MAP,
    CUSTOM_RESOURCE_DEFINITION,
    JOB,
    PERSISTENT_VOLUME_CLAIM,
    POD,
    POD_DISRUPTION_BUDGET,
    SECRET,
    SERVICE,
    STATEFUL_SET,
)
from kit.runtime import InvalidError
from kit.testing import SETTLE, RealWorld, Simulation, wait_for
from tests.support.line_counts import lines_of_code
from tests.support.operators import add, conditions, names, ready, requests
from tests.support.restarts import writes_of_a_restart
from tests.support.sampling import run_a_sample

TIME = "2025-01-01T00:00:00Z"
MONITOR_CRD = CUSTOM_RESOURCE_DEFINITION.new(
    "servicemonitors.monitoring.coreos.com",
    spec={
        "group": MONITOR.group,
        "scope": "Namespaced",
        "names": {"kind": MONITOR.name, "plural": "servicemonitors"},
        "versions": [
            {
                "name": "v1",
                "served": True,
                "storage": True,
                "schema": {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}},
            }
        ],
    },
)


def begin(world, **spec):
    world.on_exec(lambda pod, command: "accepting connections")
    world.create(CONFIG_MAP, "tuning", data={"work_mem": "8MB"})
    containers = [{"name": name, "image": name} for name in ("postgres", "exporter")]
    world.create(POD, "a-0", spec={"containers": containers})
    world.create(DATABASE, "a", spec={"version": "18.1", "settings": "tuning"} | spec)


def roll_out(world):
    counts = dict.fromkeys(["replicas", "readyReplicas", "availableReplicas", "updatedReplicas"], 1)
    generation = world.find(STATEFUL_SET, "a").generation
    world.patch(STATEFUL_SET, "a", status=counts | {"observedGeneration": generation})


def complete(world, job):
    met = [{"type": each, "status": "True"} for each in ("SuccessCriteriaMet", "Complete")]
    world.patch(JOB, job, status={"succeeded": 1, "startTime": TIME, "completionTime": TIME, "conditions": met})


def bring_up(world, job="a-migrate-18-1"):
    world.settle()
    roll_out(world)
    world.settle()
    complete(world, job)
    world.settle()


def claim(world, name, owner):
    """As the StatefulSet controller makes it, with the labels of the selector."""
    spec = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
    world.create(PERSISTENT_VOLUME_CLAIM, name, metadata={"labels": {LABEL: owner}}, spec=spec)


def live_claims(world):
    """On the real server, a deleted claim waits for a controller that does not run in tests."""
    return [each.name for each in world.list(PERSISTENT_VOLUME_CLAIM) if not each.deleting]


def containers(world, kind=STATEFUL_SET, name="a"):
    return world.find(kind, name)["spec"]["template"]["spec"]["containers"]


@pytest.fixture
def world(any_world):
    add(any_world, operator)
    begin(any_world)
    return any_world


@pytest.fixture
def install_monitors(world):
    yield lambda: world.install(MONITOR_CRD)
    if isinstance(world, RealWorld):  # other tests share its server
        world.user.delete(MONITOR_CRD)
        wait_for(lambda: not world.find(CUSTOM_RESOURCE_DEFINITION, MONITOR_CRD.name))


def test_it_has_at_most_80_lines():
    assert lines_of_code(database) <= 80


def test_it_waits_for_the_settings_then_the_server_and_then_the_migration(world):
    world.delete(CONFIG_MAP, "tuning")
    world.settle()
    assert (ready(world, DATABASE), names(world, STATEFUL_SET)) == (("False", "Waiting", "no ConfigMap tuning"), [])

    world.create(CONFIG_MAP, "tuning")
    world.settle()
    assert (conditions(world, DATABASE)["ServerReady"], names(world, JOB)) == ("False", [])

    roll_out(world)
    world.settle()
    assert conditions(world, DATABASE)["Migrated"] == "False"
    world.assert_has(DATABASE, "a", status={"version": None})

    complete(world, "a-migrate-18-1")
    world.settle()
    steps = ["SettingsFound", "ServerReady", "Migrated", "Accepting", "Ready"]
    assert conditions(world, DATABASE) == dict.fromkeys(steps, "True")
    world.assert_has(DATABASE, "a", status={"version": "18.1"})


def test_the_service_selects_the_server_but_not_the_job_and_every_container_gets_the_password(world):
    bring_up(world)

    selector = world.find(SERVICE, "a")["spec"]["selector"].items()
    assert selector <= world.find(STATEFUL_SET, "a")["spec"]["template"]["metadata"]["labels"].items()
    assert LABEL not in world.find(JOB, "a-migrate-18-1")["spec"]["template"].get("metadata", {}).get("labels", {})
    everyone = containers(world) + containers(world, JOB, "a-migrate-18-1")
    assert [each["envFrom"] for each in everyone] == [[{"secretRef": {"name": "a"}}]] * 3


def test_the_password_is_made_once(world):
    bring_up(world)
    first = world.find(SECRET, "a")
    assert len({first["data"][key] for key in ("POSTGRES_PASSWORD", "PGPASSWORD", "DATA_SOURCE_PASS")}) == 1

    world.patch(DATABASE, "a", spec={"version": "18.2"})
    world.create(DATABASE, "b", spec={"version": "18.1", "settings": "tuning"})
    world.restart()
    bring_up(world, "a-migrate-18-2")

    assert world.find(SECRET, "a") == first
    assert world.find(SECRET, "b")["data"]["PGPASSWORD"] != first["data"]["PGPASSWORD"]


def test_the_server_restarts_when_its_settings_change_and_only_then(world):
    bring_up(world)
    world.patch(CONFIG_MAP, "tuning", metadata={"labels": {"no": "setting"}})
    world.settle()
    assert world.find(STATEFUL_SET, "a").generation == 1

    world.patch(CONFIG_MAP, "tuning", data={"work_mem": "16MB", "cluster_name": "$(PGPASSWORD)"})
    world.settle()

    assert containers(world)[0]["args"] == ["--cluster_name=$$(PGPASSWORD)", "--work_mem=16MB"]
    assert (world.find(STATEFUL_SET, "a").generation, conditions(world, DATABASE)["ServerReady"]) == (2, "False")


def test_each_version_gets_its_own_job_once_the_server_runs_that_version(world):
    bring_up(world)

    world.patch(DATABASE, "a", spec={"version": "18.2"})
    world.settle()
    assert (containers(world)[0]["image"], names(world, JOB)) == ("postgres:18.2", ["a-migrate-18-1"])

    roll_out(world)
    world.settle()
    assert containers(world, JOB, "a-migrate-18-2")[0]["image"] == "postgres:18.2"
    world.assert_has(DATABASE, "a", status={"version": "18.1"})

    complete(world, "a-migrate-18-2")
    world.settle()
    assert names(world, JOB) == ["a-migrate-18-2"]
    world.assert_has(DATABASE, "a", status={"version": "18.2"})


@pytest.mark.cluster
@pytest.mark.parametrize("change", [{"version": "17.5"}, {"storage": "2Gi"}])
def test_the_server_refuses_another_major_version_and_another_disk_size(real_world, change):
    add(real_world, operator)
    begin(real_world)

    with pytest.raises(InvalidError, match=f"spec.{next(iter(change))}"):
        real_world.patch(DATABASE, "a", spec=change)


def test_the_disruption_budget_exists_only_while_the_spec_asks_for_it(world):
    bring_up(world)
    world.assert_absent(POD_DISRUPTION_BUDGET, "a")

    world.patch(DATABASE, "a", spec={"blockEviction": True})
    world.settle()
    world.assert_has(POD_DISRUPTION_BUDGET, "a", spec={"minAvailable": 1, "selector": {"matchLabels": {LABEL: "a"}}})

    world.patch(DATABASE, "a", spec={"blockEviction": False})
    world.settle()
    world.assert_absent(POD_DISRUPTION_BUDGET, "a")


def test_the_service_monitor_is_made_when_its_crd_arrives_and_names_the_exporters_port(world, install_monitors):
    bring_up(world)
    assert ready(world, DATABASE)[0] == "True"

    install_monitors()
    world.advance(120)

    spec = {"selector": {"matchLabels": {LABEL: "a"}}, "endpoints": [{"port": "metrics"}]}
    world.assert_has(MONITOR, "a", spec=spec)
    ports = [{"name": "sql", "port": 5432}, {"name": "metrics", "port": 9187}]
    world.assert_has(SERVICE, "a", metadata={"labels": {LABEL: "a"}}, spec={"ports": ports})
    assert "postgres-exporter" in containers(world)[1]["image"]


def test_the_server_is_checked_each_minute(world):
    bring_up(world)
    asked, codes = [], [2, 0]

    def answer(pod, command, container):
        asked.append((pod.name, container, command))
        return ExecResult(exit_code=codes.pop(0))

    world.on_exec(answer)
    world.advance(60)
    assert ready(world, DATABASE) == ("False", "Waiting", "the server does not accept connections")

    world.advance(60)
    assert (ready(world, DATABASE)[0], asked) == (
        "True",
        [("a-0", "postgres", ["pg_isready", "--username=postgres"])] * 2,
    )


@pytest.mark.parametrize(("delete_data", "left"), [(True, ["data-b-0"]), (False, ["data-a-0", "data-b-0"])])
def test_the_finalizer_deletes_the_disk_only_if_the_spec_asks_for_that(world, delete_data, left):
    world.patch(DATABASE, "a", spec={"deleteData": delete_data})
    bring_up(world)
    claim(world, "data-a-0", "a")
    claim(world, "data-b-0", "b")

    world.delete(DATABASE, "a")
    world.settle()

    assert live_claims(world) == left
    assert [each for kind in (DATABASE, SECRET, SERVICE, STATEFUL_SET, JOB) for each in world.list(kind)] == []


def test_a_settled_database_costs_only_its_check_and_a_restart_writes_nothing(world):
    world.patch(DATABASE, "a", spec={"blockEviction": True})
    bring_up(world)
    mark = len(world.calls())

    world.advance(330)

    assert requests(world, mark) == ["create pods/exec a-0"] * 5
    assert writes_of_a_restart(world) == ["create pods/exec a-0"]


def test_a_restart_writes_nothing_while_the_database_waits_for_its_server(world):
    world.settle()

    assert writes_of_a_restart(world) == []


def test_two_databases_survive_faults():
    def scenario(world):
        begin(world, blockEviction=True)
        world.create(DATABASE, "b", spec={"version": "18.1", "settings": "missing", "deleteData": True})
        claim(world, "data-b-0", "b")
        yield SETTLE
        world.patch(CONFIG_MAP, "tuning", data={"work_mem": "16MB"})
        world.patch(DATABASE, "a", spec={"version": "18.2", "blockEviction": False})
        world.delete(DATABASE, "b")
        yield SETTLE
        roll_out(world)
        yield SETTLE
        complete(world, "a-migrate-18-2")

    masks = [f"Secret:data.{key}" for key in ("POSTGRES_PASSWORD", "PGPASSWORD", "DATA_SOURCE_PASS")]
    # A Database that is made again gets new workloads, whose statuses the scenario would not write.
    simulation = Simulation(operator, scenario, masks=masks, without_faults=["recreate"], quiet_period=70)

    assert run_a_sample(simulation, every=5, seeds=10) > 40
    story = str(simulation.trace(0))
    assert [
        each for each in ("deletes PodDisruptionBudget a", "deletes PersistentVolumeClaim") if each not in story
    ] == []
