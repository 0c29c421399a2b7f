"""`async def sync`, stepped as in a test and with threads as in production."""

import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from events import Event, EventfulError
from kit import Client, ControllerHandler, ControllerKit, InformerFactory, Manager, Result, TransientError, Watch
from kit.pipeline import Pipeline, Source, SourceKit, Target
from kit.runtime import current_sync
from kit.runtime.facade import core_of
from kit.testing import Simulation, SimulationError, wait_for
from tests.support.kinds import CONFIG_MAP, THING, all_crds


def kit_of(informers, script, **members):
    async def sync(self, thing):
        return await script(thing)

    handler = type("Async", (ControllerHandler,), {"agent_name": "async", "kind": THING, "sync": sync} | members)
    return ControllerKit(handler(), informers.client, informers.informer(THING), [CONFIG_MAP])


@pytest.fixture
def run(fake):
    """With threads and the real clock. It gives the function that stops it and waits."""
    informers = InformerFactory(Client(fake.client.transport))
    manager = Manager(informers, workers=3)
    with ThreadPoolExecutor() as executor:

        def run(*scripts):
            for number, script in enumerate(scripts):
                manager.add(kit_of(informers, script, agent_name=f"async-{number}"))
            running = executor.submit(manager.run)
            return lambda: (manager.stop(), running.result(60))

        yield run
        manager.stop()


def test_it_writes_through_a_thread_as_its_own_field_manager(world):
    async def script(thing):
        config = CONFIG_MAP.new(thing.name, data={"key": current_sync().key})
        return (await asyncio.to_thread(world.client.apply, config, owner=thing)).changed

    world.start(kit_of(world.informers, script))
    thing = world.create(THING, "a", spec={})

    world.until(lambda: world.events(thing))
    made = world.assert_has(CONFIG_MAP, "a", data={"key": thing.key})
    assert [each["manager"] for each in made.metadata["managedFields"]] == ["async"]


def test_the_loops_own_executor_is_in_the_sync_too(fake):
    async def script(thing):
        return (await asyncio.get_running_loop().run_in_executor(None, current_sync)).key == thing.key

    thing = fake.create(THING, "a", spec={})
    fake.start(kit_of(fake.informers, script))

    fake.assert_events(thing, "Synced")


def test_results_and_errors_mean_what_they_do_in_a_plain_sync(fake):
    outcomes = [TransientError("later"), Result(requeue_after=60), EventfulError("no", Event("Warning", "No", ""))]

    async def script(thing):
        await asyncio.sleep(0)
        if isinstance(outcome := outcomes.pop(0), Exception):
            raise outcome
        return outcome

    thing = fake.create(THING, "a", spec={})
    fake.start(kit_of(fake.informers, script))
    fake.advance(59)
    assert len(outcomes) == 1

    fake.advance(3600)
    fake.assert_events(thing, "No")


def test_of_a_task_groups_errors_each_has_its_event_and_a_transient_one_wins(fake):
    causes = [EventfulError("for good", Event("Warning", "A", "")), EventfulError(OSError(), Event("Warning", "B", ""))]
    syncs = []

    async def fail(error):
        raise error

    async def script(thing):
        syncs.append(thing.name)
        async with asyncio.TaskGroup() as group:
            while causes:
                group.create_task(fail(causes.pop(0)))

    thing = fake.create(THING, "a", spec={})
    fake.start(kit_of(fake.informers, script))
    fake.advance(1)

    assert (syncs, sorted(each.reason for each in fake.events(thing))) == (["a", "a"], ["A", "B"])


def test_a_sync_that_is_cancelled_is_retried(fake):
    errors = [asyncio.CancelledError()]

    async def script(thing):
        if errors:
            raise errors.pop()
        return True

    thing = fake.create(THING, "a", spec={})
    fake.start(kit_of(fake.informers, script))
    fake.advance(1)

    fake.assert_events(thing, "Synced")


def test_on_gone_and_a_reconciler_may_be_async_too(fake):
    heard = []

    async def on_gone(self, namespace, name):
        heard.append(f"gone {name}")

    async def reconcile(request):
        heard.append(f"{request.event_type} {request.name}")

    fake.create(THING, "a", spec={})
    fake.start(kit_of(fake.informers, lambda thing: asyncio.sleep(0), on_gone=on_gone))
    fake.start(SourceKit("heard", [Source(THING)], reconcile, informers=fake.informers))
    fake.delete(THING, "a")
    fake.settle()

    assert sorted(heard) == ["added a", "deleted a", "gone a"]


