"""A pass: applying, guards, data, reading, deleting, gates, prerequisites, suspension and metrics."""

import pytest
from prometheus_client import CollectorRegistry

from events import Event
from kit import Kind, PermanentError, TransientError
from kit.components import (
    ApplyMetrics,
    BooleanGate,
    Component,
    Data,
    Entry,
    Job,
    Mutation,
    Part,
    ReconcileContext,
    Report,
    Static,
    SuspensionStatus,
    TaskStatus,
    VersionGate,
    Workload,
    at_least,
    depends_on,
)
from kit.objects import owner_reference
from kit.runtime import ApiError, NotFoundError, is_transient
from tests.support.components import Owner, config, free, saying, static
from tests.support.kinds import CONFIG_MAP, GLOBAL_THING, SECRET
from tests.support.pipelines import APART, FREE

OFF = BooleanGate(False)


def ready(*resources, **options):
    return Component("c", "Ready", resources, **options)


def putting(name, value, gate=None):
    return Mutation(name, lambda obj: obj["data"].update({name: value()}), gate)


def raising(error):
    def function(*_):
        raise error

    return function


@pytest.mark.parametrize("reused", [False, True])
def test_what_is_applied_is_the_preview_and_a_second_pass_writes_nothing(any_owner, reused):
    def build(gate=None):
        growing = Mutation("grow", lambda obj: obj["data"].update(n=obj["data"]["n"] + "+"))
        mutations = [growing, putting("gated", lambda: "1", gate)]
        return ready(Static(config("a", world.namespace, n="0"), mutations=mutations))

    world = any_owner.world
    component = build()
    passes = [(any_owner.run(component if reused else build)[0], any_owner.result.changed) for _ in range(2)]

    assert passes == [("Healthy", True), ("Healthy", False)]
    world.assert_writes("patch configmaps a", "patch aparts/status owner")
    (preview,), found = component.preview(), world.find(CONFIG_MAP, "a")
    preview["metadata"]["ownerReferences"] = [owner_reference(any_owner.object)]
    assert world.client.extract(found, field_manager="Apart/c") == preview | {
        "metadata": preview.metadata | {"uid": found.uid, "resourceVersion": found.resource_version}
    }

    any_owner.run(build(OFF))
    assert world.find(CONFIG_MAP, "a")["data"] == {"n": "0+"}
    name = f"ConfigMap {world.namespace}/a"
    created, updated = (Event("Normal", f"{each}ConfigMap", f"{each} {name}") for each in ("Created", "Updated"))
    world.assert_events(any_owner.object, created, updated)


def test_the_operation_is_this_passes(owner):
    def converge(operation, live):
        seen.append((operation, live.generation))
        return "Healthy"

    seen = []
    for n, options in [(1, {}), (1, {}), (2, {}), (3, {"read_only": True})]:
        owner.run(ready(Entry(Workload(free("w", n=n), converge_status=converge), **options)))

    assert seen == [("Created", 1), (None, 1), ("Updated", 2), (None, 2)]


def test_a_guard_blocks_later_entries_but_no_deletion(owner):
    def guard(obj):
        obj["data"]["spoilt"] = "1"
        return next(answers)

    answers = iter([("Blocked", "not yet"), "Unblocked"])
    owner.world.create(CONFIG_MAP, "old")
    component = ready(static("a"), static("b", guard=guard), static("c"), Entry(static("old"), delete=True))

    assert (owner.run(component), owner.names(), owner.result.requeue_after) == (("Blocked", "not yet"), ["a"], None)
    assert (owner.run(component)[0], owner.names()) == ("Healthy", ["a", "b", "c"])
    assert not owner.world.find(CONFIG_MAP, "b").get("data")


