import base64
import functools
import gc
import itertools
import re
from contextlib import suppress

import pytest

from kit import ControllerHandler, ControllerKit, PermanentError, Result
from kit.kinds import DEPLOYMENT, PERSISTENT_VOLUME_CLAIM, SECRET, STATEFUL_SET
from kit.objects import set_condition, timestamp
from kit.runtime import ApiError
from kit.testing import SETTLE, Simulation, SimulationError
from kit.testing.simulation.plans import FAULTS
from tests.support import classic_bugs as bugs
from tests.support.exploring import APP, DISK, TEXT, builder, crd_with, report_of, workload
from tests.support.kinds import CONFIG_MAP, THING, all_crds

# Each with what its story must tell.
CLASSICS = {
    bugs.DoubleCreateAfterALostReply: "the reply to create configmaps is lost",
    bugs.FinalizerRemovedBeforeCleanUp: "takes the last finalizer off Thing a.*\n.*crashes",
    bugs.FinalizerAddedAfterTheOutsideCreate: r"crashes after put\(\)\n.*user: deletes Thing a",
    bugs.StatusWrittenBeforeTheWork: r"status.note = .*\n.*crashes",
    bugs.ActingOnAnEdge: "the cache of Thing catches up by a new list",
    bugs.AdoptionByName: "delete Thing default/a and make it again",
    bugs.ATimestampThatLoops: "status.note = .*\n.*and so on.*\n\nIt does not come to rest",
    bugs.DeleteWithoutAPrecondition: "user: creates ConfigMap a\n.*things: deletes ConfigMap a",
    bugs.TwoControllersFightOverAField: 'team = "red"\n.*team = "blue"\n.*and so on',
    bugs.ASwallowedError: "patch configmaps a is refused with 500",
    bugs.StateKeptInMemory: "A restart writes",
}
SHARED_COUNT = itertools.count()
classics = pytest.mark.parametrize("classic", CLASSICS, ids=lambda each: each.__name__)


def of_classic(classic, mended):
    options = {"outside": classic.outside, "without_faults": classic.without}
    return Simulation(classic.builders(mended), classic.scenario, crds=all_crds(), **options)


def failure_of(simulation, seeds=200):
    with pytest.raises(SimulationError) as caught:
        simulation.run(seeds)
    return caught.value


@classics
def test_a_classic_bug_passes_its_ordinary_test(classic, fake):
    fake.outside = classic.outside and classic.outside()
    fake.add(lambda informers: classic.builders(mended=False)[0](informers, fake.outside))

    for _ in classic.scenario(fake):
        fake.settle()
    fake.settle()

    assert classic.done(fake)


@classics
def test_the_simulation_finds_it_tells_a_short_story_and_replays_it(classic):
    failure = failure_of(of_classic(classic, mended=False))

    assert re.search(CLASSICS[classic], str(failure)), failure
    assert len(re.findall(r"^ *\d+\. ", str(failure), re.MULTILINE)) <= 10
    with pytest.raises(SimulationError) as again:
        of_classic(classic, mended=False).replay(failure.seed)
    assert str(again.value) == str(failure)


@classics
def test_its_mended_twin_passes(classic):
    assert of_classic(classic, mended=True).run(seeds=50) > 50


def test_a_random_failure_is_shrunk_to_the_faults_that_matter():
    simulation, stories = of_classic(bugs.ASwallowedError, mended=False), {}
    for seed in range(1, 80):
        try:
            simulation.replay(seed)
        except SimulationError as error:
            stories[seed] = str(error).split("\n\n")[0].strip("\n").splitlines()

    assert max(len(simulation.trace(seed)) - len(lines) for seed, lines in stories.items()) > 3
    assert max(map(len, stories.values())) <= 6


def one_thing(world):
    world.create(THING, "a", spec={"text": "red"})
    yield


def made_and_deleted(world):
    world.create(THING, "a", spec={})
    yield SETTLE
    world.delete(THING, "a")


def simulation_of(sync, scenario=one_thing, **options):
    """`sync` gets the client, the object, and the outside system if there is one."""

    def build(informers, *outside):
        members = {
            "agent_name": "test",
            "kind": THING,
            "sync": lambda _, thing: sync(informers.client, thing, *outside),
        }
        return ControllerKit(
            type("Handler", (ControllerHandler,), members)(), informers.client, informers.informer(THING)
        )

    return Simulation(build, scenario, crds=all_crds(), **options)


def write(client, name, **data):
    client.apply(CONFIG_MAP.new(name, namespace="default", data=data))


