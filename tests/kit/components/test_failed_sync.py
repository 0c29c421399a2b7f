"""What the owner's status says after a sync has failed, and how that sync is retried."""

import asyncio
import itertools
from contextlib import suppress

import pytest

from events.event import causes
from kit import ControllerHandler, ControllerKit, PermanentError, TransientError
from kit.components import (
    BooleanGate,
    Component,
    Data,
    Mutation,
    Part,
    ReconcileContext,
    Static,
    aggregate,
    depends_on,
)
from kit.objects import set_condition, timestamp
from kit.runtime import ApiError, ConflictError, is_transient
from kit.runtime.errors import is_terminal
from kit.testing import FakeWorld
from tests.support.components import config, saying, static
from tests.support.kinds import CONFIG_MAP, REPORTED
from tests.support.pipelines import APART, FREE, free_crds

HEALTHY = ("True", "Healthy", "all resources are ready")


class Several(ControllerHandler):
    """The documented way to have several components. `failing` names the steps that go wrong."""

    def __init__(self, world, kind, agent_name="several", names="ab", summary="Ready"):
        self.world, self.kind, self.agent_name, self.names, self.summary = world, kind, agent_name, names, summary
        self.failing, self.off, self.error, self.syncs = "", "", lambda: PermanentError("no"), 0
        if world.find(kind, "owner") is None:
            world.create(kind, "owner", spec={})
        world.add(self._kit)

    def _kit(self, informers):
        self.client = informers.client
        return ControllerKit(self, self.client, informers.informer(self.kind), [CONFIG_MAP])

    def sync(self, obj):
        self.syncs += 1
        self.run(obj)

    def run(self, obj):
        components = self.build(obj)
        with ReconcileContext(self.client, obj) as context:
            self.step("start")
            for each in components:
                each.reconcile(context)
            self.step("end")
            aggregate(self.summary, obj, components)

    def build(self, obj):
        def component(name):
            part = Static(config(name, obj.namespace, **{"not a key" if name == self.failing else "key": "v"}))
            return Component(name, name.upper(), [part], gate=BooleanGate(name != self.off))

        return [*map(component, self.names)]

    def step(self, name):
        if name == self.failing:
            raise self.error()

    def fail(self, step):
        """A new process meets a new generation."""
        self.failing = step
        self.world.patch(self.kind, "owner", spec={"text": step})
        self.world.restart()
        self.world.settle()

    def conditions(self):
        return {each["type"]: each for each in self.world.find(self.kind, "owner")["status"]["conditions"]}

    def shown(self, type="Ready"):
        return tuple(self.conditions()[type][name] for name in ("status", "reason", "message"))


@pytest.fixture(params=["fake", pytest.param("real", marks=pytest.mark.cluster)])
def either(request, cluster):
    return FakeWorld(cluster) if request.param == "fake" else request.getfixturevalue("real_world")


@pytest.fixture(params=[REPORTED, APART], ids=["list by type", "atomic list"])
def kind(request):
    return request.param


@pytest.fixture
def several(cluster, kind):
    return Several(FakeWorld(cluster), kind)


@pytest.mark.parametrize("off", ["", "b"], ids=["it names the first", "it names the last"])
def test_an_error_before_the_aggregate_makes_it_false_in_a_new_process(either, kind, off):
    several = Several(either, kind, summary="Available")
    several.off = off
    either.settle()
    good = several.shown("Available")
    assert good[0] == "True"

    for step in ("a", "start", "end", *"b" * (not off)):
        several.fail(step)
        cause = "the sync failed: no" if len(step) > 1 else f"{step}: {several.shown(step.upper())[2]}"
        assert several.shown("Available") == ("False", "Error", cause)
        assert several.conditions()["Available"]["observedGeneration"] == either.find(kind, "owner").generation

        several.fail("")
        assert several.shown("Available") == good


def test_it_follows_one_error_after_another_and_leaves_the_components_that_were_not_reached(several):
    several.world.settle()
    untouched = several.conditions()["B"]

    for step, start in [("start", "the sync failed"), ("a", "a: "), ("start", "the sync failed")]:
        several.fail(step)
        assert (several.shown()[2].startswith(start), several.conditions()["B"]) == (True, untouched)


def test_an_aggregate_that_was_left_true_beside_an_error_is_corrected(several):
    several.world.settle()
    stale = several.conditions()["Ready"]
    several.fail("a")
    status = {"conditions": [*(several.conditions() | {"Ready": stale}).values()]}
    owner = several.world.find(several.kind, "owner")
    several.world.user.patch(owner, {"status": status}, subresource="status", field_manager="several")

    several.fail("a")

    assert several.shown()[:2] == ("False", "Error")