def test_data_is_waited_for_before_the_guard_is_asked_and_no_cell_outlives_its_pass(owner):
    a, b, c, asked = Data("a"), Data("b"), Data("c"), []
    source = static("source", extract={a: lambda live: live.pop("data")["a"], b: lambda live: live["data"]["b"]})
    optional = static("optional", extract={c: lambda live: live.name})
    reader = static(
        "reader",
        data_guard=[a, b],
        optional_data=[c],
        guard=lambda obj: asked.append(1) or "Unblocked",
        mutations=[putting("seen", lambda: f"{a.require()}|{b.require()}|{c.get('none')}")],
    )
    component = ready(*(Entry(each, read_only=True, ignore_if_absent=True) for each in (source, optional)), reader)
    blocked = ("Blocked", 'waiting for data "a", "b"')
    assert (owner.run(component), asked) == (blocked, [])

    owner.world.create(CONFIG_MAP, "source", data={"a": "", "b": "2"})
    assert owner.run(component)[0] == "Healthy"
    owner.world.assert_has(CONFIG_MAP, "reader", data={"seen": "|2|none"})

    owner.world.delete(CONFIG_MAP, "source")
    assert (owner.run(component), asked) == (blocked, [1])


def test_the_last_producer_wins(owner):
    cell = Data("cell")

    owner.run(ready(*(static(name, extract={cell: lambda live: live.name}) for name in "ab")))

    assert cell.get() == "b"


def test_a_read_only_entry_counts_for_health_and_is_never_written(owner):
    owner.world.create(FREE, "w", theirs=1)
    entry = Entry(saying("Failing", suspend_status=pytest.fail), read_only=True)

    reasons = [owner.run(ready(entry, **options))[0] for options in ({}, {"suspended": True}, {"gate": OFF})]

    assert (reasons, owner.writes()) == (["Failing", "Suspended", "Disabled"], [])


def test_the_three_modes_of_absence(owner):
    def run(**mode):
        return owner.run(ready(Entry(static("theirs"), read_only=True, **mode), static("later")))

    with pytest.raises(NotFoundError, match="ConfigMap default/theirs is only read, and does not exist"):
        run()
    assert owner.condition["reason"] == "Error"
    assert (run(block_on_absence=True), owner.names()) == (("Blocked", "waiting for ConfigMap default/theirs"), [])
    assert owner.result.requeue_after == 30
    assert (run(ignore_if_absent=True)[0], owner.names()) == ("Healthy", ["later"])


def test_an_error_stops_the_pass_is_flushed_and_is_raised(owner):
    owner.world.create(CONFIG_MAP, "old")
    owner.world.fail("patch configmaps b", 403)

    with pytest.raises(ApiError, match="403"):
        owner.run(ready(Entry(static("old"), delete=True), *map(static, "abc")))

    assert (owner.condition["reason"], owner.condition["status"], owner.names()) == ("Error", "False", ["a", "old"])


@pytest.mark.parametrize(
    ("error", "text", "transient"),
    [
        (ValueError("hunter2"), "ValueError; see the controller's log", True),
        (PermanentError("no host"), "no host", False),
        (TransientError("later"), "later", True),
    ],
)
def test_a_callbacks_error_keeps_its_nature_and_only_a_foreseen_ones_text_is_shown(owner, error, text, transient):
    with pytest.raises(Exception, match="the extraction") as caught:
        owner.run(ready(static("a", extract={Data("d"): raising(error)})))

    assert (caught.value.__cause__, is_transient(caught.value)) == (error, transient)
    assert owner.condition["message"] == f'the extraction of "d" from v1/ConfigMap/default/a: {text}'


def test_deleting_and_orphaning_go_in_order_and_none_skips(any_owner):
    def part(name):
        return Static(config(name, any_owner.world.namespace))

    world = any_owner.world
    any_owner.run(ready(*map(part, "abcd")))
    other = {"apiVersion": "v1", "kind": "ConfigMap", "name": "d", "uid": world.find(CONFIG_MAP, "d").uid}
    world.patch(CONFIG_MAP, "c", metadata={"ownerReferences": [owner_reference(any_owner.object), other]})
    any_owner.writes()
    unserved = Static(Kind("no.example/v1", "No").new("x", namespace=world.namespace))
    entries = [Entry(part("c"), orphan=True), Entry(part("b"), gate=OFF), Entry(part("a"), delete=True), None]

    for _ in range(2):
        assert any_owner.run(ready(*entries, Entry(unserved, delete=True)))[0] == "Healthy"

    assert any_owner.writes() == ["patch configmaps c", "delete configmaps b", "delete configmaps a"]
    assert (any_owner.names(), world.find(CONFIG_MAP, "c").owner_references) == (["c", "d"], [other])
    assert [each.reason for each in world.events(any_owner.object)].count("ResourceDeleted") == 2