def test_a_test_that_is_async_itself_can_settle(fake):
    async def test():
        fake.start(kit_of(fake.informers, lambda thing: asyncio.to_thread(lambda: True)))

    thing = fake.create(THING, "a", spec={})
    asyncio.run(test())

    fake.assert_events(thing, "Synced")


def test_the_workers_of_all_kits_meet_on_one_loop(fake, run):
    barrier, met = asyncio.Barrier(6), []

    async def script(thing):
        await barrier.wait()
        met.append(asyncio.get_running_loop())

    for name in "abc":
        fake.create(THING, name, spec={})
    stop = run(script, script)
    wait_for(lambda: len(met) == 6)
    stop()

    [loop] = set(met)
    assert loop.is_closed()


def test_a_sync_that_gives_up_on_a_thread_keeps_its_key_until_that_ends(fake, run):
    inside, release, gave_up, order = threading.Event(), threading.Event(), threading.Event(), []

    def slow():
        inside.set()
        release.wait(60)
        order.append("thread ends")

    async def script(thing):
        order.append(f"sync {thing.name}")
        if not inside.is_set():
            call = asyncio.create_task(asyncio.to_thread(slow))
            await asyncio.to_thread(inside.wait, 60)
            call.cancel()
            gave_up.set()

    fake.create(THING, "a", spec={})
    run(script)
    gave_up.wait(60)
    fake.patch(THING, "a", spec={"number": 1})
    fake.create(THING, "b", spec={})
    wait_for(lambda: "sync b" in order)
    release.set()

    wait_for(lambda: len(order) == 4)
    assert order == ["sync a", "sync b", "thread ends", "sync a"]


def test_a_stop_waits_for_the_sync_and_then_cancels_what_is_left(fake, run, caplog):
    caplog.set_level("INFO")
    began, order, tasks = threading.Event(), [], []

    async def background():
        try:
            await asyncio.Event().wait()
        finally:
            order.append("cancelled")

    async def script(thing):
        tasks.append(asyncio.create_task(background()))
        began.set()
        await asyncio.to_thread(wait_for, lambda: "is stopping" in caplog.text)
        order.append("synced")

    fake.create(THING, "a", spec={})
    stop = run(script)
    began.wait(60)
    stop()

    assert order == ["synced", "cancelled"]


def test_the_stack_of_a_hung_sync_is_that_of_what_it_awaits(fake, caplog):
    async def call_the_cloud():
        await asyncio.to_thread(core_of(kit).worker.active.report_hung, everything=True)

    fake.create(THING, "a", spec={})
    fake.start(kit := kit_of(fake.informers, lambda thing: call_the_cloud()))

    assert "in call_the_cloud" in caplog.records[-1].stack_info


class Cloud:
    def __init__(self):
        self.made = []

    async def has(self, name):
        return name in self.made

    async def make(self, name):
        self.made.append(name)

    def state(self):
        return sorted(self.made)


@pytest.mark.parametrize("workers", [1, 2])
def test_the_simulation_finds_the_bug_of_an_async_handler_and_passes_its_twin(workers):
    def simulation(looks_first):
        def build(informers, cloud):
            async def script(thing):
                if not (thing.get("status") or (looks_first and await cloud.has(thing.name))):
                    await cloud.make(thing.name)
                await asyncio.to_thread(informers.client.apply, thing | {"status": {"phase": "Made"}}, **status)

            return kit_of(informers, script)

        return Simulation(build, scenario, crds=all_crds()[:1], outside=Cloud, workers=workers, **faults)

    def scenario(world):
        world.create(THING, "a", spec={})
        world.create(THING, "b", spec={})
        yield

    status, faults = {"subresource": "status"}, {"without_faults": ["recreate"]}
    with pytest.raises(SimulationError, match=r"make\('a'\)"):
        simulation(looks_first=False).run(20)
    assert simulation(looks_first=True).run(20) > 20


async def anything(*arguments):
    return True


@pytest.mark.parametrize(
    "make",
    [
        lambda informers: kit_of(informers, anything, predicate=anything),
        lambda informers: Watch(THING, anything),
        lambda informers: Manager(informers).add_task(anything),
        lambda informers: Manager(informers).add_webhook("/a", anything),
        lambda informers: Manager(informers).add_ready_check("a", anything),
        lambda informers: Pipeline("p", [Source(THING)], anything, Target(CONFIG_MAP), informers=informers),
    ],
    ids=["predicate", "keys", "task", "webhook", "check", "pipeline"],
)
def test_what_nobody_would_await_is_refused(fake, make):
    with pytest.raises(TypeError, match="must be a plain function"):
        make(fake.informers)
