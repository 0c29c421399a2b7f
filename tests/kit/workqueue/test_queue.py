import threading

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kit.testing import FakeClock
from kit.workqueue import ExponentialBackoff, Slowest, TokenBucket, WorkQueue


@pytest.fixture
def queue(clock):
    return WorkQueue(clock=clock)


def take_all(queue):
    taken = []
    while key := queue.get(block=False):
        taken.append(key)
        queue.done(key)
    return taken


def test_a_key_waits_only_once_and_keeps_its_place(queue):
    for key in "abab":
        queue.add(key)

    assert (len(queue), take_all(queue)) == (2, ["a", "b"])


def test_adds_during_a_sync_cause_exactly_one_more_after_it(queue):
    queue.add("a")
    queue.get()
    queue.add("a")
    queue.add("a")
    assert queue.get(block=False) is None

    queue.done("a")

    assert take_all(queue) == ["a"]


def test_fresh_keys_go_ahead_and_a_fresh_add_promotes(queue):
    for key in "abc":
        queue.add(key, background=True)
    queue.add("d")
    queue.add("c")
    queue.add("d", background=True)

    assert take_all(queue) == ["d", "c", "a", "b"]


def test_background_keys_get_every_tenth_turn_under_endless_fresh_work(queue):
    queue.add("old-1", background=True)
    queue.add("old-2", background=True)
    taken = []
    for _ in range(20):
        queue.add("busy")
        taken.append(queue.get())
        queue.done(taken[-1])

    assert taken == ["busy"] * 9 + ["old-1"] + ["busy"] * 9 + ["old-2"]


def test_a_retry_keeps_its_priority(queue, clock):
    queue.add("old", background=True)
    queue.add_rate_limited(queue.get())
    queue.done("old")
    clock.advance(1)
    assert len(queue) == 1

    queue.add("new")

    assert take_all(queue) == ["new", "old"]


@pytest.mark.parametrize("delays", [(5, 30), (30, 5)])
def test_the_sooner_of_two_delays_wins_and_the_other_is_dropped(queue, clock, delays):
    for delay in delays:
        queue.add_after("a", delay)

    rounds = []
    for seconds in (4, 1, 60):
        clock.advance(seconds)
        rounds.append(take_all(queue))

    assert rounds == [[], ["a"], []]


def test_due_keys_come_out_in_time_order(queue, clock):
    for key, delay in {"c": 3, "a": 1, "b": 2}.items():
        queue.add_after(key, delay)
    assert queue._timers.next_due() == 1

    clock.advance(3)

    assert take_all(queue) == ["a", "b", "c"]


def test_handing_a_key_out_cancels_its_timer(queue):
    queue.add_after("a", 10)
    queue.add("a")

    assert (take_all(queue), queue._timers.next_due()) == (["a"], None)


def test_timers_that_are_replaced_do_not_pile_up(queue):
    queue.add_after("first", 1)
    for _ in range(1000):
        queue.add_after("a", 3600)

    assert len(queue._timers._heap) < 100


def test_a_waiting_worker_wakes_for_a_delayed_key():
    queue, got = WorkQueue(), []
    worker = threading.Thread(target=lambda: got.append(queue.get()), daemon=True)
    worker.start()

    queue.add_after("a", 0.001)
    worker.join(60)

    assert got == ["a"]


def test_draining_hands_out_nothing_more_and_waits_for_what_is_out(queue):
    queue.add("running")
    queue.add("waiting")
    queue.get()

    assert not queue.drain(timeout=0)
    assert queue.get() is None
    queue.done("running")
    assert queue.drain(timeout=0)


@given(
    st.lists(st.tuples(st.sampled_from(["add", "background", "later", "get", "done", "tick"]), st.sampled_from("abc")))
)
def test_no_key_is_ever_out_twice_and_no_add_is_lost(steps):
    clock, out, owed = FakeClock(), set(), set()
    queue = WorkQueue(clock=clock)
    for action, key in steps:
        if action == "get" and (taken := queue.get(block=False)):
            assert taken not in out
            out.add(taken)
            owed.remove(taken)
        elif action == "done":
            out.discard(key)
            queue.done(key)
        elif action == "tick":
            clock.advance(1)
        elif action != "get":
            owed.add(key)
            queue.add_after(key, 1) if action == "later" else queue.add(key, background=action == "background")
    for key in out:
        queue.done(key)
    clock.advance(1)

    assert sorted(take_all(queue)) == sorted(owed)


def test_backoff_doubles_for_each_key_up_to_its_limit_until_forgotten():
    backoff = ExponentialBackoff()

    delays = [backoff.next_delay("a") for _ in range(2000)]
    assert (delays[:3], delays[-1], backoff.next_delay("b")) == ([0.005, 0.01, 0.02], 1000, 0.005)

    backoff.forget("a")
    assert backoff.next_delay("a") == 0.005


def test_a_bucket_spaces_out_what_exceeds_its_burst_and_refills(clock):
    bucket = TokenBucket(rate=2, burst=2, clock=clock)
    assert [bucket.next_delay(key) for key in "abcd"] == [0, 0, 0.5, 1]

    clock.advance(100)
    assert [bucket.next_delay(key) for key in "abc"] == [0, 0, 0.5]


def test_the_slowest_limiter_decides(clock):
    limiter = Slowest(ExponentialBackoff(first=0.25), TokenBucket(rate=1, burst=2, clock=clock))

    assert [limiter.next_delay(key) for key in "aab"] == [0.25, 0.5, 1]