@pytest.mark.parametrize("option", ["orphan", "unowned"])
def test_what_it_let_go_of_is_taken_back(any_owner, option):
    part, owners = Static(config("a", any_owner.world.namespace, n="1")), []

    for options in ({}, {option: True}, {}):
        any_owner.run(ready(Entry(part, **options)))
        owners.append(len(any_owner.world.find(CONFIG_MAP, "a").owner_references))

    assert owners == [1, 0, 1]


@pytest.mark.parametrize("also_ours", [False, True])
@pytest.mark.parametrize("options", [{}, {"unowned": True}])
def test_what_another_controls_is_neither_applied_over_nor_deleted(owner, options, also_ours):
    references = [owner_reference(owner.world.create(FREE, "rival"))]
    references += [owner_reference(owner.object) | {"controller": False}] * also_ours
    owner.world.create(FREE, "w", metadata={"ownerReferences": references})
    part = saying("Healthy")

    for suspended in (False, True):
        reason, message = owner.run(ready(Entry(part, **options), suspended=suspended))
        assert (reason, message.startswith("Free default/w "), owner.result.requeue_after) == ("Blocked", True, 30)
    owner.run(ready(Entry(part, delete=True, **options)))

    assert owner.writes() == []


def test_a_strangers_object_with_no_owner_goes_only_by_an_explicit_delete(owner):
    owner.world.create(CONFIG_MAP, "a")
    owner.run(ready(*(Entry(static(name), unowned=True) for name in ("ours", "a"))))

    assert owner.run(ready(static("a")))[0] == "Blocked"
    owner.run(ready(Entry(static("a"), gate=OFF)))
    owner.run(ready(static("a"), Entry(static("ours"), unowned=True), gate=OFF))
    assert owner.names() == ["a"]
    owner.run(ready(Entry(static("a"), delete=True)))
    assert owner.names() == []


def test_what_one_owner_made_without_a_reference_is_not_another_owners(owner):
    def reconcile(*entries):
        with ReconcileContext(owner.world.client, owner.world.find(APART, "second")) as context:
            ready(*entries).reconcile(context)
        return context.owner["status"]["conditions"][0]["reason"]

    owner.world.create(APART, "second")
    owner.run(ready(Entry(static("shared"), unowned=True), static("orphan")))
    owner.run(ready(Entry(static("orphan"), orphan=True)))
    owner.writes()

    assert reconcile(Entry(static("shared"), unowned=True)) == "Healthy"
    assert [reconcile(static(name)) for name in ("shared", "orphan")] == ["Blocked", "Blocked"]
    reconcile(*(Entry(static(name), gate=OFF) for name in ("shared", "orphan")))

    assert owner.writes() == []
    assert owner.world.find(CONFIG_MAP, "shared").annotations == {
        "controller-kit/made-for": "Apart.test.example/default/owner"
    }


@pytest.mark.parametrize(("option", "left"), [("delete", []), ("orphan", ["w"])])
def test_a_write_that_the_cache_has_not_seen_fails_no_deletion(owner, option, left):
    owner.run(ready(saying("Healthy")))
    owner.world.informers.deliver()
    owner.world.hold(FREE)
    owner.world.patch(FREE, "w", n=1)

    assert (owner.run(ready(Entry(saying("Healthy"), **{option: True})))[0], owner.names()) == ("Healthy", left)


@pytest.mark.parametrize("suspended", [False, True])
def test_the_log_of_a_component_with_a_secret_has_the_frames_and_not_the_text(owner, caplog, suspended):
    def as_number(live):
        return int(live["data"]["a"])

    secret = owner.world.create(SECRET, "s", data={"a": "hunter22"})
    resources = [
        Static(secret | {"metadata": {"name": name, "namespace": "default"}}, extract={Data(name): as_number})
        for name in "st"
    ]
    owner.world.create(SECRET, "t", data=secret["data"])

    with pytest.raises(Exception, match="the extraction"):
        owner.run(ready(*(Entry(each, unowned=True) for each in resources), suspended=suspended))

    assert ("in as_number" in caplog.text, "ValueError" in caplog.text, "hunter22" in caplog.text) == (
        True,
        True,
        False,
    )


