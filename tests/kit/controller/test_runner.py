import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from kit import Client, ControllerKit, InformerFactory
from kit.runtime import CacheSyncError, RunError
from kit.runtime.facade import core_of
from kit.testing import wait_for
from tests.support.kinds import CONFIG_MAP, THING
from tests.support.transports import about, intercept, status


@pytest.fixture
def run(fake, build):
    """Runs a kit with its threads, on the real clock."""
    fake.client = Client(fake.client.transport)
    fake.informers = InformerFactory(fake.client)
    kits = []
    with ThreadPoolExecutor() as executor:

        def run(**options):
            kits.append(kit := build())
            return kit, executor.submit(kit.run, **options)

        yield run
        for kit in kits:
            kit.stop()


@pytest.mark.parametrize(
    ("attribute", "value", "problem"),
    [
        ("agent_name", "", "Recording.agent_name must be"),
        ("kind", "Thing", "Recording.kind must be a Kind"),
        ("kind", CONFIG_MAP, "syncs ConfigMap .* but its informer holds Thing"),
        ("need_periodic_sync", True, "has a resync_period"),
    ],
)
def test_a_wrong_handler_is_refused_at_construction(fake, handler, attribute, value, problem):
    setattr(handler, attribute, value)

    with pytest.raises(ValueError, match=problem):
        ControllerKit(handler, fake.client, fake.informers.informer(THING))


@pytest.mark.parametrize(("filled", "slow"), [(THING, CONFIG_MAP), (CONFIG_MAP, THING)], ids=str)
def test_nothing_is_synced_before_every_cache_is_filled(fake, handler, build, filled, slow):
    kit = build()
    kit.enqueue(fake.create(THING, "a", spec={}))

    fake.informers.informer(filled).step()
    assert not kit.step()

    fake.informers.informer(slow).step()
    assert kit.step()


def test_a_cache_that_never_fills_is_an_error_with_its_cause(fake, handler, run, mocker):
    fake.create(THING, "a", spec={})
    intercept(mocker, fake.client, about("configmaps"), *[status(403, message="not for you")] * 50)
    for kind in (THING, CONFIG_MAP):
        fake.informers.informer(kind).step()

    with pytest.raises(CacheSyncError, match="ConfigMap: not for you"):
        run(cache_sync_timeout=0)[1].result(60)
    assert handler.synced == []


def test_a_worker_outlives_an_unexpected_error(fake, handler, run):
    fake.create(THING, "a", spec={})
    handler.outcomes = [KeyError("bug"), ZeroDivisionError(), True]

    run(workers=1)

    wait_for(fake.cluster.events)
    assert handler.synced == ["a"] * 3


def test_workers_run_at_once_and_a_stop_waits_for_them_but_starts_no_more(fake, handler, run):
    inside, release = threading.Barrier(3), threading.Event()
    handler.sync = lambda obj: (inside.wait(60), release.wait(60))[1]
    for name in "abc":
        fake.create(THING, name, spec={})
    kit, running = run(workers=2)
    inside.wait(60)

    kit.stop()
    wait_for(lambda: core_of(kit).queue._shut_down)
    assert not running.done()
    release.set()
    running.result(60)

    assert [event.reason for event in fake.cluster.events()] == ["Synced", "Synced"]


def test_a_thread_that_dies_ends_the_run(fake, handler, run):
    fake.create(THING, "a", spec={})
    handler.outcomes = [KeyboardInterrupt()]

    with pytest.raises(RunError, match=r"the thread thing-controller-. died of KeyboardInterrupt\(\)"):
        run(workers=2)[1].result(60)


def test_shared_informers_run_until_their_last_user_stops(fake, handler, run):
    with fake.informers:
        kit, running = run()
        informer = fake.informers.informer(THING)
        kit.stop()
        running.result(60)

        fake.create(THING, "later", spec={})
        wait_for(lambda: informer.has_synced and informer.list())

    assert not informer.has_synced


def test_the_resync_timer_runs_by_itself(fake, handler, run):
    fake.informers.informer(THING, resync_period=0.01)
    fake.create(THING, "a", spec={})
    handler.need_periodic_sync = True

    run()

    assert wait_for(lambda: len(handler.synced) >= 3)