@pytest.mark.parametrize("step", ["start", "c", "end"])
def test_the_conditions_of_another_controller_with_components_are_not_touched(either, kind, step):
    ours, theirs = Several(either, kind, names="cd", summary="Backed"), Several(either, kind, "theirs")
    either.settle()
    before = {type: theirs.conditions()[type] for type in ("A", "B", "Ready")}
    theirs.run = lambda obj: None

    for _ in range(2):
        ours.fail(step)

    assert {type: theirs.conditions()[type] for type in before} == before
    assert ours.shown("Backed")[:2] == ("False", "Error")


def test_nor_is_a_condition_that_only_looks_like_ours_or_that_the_handler_sets_by_hand(either):
    several = Several(either, REPORTED)
    either.settle()
    for manager, type, reason in [("theirs", "Theirs", "Healthy"), ("several", "ByHand", "Fine")]:
        owner = either.find(REPORTED, "owner")
        set_condition(owner["status"], type, True, reason, "a: all resources are ready", generation=1, now=1)
        either.user.patch(owner, {"status": owner["status"]}, subresource="status", field_manager=manager)

    several.fail("a")

    assert [several.shown(type)[0] for type in ("Theirs", "ByHand", "Ready")] == ["True", "True", "False"]


@pytest.mark.parametrize("trouble", ["renamed", "no get"])
def test_the_aggregate_is_found_without_our_name_in_managed_fields(several, trouble):
    several.world.settle()
    if trouble == "renamed":
        several.agent_name = "renamed"
    else:
        several.world.fail(f"get {several.kind.name.lower()}s", 403, times=100)

    several.fail("a")

    assert several.shown()[:2] == ("False", "Error")


@pytest.mark.parametrize("single", [False, True])
def test_an_error_while_the_components_are_built_in_the_block_makes_ready_false(either, kind, single):
    def run(obj):
        with ReconcileContext(several.client, obj) as context:
            several.step("start")
            (component := Component("a", "Ready" if single else "A", [])).reconcile(context)
            single or aggregate("Ready", obj, [component])

    several = Several(either, kind)
    several.run, several.error = run, lambda: KeyError("hunter2")
    either.settle()

    with pytest.raises(KeyError):
        several.fail("start")
    assert several.shown() == ("False", "Error", "the sync failed: KeyError; see the controller's log")
    several.fail("")
    assert several.shown()[:2] == HEALTHY[:2]


def test_an_error_in_the_handler_does_not_let_a_component_skip_its_prerequisites(several):
    def run(obj):
        with ReconcileContext(several.client, obj) as context:
            several.step("start")
            gate = BooleanGate(not several.off)
            Component("a", "Ready", [], gate=gate, prerequisites=[depends_on("Never")]).reconcile(context)

    several.run, several.off = run, "a"
    several.world.settle()

    several.fail("start")
    assert several.shown() == ("False", "Unknown", "the sync failed: no")
    several.off = ""
    several.fail("")
    assert several.shown()[1] == "PrerequisiteNotMet"


@pytest.mark.parametrize("style", ["caught", "aggregated early"])
def test_other_ways_to_miss_a_components_error(several, style):
    def run(obj):
        components = several.build(obj)
        with ReconcileContext(several.client, obj) as context, suppress(*[ApiError] * (style == "caught")):
            for each in components:
                each.reconcile(context)
                if style != "caught":
                    aggregate("Ready", obj, components)
            aggregate("Ready", obj, components)

    several.run = run
    several.world.settle()

    several.failing = "b"
    with suppress(ApiError):
        several.world.sync(several.kind, "owner")

    assert several.shown() == ("False", "Error", f"b: {several.shown('B')[2]}")


@pytest.mark.parametrize("style", ["one block", "flushed", "two blocks", "caught first"])
def test_an_aggregate_that_the_sync_reaches_keeps_its_value(several, style):
    def run(obj):
        a, b = several.build(obj)
        if style == "caught first":
            with ReconcileContext(several.client, obj) as context, suppress(ApiError):
                b.reconcile(context)
        with ReconcileContext(several.client, obj) as context:
            a.reconcile(context)
            aggregate("Ready", obj, [a])
            if style == "flushed":
                context.flush()
            if style in ("one block", "flushed"):
                b.reconcile(context)
        if style == "two blocks":
            with ReconcileContext(several.client, obj) as context:
                b.reconcile(context)

    several.run = run
    several.world.settle()
    since = several.conditions()["Ready"]["lastTransitionTime"]
    several.world.advance(5)

    several.fail("b")

    assert (several.shown()[0], several.conditions()["Ready"]["lastTransitionTime"]) == ("True", since)
    assert several.shown("B")[1] == "Error"