def test_scopes(owner, caplog):
    world, shared = owner.world, Static(GLOBAL_THING.new("shared", spec={}), cluster_scoped=True)
    elsewhere = Static(config("a", "elsewhere"))
    for _ in range(2):
        owner.run(ready(shared, Entry(elsewhere, unowned=True)))
    assert (
        world.find(GLOBAL_THING, "shared").owner_references
        == world.find(CONFIG_MAP, "a", namespace="elsewhere").owner_references
        == []
    )
    assert caplog.text.count("GlobalThing shared is cluster-scoped, so Apart default/owner cannot own it") == 1

    for part, message in [
        (elsewhere, "is not in the namespace of Apart default/owner, so its Entry needs unowned=True"),
        (Static(config("a", None), cluster_scoped=True), "has cluster_scoped=True, but its kind is namespaced"),
        (Static(GLOBAL_THING.new("a", namespace="default")), "its kind is cluster-scoped"),
    ]:
        with pytest.raises(PermanentError, match=message):
            owner.run(ready(part))

    with ReconcileContext(world.client, top := world.create(GLOBAL_THING, "top", spec={})) as context:
        ready(Static(config("b", "any")), Static(GLOBAL_THING.new("b", spec={}), cluster_scoped=True)).reconcile(
            context
        )
    for found in (world.find(CONFIG_MAP, "b", namespace="any"), world.find(GLOBAL_THING, "b")):
        assert found.owner_references == [owner_reference(top)]


def test_nothing_is_made_for_an_owner_that_is_being_deleted(owner):
    owner.run(ready())
    owner.world.patch(APART, "owner", metadata={"finalizers": ["a.example/b"]})
    owner.world.delete(APART, "owner")

    for suspended in (False, True):
        owner.run(ready(saying("Healthy"), suspended=suspended))

    assert owner.names() == []


def test_a_gate_that_is_off_beats_suspension_and_prerequisites(owner):
    owner.run(ready(saying("Healthy"), static("kept")))
    options = {"gate": OFF, "suspended": True, "prerequisites": [pytest.fail]}

    assert owner.run(ready(saying("Healthy"), Entry(static("kept"), orphan=True), **options))[0] == "Disabled"

    assert (owner.condition["status"], owner.names()) == ("True", ["kept"])
    assert owner.world.find(CONFIG_MAP, "kept").owner_references == []


def test_a_gate_that_raises_deletes_nothing(owner):
    gate = VersionGate("latest", [at_least("1")])
    owner.run(ready(static("a")))

    for component, reason in [
        (ready(static("a"), gate=gate), "FeatureGateError"),
        (ready(Entry(static("a"), gate=gate)), "Error"),
    ]:
        with pytest.raises(Exception, match="'latest' is not a version"):
            owner.run(component)
        assert (owner.condition["reason"], owner.names()) == (reason, ["a"])


def test_prerequisites_are_asked_in_order_and_only_until_it_has_started(owner):
    def run(*prerequisites, **options):
        return owner.run(ready(static("a"), prerequisites=prerequisites, **options))

    waiting = ("PrerequisiteNotMet", 'waiting for the condition "Other"')
    assert (run(lambda context: True, depends_on("Other"), pytest.fail), owner.names()) == (waiting, [])
    with pytest.raises(Exception, match="prerequisite 1 of the component 'c': down"):
        run(raising(TransientError("down")))
    assert owner.condition["reason"] == "PrerequisiteNotMet"

    owner.world.patch(APART, "owner", status={"conditions": [owner.condition, {"type": "Other", "status": "True"}]})
    assert [run(depends_on("Other"))[0], run(pytest.fail)[0]] == ["Healthy", "Healthy"]
    assert [run(gate=OFF)[0], run(lambda context: False)[0]] == ["Disabled", "PrerequisiteNotMet"]


