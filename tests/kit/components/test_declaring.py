"""What needs no cluster: building, gates, cells and previews."""

import copy

import pytest

from kit import Kind, PermanentError
from kit.components import (
    BooleanGate,
    Component,
    Data,
    DataConsumption,
    DataNotExtractedError,
    Deployment,
    Entry,
    Integration,
    Job,
    Mutation,
    Operation,
    Static,
    Task,
    VersionGate,
    Workload,
    at_least,
    below,
)
from kit.runtime.facade import core_of
from kit.testing import assert_golden
from tests.support.components import config, free, saying, static
from tests.support.kinds import GLOBAL_THING

ON, OFF = BooleanGate(True), BooleanGate(False)
CELL = Data("cell")
JOB = Kind("batch/v1", "Job")


def setting(name, gate=None):
    """It writes down which keys it saw."""
    return Mutation(name, lambda obj: obj["data"].update({name: ",".join(obj["data"])}), gate)


def producer(name="p", cell=CELL):
    return static(name, extract={cell: str})


def test_the_defaults_of_a_workload():
    workload = saying("Healthy")
    workload.record_observation(obj := workload.object())
    workload.suspend()
    workload.mutate(obj)

    assert obj == free("w")
    assert [workload.grace_status().status, workload.suspend_status().status] == ["Healthy", "Suspended"]
    assert (workload.guard_status().status, workload.delete_on_suspend()) == ("Unblocked", False)
    assert (workload.identity, workload.metrics_identifier) == ("test.example/v1/Free/default/w", "")
    assert workload.registered_mutations() == []
    assert (workload.produced_data(), workload.consumed_data()) == ([], [])
    assert Static(GLOBAL_THING.new("g"), cluster_scoped=True).identity == "test.example/v1/GlobalThing/g"
    assert (static("s").converge_status(None), saying("Completed", of=Task).grace_status()) == (None, None)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: Workload(config("a")), "v1/ConfigMap/default/a: it needs a converge_status"),
        (lambda: Task(config("a")), "default/a: it needs a converge_status"),
        (lambda: Integration(config("a"), converge_status="Ready"), "a: converge_status takes a function"),
        (lambda: Static({"metadata": {"name": "a"}}), r"\?/\?/a: it needs apiVersion and kind"),
        (lambda: Static(config("")), r"v1/ConfigMap/default/\?: it needs metadata.name"),
        (lambda: Static(config("a") | {"metadata": "a"}), "it needs metadata.name"),
        (lambda: Static(config("a") | {"apiVersion": "V 1"}), "'V 1' is not an apiVersion"),
        (lambda: Static(config("a", None)), "v1/ConfigMap/a: it needs a metadata.namespace, or cluster_scoped=True"),
        (lambda: static("a", cluster_scoped=True), "default/a: it is cluster_scoped, so it cannot have a metadata.n"),
        (lambda: static("a", metrics_identifier=""), "default/a: metrics_identifier is blank"),
        (lambda: static("a", metrics_identifier=" \t"), "default/a: metrics_identifier is blank"),
        (lambda: static("a", mutations=[setting("m")] * 2), "default/a: two mutations are named 'm'"),
        (lambda: static("a", mutations=[Mutation("m", None)]), "default/a: the mutation 'm': it has no function"),
        (lambda: static("a", mutations=[setting("m", False)]), "the mutation 'm': a gate has a method enabled"),
        (lambda: static("a", mutations=[print]), "default/a: mutations takes Mutations with names"),
        (lambda: static("a", data_guard=["cell"]), "default/a: data_guard, .* take Data cells"),
        (lambda: static("a", extract={CELL: "data.a"}), 'default/a: extract has no function for "cell"'),
        (lambda: Deployment(config("a")), "default/a: it is not a Deployment of the group apps"),
        (lambda: Job(JOB.new("a", namespace="n", spec={"ttlSecondsAfterFinished": 0})), "n/a: with spec.ttl"),
        (lambda: Data(" "), "a data cell needs a name"),
    ],
    ids=lambda each: each[-30:] if isinstance(each, str) else "",
)
def test_a_wrong_resource_fails_when_it_is_built(build, message):
    with pytest.raises(ValueError, match=message):
        build()


READS = 'default/r reads the data "cell", which no earlier resource that is on extracts'