def test_an_error_whose_text_always_differs_keeps_its_backoff_and_recovery_moves_the_time(several):
    world, numbers = several.world, itertools.count()
    world.settle()
    world.advance(100)
    several.error, several.syncs = lambda: TransientError(f"attempt {next(numbers)}"), 0

    several.fail("end")
    assert (several.syncs, several.shown()[2]) == (2, "the sync failed: attempt 0")

    world.advance(100)
    several.fail("")
    assert several.conditions()["Ready"]["lastTransitionTime"] == timestamp(world.clock.time())


def test_a_conflict_in_the_handlers_own_write_is_no_failure(several):
    several.world.settle()
    several.error = lambda: ConflictError(409, "Conflict")

    several.fail("end")

    assert several.shown()[0] == "True"


def test_a_status_field_that_is_refused_does_not_hold_back_the_conditions(either):
    several = Several(either, REPORTED)
    either.settle()
    context = ReconcileContext(either.client, either.find(REPORTED, "owner"))
    Component("a", "Ready", [static("a", guard=lambda obj: "Blocked")]).reconcile(context)
    context.owner["status"]["phase"] = 1

    with pytest.raises(ApiError, match="phase"):
        context.flush()

    assert several.shown()[:2] == ("False", "Blocked")


def test_the_status_is_still_written_once_the_crd_has_gained_the_subresource(cluster):
    several = Several(world := FakeWorld(cluster), FREE)
    world.settle()
    crd = free_crds()[0]
    crd["spec"]["versions"][0]["subresources"] = {"status": {}}
    world.install(crd)
    several.failing = "a"

    with pytest.raises(ApiError):
        world.sync(FREE, "owner")

    assert several.shown()[:2] == ("False", "Error")


def is_retried_slowly(error):
    refused = any(isinstance(each, ApiError) and each.permanent for each in causes(error))
    return refused and not is_transient(error) and not is_terminal(error)


def raising(error):
    def function(*_):
        raise error

    return function


@pytest.mark.parametrize("suspended", [False, True])
def test_a_refused_child_reaches_the_worker_as_a_refusal(owner, suspended):
    declared = saying("Healthy", "b", suspend_mutation=raising(PermanentError("no")))
    owner.world.fail("patch frees a", 422)

    with pytest.raises(Exception, match="422") as caught:
        owner.run(Component("c", "Ready", [saying("Healthy", "a"), declared], suspended=suspended))

    assert is_retried_slowly(caught.value)


def test_a_refused_status_is_retried_even_beside_a_permanent_error(owner):
    owner.world.fail("patch aparts/status", 422, times=2)

    with pytest.raises(ApiError) as alone:
        owner.run(Component("c", "Ready", []))
    with pytest.raises(TransientError, match="own"):
        owner.run(Component("c", "Ready", [static("a", guard=raising(PermanentError("own")))]))

    assert is_retried_slowly(alone.value)


@pytest.mark.parametrize("escape", [SystemExit("hunter2"), asyncio.CancelledError()], ids=lambda it: type(it).__name__)
@pytest.mark.parametrize("place", ["gate", "prerequisite", "mutation", "extraction", "subclass", "suspension"])
def test_an_exit_or_a_cancellation_in_a_callback_is_an_error_like_any_other(owner, escape, place):
    function = raising(escape)
    resources, options, reason = {
        "gate": ([], {"gate": type("Gate", (), {"enabled": function})()}, "FeatureGateError"),
        "prerequisite": ([], {"prerequisites": [function]}, "PrerequisiteNotMet"),
        "mutation": ([static("a", mutations=[Mutation("m", function)])], {}, "Error"),
        "extraction": ([static("a", extract={Data("d"): function})], {}, "Error"),
        "subclass": ([type("Own", (Part,), {"converge_status": function})(config("a"))], {}, "Error"),
        "suspension": (
            [type("Own", (Part,), {"suspendable": True, "suspend_status": function})(config("a")), saying("Healthy")],
            {"suspended": True},
            "Error",
        ),
    }[place]

    with pytest.raises(Exception, match=type(escape).__name__) as caught:
        owner.run(Component("c", "Ready", resources, **options))

    assert (owner.condition["reason"], is_transient(caught.value)) == (reason, True)
    assert owner.condition["message"].endswith(f"{type(escape).__name__}; see the controller's log")
    assert bool(owner.world.find(FREE, "w")) == (place == "suspension")


def test_an_exit_in_the_block_is_shown_and_an_interrupt_writes_nothing(several):
    several.world.settle()
    several.error = KeyboardInterrupt
    with pytest.raises(KeyboardInterrupt):
        several.fail("end")
    assert several.shown()[0] == "True"

    several.error = SystemExit
    with pytest.raises(Exception, match="SystemExit"):
        several.fail("end")
    assert several.shown() == ("False", "Error", "the sync failed: SystemExit; see the controller's log")