def test_a_failed_deletion_while_it_is_off_does_not_pass_for_a_start(owner):
    owner.world.create(CONFIG_MAP, "old")
    owner.world.fail("delete")
    with pytest.raises(ApiError):
        owner.run(ready(Entry(static("old"), delete=True), gate=OFF))

    assert owner.condition["status"] == "False"
    assert owner.run(ready(prerequisites=[lambda context: False]))[0] == "PrerequisiteNotMet"


def stoppable(name="w", **options):
    """It is as suspended as its field `state` says."""
    options = {"suspend_mutation": lambda obj: obj.update(stopped=obj.get("mutated", True))} | options
    return saying(
        "Healthy", name, suspend_status=lambda live: (live.get("state", "PendingSuspension"), name), **options
    )


def test_suspend_from_birth_and_resume_with_a_reused_resource(owner):
    world, last = owner.world, Mutation("m", lambda obj: obj.update(mutated="first"))
    parts = [static("plain"), stoppable("a", guard=lambda obj: "Blocked", mutations=[last]), stoppable("b")]

    assert (owner.run(ready(*parts, suspended=True)), owner.names()) == (("PendingSuspension", "a; b"), ["a", "b"])
    assert (owner.condition["status"], world.find(FREE, "a")["stopped"]) == ("True", "first")
    world.patch(FREE, "a", state="Suspended")
    world.patch(FREE, "b", state="Suspending")
    assert owner.run(owner.build) == ("Suspending", "b")
    world.patch(FREE, "b", state="Suspended")
    assert owner.run(owner.build)[0] == "Suspended"

    assert owner.run(ready(parts[2]))[0] == "Healthy"
    assert "stopped" not in world.find(FREE, "b")


def test_delete_on_suspend_waits_for_suspended_and_then_makes_no_churn(owner):
    world, part = owner.world, stoppable(delete_on_suspend=lambda obj: True)
    owner.run(ready(part))
    world.patch(FREE, "w", metadata={"finalizers": ["a.example/b"]})
    assert (owner.run(ready(part, suspended=True))[0], world.find(FREE, "w").deleting) == ("PendingSuspension", False)
    owner.writes()

    reasons = []
    for edit in ({"state": "Suspended"}, {"state": "Suspending"}, {"metadata": {"finalizers": None}}):
        world.patch(FREE, "w", **edit)
        reasons.append(owner.run(owner.build)[0])

    assert (reasons, owner.writes(), owner.names()) == (["Suspended"] * 3, ["delete frees w"], [])


def test_while_suspended_other_managed_entries_feed_their_cells_and_are_not_written(owner):
    def build(text, **options):
        source = Static(config("source", a=text), extract={cell: lambda live: live["data"]["a"]})
        return ready(source, stoppable(mutations=[Mutation("m", lambda obj: obj.update(a=cell.require()))]), **options)

    cell = Data("cell")
    owner.run(build("old"))
    owner.writes()

    owner.run(build("new", suspended=True))

    assert (owner.writes(), owner.world.find(FREE, "w")["a"]) == (["patch frees w"], "old")


@pytest.mark.parametrize(
    ("second", "transient"), [(PermanentError("two"), False), (TransientError("two"), True), (KeyError(), True)]
)
def test_resources_that_fail_to_suspend_keep_no_other_running(owner, second, transient):
    failing = [
        stoppable(name, suspend_mutation=raising(it)) for name, it in {"a": PermanentError("one"), "b": second}.items()
    ]

    with pytest.raises(Exception, match=r"default/a: one; the suspension of .*default/b") as caught:
        owner.run(ready(*failing, stoppable("c"), suspended=True))

    assert (is_transient(caught.value), owner.condition["reason"], owner.names()) == (transient, "Error", ["c"])