@pytest.mark.parametrize(
    ("resources", "message"),
    [
        ([static("a"), Entry(static("a"), delete=True)], "v1/ConfigMap/default/a is listed twice"),
        ([static("a"), Static(config("a") | {"apiVersion": "v2"})], "v2/ConfigMap/default/a is listed twice"),
        ([Entry(static("a"), read_only=True, delete=True)], "default/a: read_only cannot be combined with delete"),
        ([Entry(static("a"), read_only=True, gate=ON)], "default/a: read_only cannot be combined with gate"),
        ([Entry(static("a"), read_only=True, orphan=True)], "default/a: read_only cannot be combined with orphan"),
        ([Entry(static("a"), orphan=True, delete=True)], "default/a: orphan cannot be combined with delete"),
        ([Entry(static("a"), orphan=True, gate=OFF)], "default/a: orphan cannot be combined with gate"),
        ([Entry(static("a"), block_on_absence=True)], "default/a: block_on_absence needs read_only"),
        ([Entry(static("a"), ignore_if_absent=True)], "default/a: ignore_if_absent needs read_only"),
        ([Entry(static("a"), read_only=True, block_on_absence=True, ignore_if_absent=True)], "cannot be combined"),
        ([Entry(static("a"), gate=False)], "default/a: a gate has a method enabled, unlike a bool"),
        ([producer(), producer("q", Data("cell"))], 'default/q uses a second data cell named "cell"'),
        ([static("r", data_guard=[CELL]), producer()], READS),
        ([static("r", optional_data=[CELL])], READS),
        ([static("r", data_guard=[CELL], extract={CELL: str})], READS),
        ([Entry(producer(), gate=OFF), static("r", data_guard=[CELL])], READS),
        ([Entry(producer(), delete=True), static("r", data_guard=[CELL])], READS),
        ([Entry(producer(), orphan=True), static("r", data_guard=[CELL])], READS),
        ([config("a")], "takes a Workload, Static or the like for each object"),
    ],
    ids=lambda each: each[-30:] if isinstance(each, str) else "",
)
def test_a_wrong_component_fails_when_it_is_built(resources, message):
    with pytest.raises(ValueError, match=f"the component 'c': .*{message}"):
        Component("c", "Ready", resources)


def test_one_error_lists_every_fault():
    with pytest.raises(ValueError, match=r"its name must .*; it needs a condition type; grace_period .*; .* twice"):
        Component("", "", [static("a"), static("a")], grace_period=-1)


def test_an_entry_that_is_off_reads_nothing():
    reader = static("r", data_guard=[CELL], optional_data=[other := Data("other")])

    assert Component("c", "Ready", [None, Entry(reader, gate=OFF)]).preview() == []
    assert (core_of(reader).required_data, core_of(reader).optional_data) == ([CELL], [other])


@pytest.mark.parametrize("value", ["", None, "secret"])
def test_a_cell(value):
    cell = Data[str]("host")
    assert (cell.is_set, cell.get(), cell.get("default"), cell == Data("host")) == (False, None, "default", False)

    cell.set(value)
    assert (cell.is_set, cell.get("default"), cell.require(), repr(cell)) == (True, value, value, '<Data "host", set>')

    cell.clear()
    with pytest.raises(DataNotExtractedError, match='"host"'):
        cell.require()


def test_a_version_gate_checks_its_flags_first_and_then_every_constraint():
    assert VersionGate("2").enabled()
    assert VersionGate("2", [None, at_least("1"), below("3")]).when(True).enabled()
    assert not VersionGate("3", [at_least("1"), below("3")]).enabled()
    assert [(shared := VersionGate("2", [])).when(False).enabled(), shared.enabled()] == [False, True]
    assert not VersionGate("2", [pytest.fail]).when(False).when(True).enabled()
    with pytest.raises(PermanentError, match="'latest' is not a version"):
        VersionGate("latest", [at_least("1")]).enabled()


def test_the_order_of_versions():
    ascending = ["0.9", "1.0.0-1", "1.0.0-alpha", "1.0.0-alpha.2", "1.0.0-alpha.10", "1.0.0-rc", "v1", "1.2", "1.10"]

    for rank, bound in enumerate(ascending):
        assert [each for each in ascending if at_least(bound)(each)] == ascending[rank:]
    assert at_least("2.1.0")("2.1+build")


def test_a_preview_is_pure_repeatable_and_never_suspended():
    base = config("a")
    mutations = [setting("one"), setting("off", OFF), setting("two", ON)]
    workload = Workload(base, converge_status=print, mutations=mutations, suspend_mutation=setting("stop").mutate)
    base["data"]["later"] = "1"
    workload.suspend()

    assert workload.preview() == workload.preview() == config("a", one="", two="one")
    obj = workload.object()
    assert obj == config("a")
    workload.mutate(obj)
    assert obj["data"]["stop"] == "one,two"
    assert (workload.registered_mutations(), workload.firing_set()) == (["one", "off", "two"], ["one", "two"])


def test_a_components_preview_and_sets_cover_what_it_applies():
    class Opaque(Static):
        previewable = False

    resources = [
        first := static(
            "a", mutations=[setting("m"), setting("off", OFF)], guard=pytest.fail, extract={CELL: pytest.fail}
        ),
        static("b", mutations=[setting("m")]),
        Entry(static("gated", mutations=[setting("of-gated")]), gate=OFF),
        Entry(Opaque(config("read")), read_only=True),
        Entry(static("gone"), delete=True),
    ]
    component = Component("c", "Ready", resources, suspended=True)

    assert component.preview() == [config("a", m=""), config("b", m="")]
    assert (component.registered_mutations(), component.firing_set()) == (["m", "off", "of-gated"], ["m"])
    assert (component.resource("v1/ConfigMap/default/a"), component.resource("other")) == (first, None)
    assert Component("c", "Ready", resources, gate=OFF).preview() == []
    with pytest.raises(PermanentError, match="default/o cannot be previewed"):
        Component("c", "Ready", [Opaque(config("o"))]).preview()