def test_there_is_a_crash_before_and_after_each_write_and_no_clean_up_gets_a_write_in():
    def sync(client, thing, cloud):
        try:
            write(client, "first")
            cloud.put("second", "")
        except BaseException as error:
            if not isinstance(error, Exception):
                write(client, "clean-up")
                cloud.put("clean-up", "")
            raise

    simulation = simulation_of(sync, outside=bugs.Cloud)

    lines = {line for seed in range(1, simulation.run(seeds=0)) for line in simulation.trace(-seed)}

    assert {line.removeprefix("test crashes ") for line in lines if "crashes" in line} == {
        f"{side} {call}" for side in ("before", "after") for call in ("patch configmaps first", "put()")
    }
    assert not any("clean-up" in line for line in lines)


def test_random_seeds_deal_every_kind_of_fault():
    simulation = of_classic(bugs.StatusWrittenBeforeTheWork, mended=True)

    text = "\n".join(line for seed in range(1, 100) for line in simulation.trace(seed))

    signs = ["crashes", "is lost", "with 429", "with 500", "somebody else", "answered 409", "falls behind", "new list"]
    assert [each for each in [*signs, "make it again", "just before", "just after"] if each not in text] == []


def test_an_invariant_is_checked_after_every_write():
    def never_half_done(world):
        assert bool(world.find(CONFIG_MAP, "one")) == bool(world.find(CONFIG_MAP, "two")), "only one of them"

    simulation = simulation_of(
        lambda client, _: (write(client, "one"), write(client, "two"))[1], invariants=[never_half_done]
    )

    assert "2. test: creates ConfigMap one\n\nThe invariant never_half_done fails: only one of them" in str(
        failure_of(simulation)
    )


@pytest.mark.parametrize(
    "options",
    [
        {"masks": ["data.at"]},
        {"masks": ["ConfigMap:"]},
        {"masks": ["ConfigMap:data[at]"]},
        {"end_check": lambda world: world.find(CONFIG_MAP, "log") is not None},
    ],
    ids=["field", "kind", "brackets", "end check"],
)
def test_what_depends_on_history_can_be_masked_or_checked_otherwise(options):
    def sync(client, thing):
        client.apply(
            CONFIG_MAP.new("log", namespace="default", data={"at": str(int(client.clock.time()))}), create_only=True
        )

    assert "ends in another state" in str(failure_of(simulation_of(sync, masks=["Thing:data.at"])))
    assert simulation_of(sync, **options).run(20)


def test_what_the_server_generates_is_masked():
    def sync(client, thing):
        data = {"at": timestamp(client.clock.time()), "uid": thing.uid}
        client.apply(CONFIG_MAP.new(f"of-{thing.uid}", data=data), owner=thing, create_only=True)

    def scenario(world):
        world.create(THING, "", metadata={"generateName": "a-"}, spec={})
        yield

    assert simulation_of(sync, scenario).run(50)


def test_a_settle_point_lets_an_outcome_depend_on_what_came_before():
    def sync(client, thing):
        client.apply(CONFIG_MAP.new("first", data=thing["spec"]), owner=thing, create_only=True)

    def scenario_with(pause):
        def scenario(world):
            world.create(THING, "a", spec={"text": "red"})
            yield pause
            world.patch(THING, "a", spec={"text": "blue"})

        return simulation_of(sync, scenario, without_faults=["recreate"])

    assert "+    text: blue" in str(failure_of(scenario_with(None)))
    assert scenario_with(SETTLE).run(50)


