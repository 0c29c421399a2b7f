"""What the record of a sync holds, and the line that is logged from it."""

import json
import logging
import math
import tracemalloc
from datetime import UTC, datetime

import pytest

from events import Event, EventfulError
from kit import ControllerKit, Result
from kit.controller.records import history
from kit.controller.records.sync_record import SyncRecord
from kit.pipeline import Pipeline, Source, Target
from kit.runtime import ForbiddenError, PermanentError, TransientError
from kit.runtime.facade import core_of
from tests.support.handlers import Calling
from tests.support.kinds import CONFIG_MAP, SECRET, THING, THING_CRD
from tests.support.operators import SITE, run


def add(world, function, *controlled):
    def build(informers):
        return ControllerKit(Calling(function), informers.client, informers.informer(THING), controlled)

    world.install(THING_CRD)
    world.add(build)


def syncs(world, name="a", kind=THING):
    """The newest comes first."""
    return json.loads(world.why(kind, name, output="json"))["controllers"][0].get("syncs", [])


def with_child(world):
    add(
        world,
        lambda thing: world.client.apply(CONFIG_MAP.new("c", data=thing["spec"]), owner=thing).changed,
        CONFIG_MAP,
    )
    world.create(THING, "a", spec={"text": "one"})
    world.settle()


def test_a_trigger_names_the_object_its_changed_fields_and_their_manager(any_world):
    with_child(any_world)
    key = f"{any_world.namespace}/c"

    any_world.user.patch(any_world.new(CONFIG_MAP, "c"), {"data": {"text": "two"}}, field_manager="editor")
    any_world.settle()

    echo, repair = syncs(any_world)[:2]
    changed = {"cause": "changed", "kind": "ConfigMap", "key": key, "paths": ["data.text"]}
    assert repair["triggers"] == [changed | {"managers": ["editor"]}]
    assert repair["writes"] == [
        {"verb": "patch", "kind": "ConfigMap", "key": key, "manager": "ours", "paths": ["data.text"]}
    ]
    assert (echo["triggers"], echo.get("writes")) == ([changed | {"managers": ["ours"]}], None)


def test_no_manager_is_blamed_for_a_removal_of_which_the_server_keeps_no_trace(any_world):
    with_child(any_world)

    any_world.user.patch(any_world.new(CONFIG_MAP, "c"), {"data": {"text": None}}, field_manager="editor")
    any_world.settle()
    any_world.delete(CONFIG_MAP, "c")
    any_world.settle()

    triggers = [each["triggers"][0] for each in syncs(any_world) if each.get("writes")][:2]
    assert [(each["cause"], each.get("managers")) for each in triggers] == [("deleted", None), ("changed", None)]


def test_start_up_a_retry_a_timer_and_a_direct_request_are_told_apart(fake_world):
    outcomes = [TransientError("not yet"), Result(requeue_after=30), None, None]

    def sync(thing):
        if isinstance(outcome := outcomes.pop(0), Exception):
            raise outcome
        return outcome

    add(fake_world, sync)
    fake_world.create(THING, "a", spec={})
    fake_world.advance(60)
    fake_world.kits[0].enqueue("default/a")
    fake_world.settle()

    found = [(it["triggers"][0]["cause"], it["outcome"], it["next"], it.get("nextIn")) for it in syncs(fake_world)]
    assert found[::-1] == [
        ("start-up", "failed", "retry", pytest.approx(0.005)),
        ("retry", "succeeded", "timer", pytest.approx(30)),
        ("timer", "succeeded", "change", None),
        ("enqueue", "succeeded", "change", None),
    ]


def test_a_record_has_the_time_in_the_queue_and_in_the_sync_and_counts_a_flood_of_changes(fake_world):
    add(fake_world, lambda thing: fake_world.clock.advance(2))
    fake_world.create(THING, "a", spec={})
    fake_world.settle()
    for number in range(10):
        fake_world.patch(THING, "a", spec={"free": {f"field{number}": 1}})
    fake_world.informers.deliver()
    fake_world.clock.advance(7)
    assert "has been waiting for a free worker for 7s" in fake_world.why(THING, "a")

    fake_world.settle()

    last = syncs(fake_world)[0]
    assert (last["waited"], last["took"], len(last["triggers"]), last["moreTriggers"]) == (7, 2, 3, 7)


def test_reads_from_caches_and_from_the_server_are_recorded_without_the_values_of_selectors(fake_world):
    def sync(thing):
        maps.get("none", namespace="default")
        maps.list(namespace="default", label_selector={"team": "hidden"})
        fake_world.client.get(CONFIG_MAP, "b", namespace="default")
        fake_world.client.list(SECRET, field_selector={"type": "hidden"})

    add(fake_world, sync)
    maps = fake_world.informers.informer(CONFIG_MAP)
    fake_world.create(CONFIG_MAP, "b", metadata={"labels": {"team": "hidden"}})
    fake_world.create(THING, "a", spec={})
    fake_world.settle()

    assert syncs(fake_world)[0]["reads"] == [
        {"kind": "ConfigMap", "key": "default/none", "found": 0},
        {"kind": "ConfigMap", "namespace": "default", "by": ["team"], "found": 1},
        {"kind": "ConfigMap", "key": "default/b", "found": 1},
        {"kind": "Secret", "by": ["type"], "found": 0},
    ]