@pytest.mark.parametrize(
    ("mutation", "message"),
    [
        (Mutation("m", lambda obj: obj["spec"]), "the mutation 'm' of v1/ConfigMap/default/a: KeyError"),
        (Mutation("m", lambda obj: CELL.require()), "the mutation 'm' of .*\"cell\" has not been extracted"),
        (Mutation("m", lambda obj: obj["metadata"].pop("namespace")), "'m' of .* must not change its identity"),
        (Mutation("m", lambda obj: obj | {"data": {}}), "'m' of .* returned a new object"),
        (setting("m", VersionGate("x", [below("1")])), "the gate of the mutation 'm' of .*'x' is not a version"),
    ],
)
def test_a_mutation_that_fails_is_named(mutation, message):
    with pytest.raises(Exception, match=message):
        static("a", mutations=[mutation]).preview()


@pytest.mark.parametrize(("of", "status"), [(Workload, "Completed"), (Task, "Healthy"), (Integration, None)])
def test_a_status_outside_its_enum_is_an_error(of, status):
    part = saying(status, of=of)
    part.record_observation(part.object())

    with pytest.raises(PermanentError, match=r"the converge_status of .*/default/w must return one of "):
        part.converge_status(Operation.CREATED)


def versioned(version, text="1"):
    mutations = [
        setting("old", VersionGate(version, [below("2")])),
        setting("new", VersionGate(version, [at_least("3")])),
    ]
    extra = Entry(static("extra"), gate=VersionGate(version, [at_least("4")]))
    return Component("c", "Ready", [Static(config("a", text=text), mutations=mutations), extra])


def test_golden_files_are_kept_for_each_version_at_which_something_changes(tmp_path, monkeypatch):
    monkeypatch.delenv("UPDATE_GOLDEN", raising=False)
    versions = ["1.0", "1.5", "2.0", "2.5", "3.0", "4.0"]
    (tmp_path / "notes.yaml").write_text("a: 1\n")
    with pytest.raises(AssertionError, match=r"(?s)1.0.yaml does not exist.*UPDATE_GOLDEN=1"):
        assert_golden(versioned, versions, tmp_path)

    monkeypatch.setenv("UPDATE_GOLDEN", "1")
    assert_golden(versioned, versions, tmp_path)
    monkeypatch.delenv("UPDATE_GOLDEN")

    assert assert_golden(versioned, versions, tmp_path) == ["1.0", "2.0", "3.0", "4.0"]
    assert (tmp_path / "3.0.yaml").read_text().startswith("# Mutations that fire: new\n---\napiVersion: v1\n")
    with pytest.raises(AssertionError, match=r'(?s)1.0.yaml.*-  text: "1"\n\+  text: "2"'):
        assert_golden(lambda version: versioned(version, "2"), versions, tmp_path)
    with pytest.raises(AssertionError, match=r"4\.0\.yaml is of a version at which nothing changes"):
        assert_golden(versioned, versions[:-1], tmp_path)

    monkeypatch.setenv("UPDATE_GOLDEN", "1")
    assert_golden(versioned, versions[:2], tmp_path)
    assert sorted(each.name for each in tmp_path.iterdir()) == ["1.0.yaml", "notes.yaml"]


def test_a_mutations_name_may_fire_on_another_resource_from_a_later_version(tmp_path, monkeypatch):
    monkeypatch.setenv("UPDATE_GOLDEN", "1")

    def build(version):
        parts = [static(f"from-{it}", mutations=[setting("tls", VersionGate(version, [at_least(it)]))]) for it in "23"]
        return Component("c", "Ready", parts)

    assert assert_golden(build, ["1", "2", "3", "4"], tmp_path) == ["1", "2", "3"]


@pytest.mark.parametrize("versions", ["1.0", [], ["../1.0"], [1.0]])
def test_wrong_versions_for_golden_files(tmp_path, versions):
    with pytest.raises(ValueError, match="version"):
        assert_golden(versioned, versions, tmp_path)


def test_a_copy_of_a_resource_has_its_own_observation():
    original = Static(Kind("v1", "ConfigMap").new("a", namespace="default"))
    twin = copy.copy(original)

    twin.record_observation(twin.object())

    assert twin.live.name == "a"
    with pytest.raises(PermanentError, match="has not been observed"):
        original.live  # noqa: B018 (reading it is what raises)


def test_a_resource_tells_which_cells_it_produces_and_consumes():
    a, b, needed, wanted = map(Data, ["a", "b", "needed", "wanted"])
    part = static("r", extract={b: str, a: str}, optional_data=[wanted], data_guard=[needed])

    part.produced_data().clear()
    part.consumed_data().clear()

    assert part.produced_data() == [b, a]
    assert part.consumed_data() == [DataConsumption(needed, optional=False), DataConsumption(wanted, optional=True)]
