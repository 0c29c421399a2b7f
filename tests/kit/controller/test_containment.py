"""`SystemExit` and `CancelledError` in a handler are the failure of one object, in a kit that runs with threads."""

import asyncio
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest

from kit import Client, ControllerHandler, ControllerKit, InformerFactory
from kit.testing import wait_for
from tests.support.kinds import THING


def exits():
    sys.exit(3)


def is_cancelled():
    raise asyncio.CancelledError


async def exits_async():
    exits()


async def is_cancelled_async():
    asyncio.current_task().cancel()
    await asyncio.sleep(0)


async def awaits_a_task_that_exits():
    await asyncio.create_task(exits_async())


async def gathers_a_task_that_exits():
    await asyncio.gather(awaits_a_task_that_exits(), asyncio.sleep(0))


async def has_a_task_group_that_exits():
    async with asyncio.TaskGroup() as group:
        group.create_task(exits_async())
        group.create_task(asyncio.Event().wait())


async def has_a_thread_that_exits():
    await asyncio.to_thread(exits)


FAILURES = {
    exits: "SystemExit(3)",
    is_cancelled: "CancelledError",
    exits_async: "SystemExit(3)",
    is_cancelled_async: "cancelled",
    awaits_a_task_that_exits: "SystemExit(3)",
    gathers_a_task_that_exits: "SystemExit(3)",
    has_a_task_group_that_exits: "SystemExit(3)",
    has_a_thread_that_exits: "SystemExit(3)",
}


class Failing(ControllerHandler):
    """The first call for each of `bad` goes to `fail`. The other calls need the event loop, and are noted."""

    agent_name, kind = "failing", THING

    def __init__(self, fail, *bad):
        self.done, self._fail, self._bad = set(), fail, set(bad)

    def sync(self, thing):
        return self._call(f"sync {thing.name}")

    def on_gone(self, namespace, name):
        return self._call(f"gone {name}")

    def _call(self, call):
        if call in self._bad:
            self._bad.remove(call)
            return self._fail()
        return asyncio.to_thread(self.done.add, call)


@contextmanager
def running(fake, handler):
    informers = InformerFactory(Client(fake.client.transport))
    kit = ControllerKit(handler, informers.client, informers.informer(THING))
    with ThreadPoolExecutor() as executor:
        run = executor.submit(kit.run, workers=2)
        try:
            yield lambda *calls: wait_for(lambda: handler.done >= set(calls) or run.done())
        finally:
            kit.stop()
        run.result(60)


def errors(caplog):
    return [each.message for each in caplog.records if each.levelname == "ERROR"]


@pytest.mark.parametrize("fail", FAILURES, ids=lambda fail: fail.__name__)
def test_the_object_is_named_and_retried_and_the_run_goes_on(fake, caplog, fail):
    for name in "ab":
        fake.create(THING, name, spec={})

    with running(fake, Failing(fail, "sync a", "gone b")) as until:
        until("sync a", "sync b")
        fake.delete(THING, "b")
        until("gone b")

    assert [each.partition(":")[0] for each in errors(caplog)] == ["Thing default/a", "Thing default/b"]
    assert all(FAILURES[fail] in each for each in errors(caplog))


def test_a_task_that_exits_fails_only_its_object_in_a_stepped_kit_too(fake, caplog):
    handler = Failing(awaits_a_task_that_exits, "sync a")
    kit = ControllerKit(handler, fake.client, fake.informers.informer(THING))
    for name in "ab":
        fake.create(THING, name, spec={})

    fake.informers.deliver()
    assert [kit.step(), kit.step()] == [True, True]

    assert (handler.done, len(errors(caplog))) == ({"sync b"}, 1)


@pytest.mark.parametrize("callback", [exits, lambda: asyncio.get_running_loop().stop()], ids=["exit", "stop"])
def test_a_callback_cannot_end_the_loop_under_a_sync(fake, caplog, callback):
    async def schedule():
        asyncio.get_running_loop().call_soon(callback)
        await asyncio.to_thread(handler.done.add, "thread")
        await asyncio.to_thread(handler.done.add, "went on")

    fake.create(THING, "a", spec={})
    with running(fake, handler := Failing(schedule, "sync a")) as until:
        until("went on")

    assert errors(caplog) == []
    assert ("task or callback raised SystemExit(3)" in caplog.text) == (callback is exits)


def test_a_leftover_task_that_exits_when_it_is_cancelled_does_not_spoil_the_stop(fake, caplog):
    async def background():
        handler.done.add("began")
        try:
            await asyncio.Event().wait()
        finally:
            exits()

    async def leave_a_task():
        tasks.append(asyncio.create_task(background()))

    tasks = []
    fake.create(THING, "a", spec={})
    with running(fake, handler := Failing(leave_a_task, "sync a")) as until:
        until("began")

    assert (errors(caplog), tasks[0].exception().code) == ([], 3)