@pytest.mark.parametrize(
    ("patch", "type"),
    [
        ({"metadata": {"labels": {"a/b": "x"}}}, "merge"),
        ([{"op": "add", "path": "/metadata/labels/a~1b", "value": "x"}], "json"),
    ],
)
def test_a_patch_of_an_object_that_no_cache_holds_is_recorded_with_the_paths_that_it_sets(fake_world, patch, type):
    target = fake_world.create(CONFIG_MAP, "c", metadata={"labels": {"old": "x"}})
    add(fake_world, lambda thing: bool(fake_world.client.patch(target, patch, type=type)))
    fake_world.create(THING, "a", spec={})
    fake_world.settle()

    assert syncs(fake_world)[0]["writes"][0]["paths"] == ['metadata.labels["a/b"]']


def test_no_value_is_in_a_record_even_if_the_server_quotes_it(any_world):
    def function(ctx):
        ctx.apply(SECRET.new("s", stringData={"password": ctx.spec.text}))
        ctx.apply(CONFIG_MAP.new("c", metadata={"labels": {"bad": f"{ctx.spec.text} in a label"}}))

    run(any_world, function, owns=[SECRET, CONFIG_MAP])
    any_world.create(SITE, "a", spec={"text": "marker-one"})
    any_world.settle()
    any_world.patch(SITE, "a", spec={"text": "marker-two"})
    any_world.settle()

    report = any_world.why(SITE, "a") + any_world.why(SITE, "a", output="json")
    assert ("marker" in report, "in a label" in report, "bWFya2Vy" in report) == (False, False, False)
    assert "(data.password)" in report
    assert "metadata.labels: FieldValueInvalid" in report


def test_a_sync_that_writes_is_logged_and_an_idle_one_only_at_debug_level(fake_world, caplog):
    caplog.set_level(logging.DEBUG, "kit.controller.worker")
    add(fake_world, lambda thing: fake_world.client.apply(CONFIG_MAP.new("c"), owner=thing) and None, CONFIG_MAP)
    fake_world.create(THING, "a", spec={})
    fake_world.settle()

    assert [(each.levelname, each.message) for each in caplog.records] == [
        ("INFO", "Thing default/a: created ConfigMap default/c. Triggered by start-up; took 0ms"),
        ("DEBUG", "Thing default/a: wrote nothing. Triggered by the creation of ConfigMap default/c by ours; took 0ms"),
    ]


def test_a_record_stays_small_and_keeps_a_refusal_however_much_the_sync_does(fake_world):
    def sync(thing):
        for number in range(50):
            things.get(f"\ud800{number}" * 500, namespace="default")
            fake_world.client.create(CONFIG_MAP.new(f"c{number}", namespace="default"))
        fake_world.client.create(CONFIG_MAP.new("c0", namespace="default"))

    add(fake_world, sync)
    things = fake_world.informers.informer(THING)
    fake_world.create(THING, "a", spec={})
    fake_world.settle()

    (record,) = syncs(fake_world)
    assert (len(record["reads"]), record["moreReads"], len(record["writes"]), record["moreWrites"]) == (20, 30, 20, 31)
    assert record["writes"][-1]["refused"] == "HTTP 409 AlreadyExists"
    assert len(json.dumps(record)) < 30_000


def test_the_last_write_outlasts_the_idle_syncs_that_follow_it(fake_world):
    with_child(fake_world)
    for _ in range(30):
        fake_world.sync(THING, "a")

    found = syncs(fake_world)
    assert [each["number"] for each in found] == [32, 31, 30, 29, 28, 27, 26, 1]
    assert found[-1]["writes"][0]["verb"] == "create"


def test_a_failing_objects_record_outlives_the_churn_of_healthy_ones(fake_world, mocker):
    def sync(thing):
        if thing.name == "bad":
            raise PermanentError("it has no colour")

    mocker.patch.object(history, "BUDGET", 5000)
    add(fake_world, sync)
    for name in ["a", "bad", *(f"good{number}" for number in range(40))]:
        fake_world.create(THING, name, spec={})
    fake_world.settle()

    assert "an error that a retry cannot fix: it has no colour" in fake_world.why(THING, "bad")
    assert "No record of it is left" in fake_world.why(THING, "a")
    assert len(core_of(fake_world.kits[0]).worker.history.all()) < 10


