"""From statuses to a condition: priorities, the fold, the grace period, the aggregate and the flush."""

import itertools

import pytest

from kit import PermanentError, TransientError
from kit.components import (
    Component,
    Entry,
    Integration,
    Reason,
    ReconcileContext,
    Task,
    Workload,
    aggregate,
)
from kit.objects import find_condition, set_condition, timestamp
from kit.runtime import ApiError
from tests.support.components import saying, static
from tests.support.pipelines import APART, FREE

PRIORITIES = {
    "Error": 20,
    "FeatureGateError": 20,
    "Down": 19,
    "Degraded": 18,
    "PendingSuspension": 17,
    "Suspending": 16,
    "Suspended": 15,
    "Disabled": 14,
    "Failing": 13,
    "OperationFailing": 12,
    "TaskFailing": 11,
    "Blocked": 10,
    "PrerequisiteNotMet": 10,
    "Scaling": 9,
    "TaskRunning": 8,
    "Updating": 7,
    "Creating": 6,
    "OperationPending": 5,
    "TaskPending": 4,
    "Healthy": 3,
    "Operational": 2,
    "Completed": 1,
    "Unknown": 0,
}
TRUE = {"PendingSuspension", "Suspending", "Suspended", "Disabled", "Healthy", "Operational", "Completed"}
CLASSES = dict.fromkeys(["Healthy", "Creating", "Updating", "Scaling", "Failing"], Workload)
CLASSES |= dict.fromkeys(["Completed", "TaskPending", "TaskRunning", "TaskFailing"], Task)
CLASSES |= dict.fromkeys(["Operational", "OperationPending", "OperationFailing"], Integration)
TIERS = [
    {"Creating", "OperationPending", "TaskPending", "Blocked"},
    {"Updating"},
    {"Scaling", "TaskRunning"},
    {"Failing", "OperationFailing", "TaskFailing"},
]


def part(status, name="w", **options):
    if status == "Blocked":
        return static(name, guard=lambda obj: ("Blocked", name))
    return saying(status, name, of=CLASSES[status], **options)


def ready(*resources, **options):
    return Component("c", "Ready", resources, **options)


def test_the_table_of_reasons():
    assert {each.value: each.priority for each in Reason} == PRIORITIES
    assert {each.value for each in Reason if each.holds} == TRUE


@pytest.mark.parametrize("first", CLASSES)
def test_each_pair_of_statuses_in_the_fold(owner, first):
    for second in [*CLASSES, "Blocked"]:
        owner.run(ready())
        unready = {name: each for name, each in {"a": first, "b": second}.items() if each not in TRUE}
        reason = max(unready.values(), key=PRIORITIES.get, default="Healthy")
        tier = next((each for each in TIERS if reason in each), ())
        message = "; ".join(name for name, each in unready.items() if each in tier) or "all resources are ready"

        assert owner.run(ready(part(first, "a"), part(second, "b"))) == (reason, message)
        assert (owner.condition["status"], owner.condition["observedGeneration"]) == (str(not unready), 1)


@pytest.mark.parametrize(
    ("statuses", "reasons"),
    [
        ("Creating Scaling Updating Healthy Scaling", "Creating Creating Creating Healthy Scaling"),
        ("Scaling Failing Updating Blocked Creating", "Scaling Failing Updating Blocked Creating"),
        ("Updating TaskRunning Creating", "Updating TaskRunning Creating"),
    ],
)
def test_a_stretch_of_progress_keeps_its_first_reason_but_not_its_message(owner, statuses, reasons):
    found = [owner.run(ready(part(each, each.lower()))) for each in statuses.split()]

    assert [reason for reason, _ in found] == reasons.split()
    assert found[1][1] == statuses.split()[1].lower()


def test_an_auxiliary_resource_counts_only_when_it_is_blocked(owner):
    assert owner.run(ready(Entry(part("Failing"), auxiliary=True)))[0] == "Healthy"
    assert owner.run(ready(Entry(part("Blocked", "a"), auxiliary=True), static("later"))) == ("Blocked", "a")
    assert owner.names() == ["w"]


def graced(owner, *resources, **options):
    owner.build = lambda: ready(*resources, grace_period=60, **options)
    owner.world.kits[0].enqueue("default/owner")
    owner.world.settle()


def after(owner, seconds):
    owner.world.advance(seconds)
    return owner.condition["reason"]