def test_time_can_pass_and_rest_means_no_write_for_a_whole_period():
    def hourly(client, thing):
        write(client, "clock", hour=str(min(int(client.clock.monotonic()) // 3600, last)))
        return Result(requeue_after=3600)

    def scenario(world):
        world.create(THING, "a", spec={})
        yield 7300
        world.assert_has(CONFIG_MAP, "clock", data={"hour": "3"})

    last = 3
    assert simulation_of(hourly, scenario).run(10)
    last = 10**6
    assert "It does not come to rest" in str(failure_of(simulation_of(hourly)))


def test_harm_that_a_later_step_would_hide_is_found():
    def sync(client, thing):
        with suppress(ApiError):
            client.apply(CONFIG_MAP.new("child"), owner=thing)

    assert "is refused with 500\n\nIt ends in another state" in str(
        failure_of(simulation_of(sync, made_and_deleted), seeds=0)
    )


def test_a_controller_that_polls_gets_its_time():
    def sync(client, thing):
        if client.clock.monotonic() > ready_at:
            client.apply(CONFIG_MAP.new("ready"), owner=thing)
        return Result(requeue_after=10)

    def is_ready(world):
        return world.list(CONFIG_MAP)

    ready_at = 200
    assert simulation_of(sync, end_check=is_ready).run(10)
    ready_at = 2000
    assert "is_ready is false" in str(failure_of(simulation_of(sync, end_check=is_ready)))
    assert simulation_of(sync, end_check=is_ready, quiet_period=3000).run(10)


def test_a_child_may_be_named_after_the_start_of_a_uid_and_the_user_may_play_its_controller():
    def sync(client, thing):
        client.apply(CONFIG_MAP.new(f"of-{thing.uid[:8]}"), owner=thing)

    def scenario(world):
        for name in "ab":
            world.create(THING, name, spec={})
        yield SETTLE
        for child in world.list(CONFIG_MAP):
            world.patch(CONFIG_MAP, child.name, data={"ready": "yes"})

    assert simulation_of(sync, scenario).run(50)


def test_an_orphan_is_found_unless_it_is_meant():
    def sync(client, thing):
        write(client, "left")

    assert "ConfigMap default/left is orphaned" in str(failure_of(simulation_of(sync, made_and_deleted)))
    assert simulation_of(sync, made_and_deleted, may_outlive=[CONFIG_MAP]).run(10)


@pytest.mark.parametrize(
    ("sync", "scenario", "verdict"),
    [
        (
            lambda client, thing: bool(client.patch(thing, {"metadata": {"finalizers": ["a.b/c"]}})),
            made_and_deleted,
            "is stuck on a.b/c",
        ),
        (lambda client, thing: thing["typo"], one_thing, r"raises KeyError\('typo'\)"),
        (lambda client, thing: thing["typo"], made_and_deleted, r"test raises KeyError"),
        (lambda client, thing: None, lambda world: (yield), "Nothing was synced"),
        (lambda client, thing: client.request("GET", "/version"), one_thing, "NotModelledError"),
        (
            lambda client, thing, count=SHARED_COUNT: (
                client.apply(CONFIG_MAP.new("a", data={"n": str(next(count))}), owner=thing, create_only=True).changed
            ),
            one_thing,
            "Two runs differ",
        ),
        (
            lambda client, thing: None,
            lambda world: (yield world.patch(THING, "absent")),
            "Step 1 of the scenario raises NotFoundError",
        ),
        (lambda client, thing: None, lambda world: (yield "settle"), "yields nothing, SETTLE or a number"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_is_wrong_without_any_fault_is_said_so(sync, scenario, verdict):
    failure = failure_of(simulation_of(sync, scenario))

    assert (bool(re.search(verdict, str(failure))), failure.seed) == (True, 0), failure


def test_two_workers_interleave_at_calls():
    def sync(client, thing):
        taken = {each["data"]["port"] for each in client.list(CONFIG_MAP)}
        port = next(str(each) for each in itertools.count() if str(each) not in taken)
        client.apply(CONFIG_MAP.new(thing.name, data={"port": port}), owner=thing, create_only=True)

    def scenario(world):
        for name in "ab":
            world.create(THING, name, spec={})
        yield

    def ports_differ(world):
        return len({each["data"]["port"] for each in world.list(CONFIG_MAP)}) == 2

    assert simulation_of(sync, scenario, end_check=ports_differ).run(50)
    assert "The end check ports_differ is false" in str(
        failure_of(simulation_of(sync, scenario, end_check=ports_differ, workers=2))
    )


@pytest.mark.parametrize(
    ("options", "problem"),
    [
        ({"scenario": lambda world: None}, "must be a generator function"),
        ({"outside": dict}, r"needs a method state\(\)"),
        ({"without_faults": ["crashes"]}, "'crashes' is not a fault"),
        ({"masks": "status.id"}, "masks takes a list"),
        ({"masks": ["a[b"]}, "is not a mask"),
    ],
)
def test_a_wrong_simulation_is_refused_when_it_is_made(options, problem):
    with pytest.raises((TypeError, ValueError), match=problem):
        simulation_of(lambda client, thing: None, **options)


def refused_for_ever(client, thing):
    client.apply(SECRET.new(f"{thing.name}_Password"), owner=thing)


def destroys_a_claim(client, thing):
    claim = PERSISTENT_VOLUME_CLAIM.new("data", namespace="default", spec=DISK)
    try:
        client.get(PERSISTENT_VOLUME_CLAIM, "data", namespace="default")
    except ApiError:
        client.delete(claim)
    client.apply(claim, owner=thing)


def made_and_changed(world):
    world.create(APP, "a", spec={"text": "red"})
    yield
    world.patch(APP, "a", spec={"text": "blue"})


@pytest.mark.parametrize(
    ("sync", "verdict", "seeds"),
    [
        (refused_for_ever, "refused: The API server keeps refusing `patch secrets a_Password`", [0]),
        (destroys_a_claim, "with 500\n.*deletes Pers(.|\n)*destroyed: The controller deletes Pers", range(-99, 0)),
    ],
    ids=["refused", "destroyed"],
)
def test_only_a_strict_simulation_applies_the_explorers_rules(sync, verdict, seeds):
    simulation = functools.partial(Simulation, builder(sync), made_and_changed, crds=[crd_with({"text": TEXT})])
    assert simulation().run(seeds=0)

    failure = failure_of(simulation(strict=True), seeds=0)

    assert (bool(re.search(verdict, str(failure))), failure.seed in seeds) == (True, True), failure


@pytest.mark.parametrize("is_ready", [True, False])
def test_a_strict_simulation_allows_a_permanent_error_unless_ready_stays_true(is_ready):
    def sync(client, app):
        set_condition(status := {}, "Ready", is_ready, "Seen", generation=app.generation, now=0)
        client.apply_status(app, status)
        try:
            refused_for_ever(client, app)
        except ApiError as error:
            raise PermanentError("the name cannot be used") from error

    def scenario(world):
        world.create(APP, "a", spec={})
        yield

    simulation = Simulation(builder(sync), scenario, crds=[crd_with({})], strict=True)

    assert ("false Ready: App default/a is Ready" in report_of(simulation.run, 0)) == is_ready
    assert bool(report_of(simulation.run, 0)) == is_ready


@pytest.mark.parametrize("order", [1, -1], ids=["worker first", "operator first"])
def test_other_processes_get_their_turns_while_one_is_down(order):
    def operate(client, app):
        """It takes a task that is done for one that it has recorded."""
        if not any("done" in each.get("data", {}) for each in client.list(CONFIG_MAP)):
            client.apply(CONFIG_MAP.new("task"), owner=app)
            client.apply(SECRET.new("record"), owner=app)

    def work(informers):
        members = {
            "agent_name": "worker",
            "kind": CONFIG_MAP,
            "sync": lambda _, task: informers.client.patch(task, {"data": {"done": "yes"}}) and None,
        }
        handler = type("Worker", (ControllerHandler,), members)()
        return ControllerKit(handler, informers.client, informers.informer(CONFIG_MAP))

    def scenario(world):
        world.create(APP, "a", spec={})
        yield

    faults = [each for each in FAULTS if each != "crash"]
    simulation = Simulation([work, builder(operate)][::order], scenario, crds=[crd_with({})], without_faults=faults)

    assert re.search(r"apps crashes.*\n.*worker: changes ConfigMap task", str(failure_of(simulation, seeds=0)))


def test_each_read_fails_once_without_a_random_seed():
    def sync(client, thing):
        try:
            client.list(CONFIG_MAP)
        except ApiError:
            return
        write(client, "after-the-list")

    assert "2. test: list configmaps is refused with 500\n\n" in str(failure_of(simulation_of(sync), seeds=0))


def test_a_difference_shows_no_data_of_a_secret():
    def sync(client, thing, count=itertools.count()):  # noqa: B008 (it is meant to be shared between runs)
        client.apply(SECRET.new("a", stringData={"key": f"hidden-{next(count)}"}), owner=thing, create_only=True)

    failure = str(failure_of(simulation_of(sync)))

    assert "-    key: (a value)\n+    key: (another value)" in failure
    assert base64.b64encode(b"hidden").decode() not in failure


def test_a_difference_blames_neither_run_and_advises_against_no_fault():
    failure = str(failure_of(of_classic(bugs.AdoptionByName, mended=False)))

    assert ("Either state may be the wrong one" in failure, "without_faults" in failure) == (True, False)


def test_a_scenario_can_run_the_workloads_and_how_they_got_there_is_not_compared():
    def sync(client, app):
        client.apply(workload(STATEFUL_SET, app, replicas=2 if app["spec"]["image"] == "app:1" else 1), owner=app)
        deployment = client.apply(workload(DEPLOYMENT, app, image=app["spec"]["image"]), owner=app).object
        client.apply_status(app, {"ready": deployment["status"].get("readyReplicas", 0)})

    def scenario(world):
        world.run_workloads()
        world.create(APP, "a", spec={"image": "app:1"})
        yield
        world.patch(APP, "a", spec={"image": "app:2"})
        yield SETTLE
        world.assert_has(APP, "a", status={"ready": 1})

    assert Simulation(builder(sync), scenario, crds=[crd_with({"image": TEXT})], strict=True).run(seeds=20) > 20


@pytest.mark.parametrize(("before", "during"), [(700, 50_000), (90_000, 90_000), (0, 0)])
def test_the_garbage_collectors_threshold_is_raised_only_while_it_runs(before, during, request):
    earlier, seen = gc.get_threshold(), set()
    request.addfinalizer(lambda: gc.set_threshold(*earlier))
    gc.set_threshold(before)

    simulation_of(lambda client, thing: bool(seen.add(gc.get_threshold()[0]))).replay(0)

    assert seen == {during}
    assert gc.get_threshold() == (before, *earlier[1:])
