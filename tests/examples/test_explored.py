"""`explore` finds nothing in the examples or in sandbox-controller. `scripts/benchmark explore` gives more runs."""

import functools

import pytest

from benchmarks.explorations import EXPLORATIONS, ROOT
from examples.postgres.kinds import crds
from examples.postgres.managers import postgres_kits
from kit.testing import explore
from tests.support.postgres import FakeServer

BUDGET = 100
FIELDS = {
    "widget": ["spec.colour"],
    "widget-operator": ["spec.colour"],
    "database": ["spec.version", "spec.deleteData", "data.work_mem of ConfigMap default/tuning"],
    "replicator": ["spec.secretName", "metadata.labels.team of Namespace red"],
    "webapp": ["spec.replicas", "spec.features.metrics"],
    "reloader": ["spec.replicas", "data.level of ConfigMap default/settings"],
    "sandbox": ["spec.templateRef.name", "spec.clusters.members.spec.replicas"],
    "pool": ["spec.replicas", "spec.idleImage"],
}


@pytest.mark.filterwarnings("ignore:explore has not finished")
@pytest.mark.parametrize("name", EXPLORATIONS)
def test_it_has_no_finding(name):
    result = EXPLORATIONS[name](budget=300 if name == "sandbox" else BUDGET)

    assert [each for each in FIELDS[name] if each not in result.varied] == []
    assert result.runs_with_faults > 20


def test_the_postgres_example_has_no_finding(mocker):
    mocker.patch("examples.postgres.passwords._ROUNDS", 1)
    build = functools.partial(postgres_kits, key=b"k", host="db")
    sample = ROOT / "examples/postgres/sample.yaml"

    result = explore(build, sample, crds=crds(), outside=FakeServer, quiet_period=70, budget=BUDGET)

    assert "spec.encoding of PostgresDatabase default/orders" in result.varied
    assert result.runs_with_faults > 20