@pytest.mark.parametrize("restart", [False, True])
def test_the_grace_period_ends_with_no_watch_event_and_survives_a_restart(owner, restart):
    graced(owner, part("Creating", grace="Down"))
    began = owner.condition["lastTransitionTime"]
    assert after(owner, 40) == "Creating"
    if restart:
        owner.world.restart()

    assert [after(owner, 20), after(owner, 0.01)] == ["Creating", "Down"]
    assert (owner.condition["message"], owner.condition["lastTransitionTime"]) == ("w is Down", began)
    assert owner.result.requeue_after is None


def test_degraded_and_down_follow_the_resources_and_recovery_starts_a_new_period(owner):
    graced(owner, part("Failing", grace="Degraded"))
    assert after(owner, 61) == "Degraded"

    for status, grace, reason in [("Failing", "Down", "Down"), ("Scaling", "Degraded", "Degraded")]:
        graced(owner, part(status, grace=grace))
        assert after(owner, 0) == reason
    graced(owner, part("Healthy", grace="Down"))
    assert (after(owner, 100), owner.result.requeue_after) == ("Healthy", None)
    graced(owner, part("Scaling", grace="Down"))
    assert [after(owner, 59), after(owner, 2)] == ["Scaling", "Down"]


@pytest.mark.parametrize(
    ("resources", "expected"),
    [
        (
            [part("Creating", "a", grace="Degraded"), part("Healthy", "b", grace="Down")],
            "Down: a is Degraded; b is Down",
        ),
        (
            [part("Failing", "a", grace="Degraded"), Entry(part("Failing", grace="Down"), auxiliary=True)],
            "Degraded: a is Degraded",
        ),
        (
            [part("Failing", "a", grace="Degraded"), part("Blocked"), part("Healthy", "c", grace="Down")],
            "Degraded: a is Degraded",
        ),
        ([part("TaskRunning", "a"), static("s")], "Down: a"),
        ([part("Creating", "a", grace="Down"), part("Blocked", "b")], "Blocked: a; b"),
    ],
    ids=["worst", "auxiliary", "unobserved", "none graceful", "blocked"],
)
def test_what_counts_after_the_grace_period(owner, resources, expected):
    graced(owner, *resources)

    assert f"{after(owner, 61)}: {owner.condition['message']}" == expected


@pytest.mark.parametrize("silenced", [False, True])
def test_a_grace_status_that_is_healthy_keeps_the_reason_and_is_logged(owner, caplog, silenced):
    graced(owner, Entry(part("Updating"), suppress_grace_warning=silenced))

    assert after(owner, 61) == "Updating"
    assert ("default/w is still Updating after the grace period" in caplog.text) != silenced


def test_no_grace_period_has_no_end(owner):
    owner.run(ready(part("Creating", grace="Down")))
    owner.world.clock.advance(10**6)

    assert (owner.run(owner.build)[0], owner.result.requeue_after) == ("Creating", None)


class Broken:
    def enabled(self):
        raise PermanentError("no")


@pytest.mark.parametrize(
    ("reason", "before", "options"),
    [
        ("Blocked", [part("Blocked", "b")], {}),
        ("PrerequisiteNotMet", [], {"prerequisites": [lambda context: False]}),
        ("FeatureGateError", [], {"gate": Broken()}),
        ("Suspended", [], {"suspended": True}),
    ],
)
def test_waiting_does_not_use_up_the_grace_period(owner, reason, before, options):
    graced(owner, *before, **options)
    assert after(owner, 600) == reason

    graced(owner, part("Scaling", grace="Down"))

    assert owner.condition["status"] == "False"
    assert [after(owner, 59), after(owner, 2)] == ["Scaling", "Down"]


@pytest.mark.parametrize("found", [{"reason": "Foreign"}, {"reason": "Creating", "lastTransitionTime": "soon"}])
def test_nor_does_a_condition_that_is_not_its_own(owner, found):
    stored = {"type": "Ready", "status": "False", "lastTransitionTime": "2001-01-01T00:00:00Z"} | found
    owner.world.patch(APART, "owner", status={"conditions": [stored]})

    graced(owner, part("Creating", grace="Down"))

    assert [after(owner, 59), after(owner, 2)] == ["Creating", "Down"]


def holding(**reasons):
    obj = APART.new("o", namespace="default", metadata={"generation": 3}, status={})
    for moment, (type, reason) in enumerate(reasons.items(), 1):
        set_condition(obj["status"], type, reason in TRUE, reason, f"of {type}", generation=3, now=moment)
    return obj