def test_the_history_stays_within_its_budget(mocker):
    mocker.patch.object(history, "BUDGET", 200_000)
    kept, now = history.SyncHistory(), datetime.now(UTC)
    tracemalloc.start()
    try:
        for number in range(6000):
            outcome = ("failed", "waiting", "succeeded")[number % 3]
            kept.add(f"default/thing-{number % 3000}", SyncRecord("id", now, 0.0, [], outcome, "change"))
        used = tracemalloc.get_traced_memory()[0]
    finally:
        tracemalloc.stop()

    assert 200_000 < used < 3 * 200_000


def test_a_pipeline_explains_a_source_together_with_its_outputs(fake_world):
    def build(informers):
        def copy(thing):
            return CONFIG_MAP.new(thing.name, namespace=thing.namespace, data=thing["spec"])

        return Pipeline("copier", [Source(THING)], copy, Target(CONFIG_MAP), informers=informers)

    fake_world.install(THING_CRD)
    fake_world.add(build)
    fake_world.create(THING, "a", spec={"text": "one"})
    fake_world.settle()
    fake_world.patch(THING, "a", spec={"text": "two"})
    fake_world.settle()

    source, output = json.loads(fake_world.why(THING, "a", output="json"))["controllers"]
    assert source["syncs"][0]["triggers"][0]["paths"] == ["spec.text"]
    (write,) = next(each for each in output["syncs"] if each.get("writes"))["writes"]
    assert (write["key"], write["paths"][0]) == ("default/a", "data.text")


def test_the_owner_of_what_is_left_in_a_list_is_not_blamed_for_a_removed_item(any_world):
    add(any_world, lambda thing: None)
    any_world.user.apply(
        any_world.new(THING, "a", spec={"parts": [{"name": "x"}, {"name": "y"}]}), field_manager="helm"
    )
    any_world.settle()

    any_world.patch(THING, "a", spec={"parts": [{"name": "x"}]})
    any_world.settle()

    (trigger,) = syncs(any_world)[0]["triggers"]
    assert (trigger["paths"], trigger.get("managers")) == (["spec.parts"], None)


@pytest.mark.parametrize("is_broken", [False, True], ids=["a transform", "any error"])
def test_a_change_that_cannot_be_described_still_triggers_its_sync(fake_world, mocker, is_broken):
    def only_names(thing):
        return thing | {"spec": {"parts": [each["name"] for each in thing["spec"]["parts"]]}}

    def build(informers):
        handler = Calling(lambda thing: seen.append(thing["spec"]["parts"]))
        return ControllerKit(handler, informers.client, informers.informer(THING, transform=only_names))

    if is_broken:
        mocker.patch("kit.informers.change.difference", side_effect=KeyError)
    seen = []
    fake_world.install(THING_CRD)
    fake_world.add(build)
    for name in "xy":
        fake_world.user.apply(fake_world.new(THING, "a", spec={"parts": [{"name": name}]}))
        fake_world.settle()

    assert seen == [["x"], ["y"]]
    assert syncs(fake_world)[0]["triggers"][0].get("paths") == (None if is_broken else ["spec.parts[0]"])


@pytest.mark.parametrize("delay", [math.inf, 1e12])
def test_a_timer_that_never_runs_out_counts_as_none(fake_world, caplog, delay):
    caplog.set_level(logging.DEBUG, "kit.controller.worker")
    add(fake_world, lambda thing: Result(requeue_after=delay))
    fake_world.create(THING, "a", spec={})
    fake_world.settle()

    assert (syncs(fake_world)[0]["next"], [each.levelname for each in caplog.records]) == ("change", ["DEBUG"])


@pytest.mark.parametrize(
    ("error", "message"),
    [
        (EventfulError("postgres://u:marker@db", Event("Warning", "NoLogin", "cannot log in")), "cannot log in"),
        (KeyError("marker"), "KeyError at test_records.py"),
        (ForbiddenError(403, "", 'admission webhook "a.example" denied the request: marker'), 'webhook "a.example"'),
    ],
)
def test_a_failures_message_says_no_more_than_its_event(fake_world, error, message):
    def sync(thing):
        raise error

    add(fake_world, sync)
    fake_world.create(THING, "a", spec={})
    fake_world.informers.deliver()
    fake_world.kits[0].step()

    kept = syncs(fake_world)[0]["message"]
    assert (message in kept, "marker" in kept) == (True, False)


def test_a_resolved_conflict_and_the_deletion_of_an_absent_object_are_no_failures(fake_world, caplog):
    def sync(thing):
        fake_world.client.delete(fake_world.new(SECRET, "absent"))
        fake_world.client.add_finalizer(thing, "example.com/a")

    caplog.set_level(logging.INFO, "kit.controller.worker")
    add(fake_world, sync)
    fake_world.create(THING, "a", spec={})
    fake_world.fail("patch things", 409)
    fake_world.settle()

    assert [each.partition(". Triggered")[0] for each in caplog.messages] == [
        "Thing default/a: deleted Secret default/absent (with no effect); updated Thing default/a (metadata.finalizers)"
    ]