def test_a_job_that_lacks_its_data_is_suspended_as_it_is_and_not_created(real_world):
    def build(**options):
        pod = {"restartPolicy": "Never", "containers": [{"name": "a", "image": "a:1"}]}
        obj = kind.new("a", namespace=real_world.namespace, spec={"template": {"spec": pod}})
        named = Mutation("m", lambda obj: obj["spec"]["template"]["spec"].update(hostname=cell.get("none")))
        source = Static(config("source", real_world.namespace), extract={cell: lambda live: live.name})
        return ready(Entry(source, read_only=True), Job(obj, data_guard=[cell], mutations=[named]), **options)

    owner, cell, kind, found = Owner(real_world), Data("cell"), Kind("batch/v1", "Job"), []
    real_world.create(CONFIG_MAP, "source")

    for suspended in (True, False, True, True, False):
        owner.run(build(suspended=suspended))
        found.append((job := real_world.find(kind, "a")) and (job["spec"]["suspend"], job.generation))

    assert found == [None, (False, 1), (True, 2), (True, 2), (False, 3)]


def test_a_spec_that_cannot_be_applied_does_not_keep_it_running(owner):
    def failing(**options):
        return ready(stoppable(mutations=[Mutation("m", raising(PermanentError("bad")))], **options), suspended=True)

    owner.run(ready(stoppable(mutations=[Mutation("m", lambda obj: obj.update(mutated="earlier"))])))
    owner.writes()

    for component in (failing(suspend_mutation=lambda obj: obj.update(n=obj.get("n", 0) + 1)), failing(), failing()):
        with pytest.raises(Exception, match="bad"):
            owner.run(component)

    assert owner.writes() == ["patch frees w"]
    owner.world.assert_has(FREE, "w", mutated="earlier", stopped="earlier", n=None)


def test_an_object_that_is_being_deleted_is_not_ready(owner):
    owner.run(ready(static("a")))
    owner.world.patch(CONFIG_MAP, "a", metadata={"finalizers": ["a.example/b"]})
    owner.world.delete(CONFIG_MAP, "a")

    assert owner.run(owner.build) == ("Creating", "ConfigMap default/a is being deleted, and will be made again")


def test_an_entrys_gate_that_raises_keeps_no_other_running(owner):
    broken = Entry(static("a"), gate=VersionGate("latest", [at_least("1")]))

    with pytest.raises(Exception, match="is not a version"):
        owner.run(ready(broken, stoppable(), suspended=True))

    assert owner.world.find(FREE, "w")["stopped"]


def test_a_users_own_resource(owner):
    class Backup(Part):
        suspendable = True

        def converge_status(self, operation):
            return Report(TaskStatus.RUNNING, self.live.name)

        def suspend_mutation(self, obj):
            obj["paused"] = True

        def suspend_status(self):
            return Report(SuspensionStatus.SUSPENDING, str(self.live["paused"]))

    found = [owner.run(ready(Backup(free("b")), suspended=each)) for each in (False, True)]

    assert found == [("TaskRunning", "b"), ("Suspending", "True")]


def test_one_counter_moves_for_each_attempt_to_apply(owner):
    owner.metrics = ApplyMetrics(registry := CollectorRegistry())
    owner.world.create(CONFIG_MAP, "read")
    others = [Entry(static("read"), read_only=True), Entry(static("x"), delete=True), Entry(static("y"), orphan=True)]
    for suspended in (False, False, True):
        owner.run(ready(*others, stoppable(metrics_identifier="main"), suspended=suspended))
    with pytest.raises(Exception, match="the mutation 'm'"):
        owner.run(ready(static("a", mutations=[Mutation("m", raising(KeyError()))])))

    found = [(each.name, each.labels, each.value) for family in registry.collect() for each in family.samples]

    labels = {"controller": "owner", "owner_kind": "Apart", "component": "c"}
    main = labels | {"resource": "main", "kind": "Free"}
    assert found == [
        *(("ocf_resource_apply_total", main | {"operation": each}, 1) for each in ("created", "none", "updated")),
        ("ocf_resource_apply_errors_total", labels | {"resource": "configmap", "kind": "ConfigMap"}, 1),
    ]


def test_a_prerequisite_delays_the_suspension_only_of_a_component_that_has_not_started(owner):
    def run(is_met, **options):
        return owner.run(ready(stoppable(), prerequisites=[lambda context: is_met], **options))[0]

    assert (run(False, suspended=True), owner.names()) == ("PrerequisiteNotMet", [])
    assert [run(True), run(False, suspended=True), run(False)] == ["Healthy", "PendingSuspension", "Healthy"]