def test_each_pair_of_reasons_in_the_aggregate():
    components, priorities = [Component(name.lower(), name, []) for name in "AB"], PRIORITIES | {"Foreign": 0}

    for a, b in itertools.product(priorities, repeat=2):
        second = (b not in TRUE, priorities[b]) > (a not in TRUE, priorities[a])
        obj = holding(A=a, B=b)

        assert (
            aggregate("All", obj, components)
            == find_condition(obj["status"], "All")
            == {
                "type": "All",
                "status": str({a, b} <= TRUE),
                "reason": b if second else a,
                "message": "b: of B" if second else "a: of A",
                "observedGeneration": 3,
                "lastTransitionTime": timestamp(2),
            }
        )


@pytest.mark.parametrize("components", [[], [Component("a", "A", []), Component("new", "New", [])]])
def test_the_aggregate_of_none_or_of_one_that_has_not_run_is_unknown(components):
    found = aggregate("All", holding(A="Healthy"), components)

    assert (found["status"], found["reason"]) == ("False", "Unknown")


def conditions(world):
    return {each["type"]: each["reason"] for each in world.find(APART, "owner")["status"]["conditions"]}


def test_several_components_make_one_write_and_one_result(any_owner):
    world = any_owner.world
    components = [
        Component(name, name.upper(), [part("Creating", name, namespace=world.namespace)], grace_period=period)
        for name, period in {"a": 60, "b": 30, "c": 0}.items()
    ]

    for expected in ([*(f"patch frees {name}" for name in "abc"), "patch aparts/status owner"], []):
        with ReconcileContext(world.client, world.find(APART, "owner")) as context:
            for each in components:
                each.reconcile(context)
            aggregate("Ready", context.owner, components)
        world.assert_writes(*expected)
        assert (context.result.changed, round(context.result.requeue_after)) == (bool(expected), 30)

    assert (conditions(world), context.flush()) == (dict.fromkeys(["A", "B", "C", "Ready"], "Creating"), False)


def test_after_a_conflict_all_that_was_staged_is_written_and_others_survive(any_owner):
    world, components = any_owner.world, [Component("a", "A", [])]
    with ReconcileContext(world.client, world.find(APART, "owner")) as context:
        components[0].reconcile(context)
        aggregate("Ready", context.owner, components)
        context.owner["status"] |= {"old": 1, "left": 1}
        context.owner["status"]["conditions"] += [{"type": type, "reason": "Before"} for type in ("Theirs", "Dropped")]

    with ReconcileContext(world.client, world.find(APART, "owner")) as context:
        theirs = [{"type": type, "reason": "Meanwhile"} for type in ("A", "Ready", "Theirs", "Dropped", "New")]
        world.patch(APART, "owner", status={"conditions": theirs, "left": 2})
        components[0].reconcile(context)
        aggregate("Ready", context.owner, components)
        status = context.owner["status"]
        status["new"], status["conditions"] = status.pop("old"), status["conditions"][:-1]

    assert conditions(world) == {"A": "Healthy", "Ready": "Healthy", "Theirs": "Meanwhile", "New": "Meanwhile"}
    world.assert_has(APART, "owner", status={"old": None, "new": 1, "left": 2})


@pytest.mark.parametrize("replaced", [False, True])
def test_the_status_of_an_owner_that_is_gone_reaches_no_successor(any_owner, replaced):
    world = any_owner.world
    context = ReconcileContext(world.client, any_owner.object)
    ready().reconcile(context)
    world.delete(APART, "owner")
    successor = world.create(APART, "owner") if replaced else None

    assert (context.flush(), world.find(APART, "owner")) == (False, successor)


def test_an_owner_with_no_status_subresource_comes_to_rest(any_owner):
    world = any_owner.world
    world.create(FREE, "plain")

    for _ in range(2):
        with ReconcileContext(world.client, world.find(FREE, "plain")) as context:
            ready().reconcile(context)
        assert not context.flush()

    world.assert_writes("patch frees plain")
    world.assert_has(FREE, "plain", metadata={"generation": 2}, status={"conditions": [{"observedGeneration": 2}]})


@pytest.mark.parametrize(
    ("error", "raised"), [(KeyError("own"), KeyError), (PermanentError("own"), TransientError), (None, ApiError)]
)
def test_a_flush_that_fails_hides_no_error_and_is_tried_again(owner, error, raised):
    def sync():
        with ReconcileContext(owner.world.client, owner.object) as context:
            ready().reconcile(context)
            if error:
                raise error

    owner.world.fail("patch aparts/status")

    with pytest.raises(raised, match="own" if error else "500"):
        sync()
