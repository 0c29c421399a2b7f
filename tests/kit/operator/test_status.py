"""Ready, the other conditions, the typed status, and what may be said about a failure."""

import dataclasses
import logging
from urllib.parse import quote

import pydantic
import pytest
from msgspec import Struct

from events import Event
from kit import CustomResource, Kind, PermanentError, TransientError
from kit.kinds import CONFIG_MAP, DEPLOYMENT, JOB, POD, SECRET, SERVICE
from kit.objects import custom_resource_definition
from tests.support.built_in_fields import SUBJECTS
from tests.support.kinds import REPORTED, THING, all_crds
from tests.support.operators import SITE, SiteSpec, SiteStatus, conditions, forget_writes, ready, run

NOW = "2026-01-01T00:00:00Z"
THEIRS = {"type": "Theirs", "status": "True", "reason": "Fine", "message": "", "lastTransitionTime": NOW}


def gates(ctx):
    ctx.status.note = ctx.spec.text
    ctx.condition("Early", True)
    ctx.require("Running", not ctx.spec.paused, "it is paused")
    if ctx.spec.text == "fail":
        raise PermanentError("that text is refused")
    if ctx.spec.pages:
        ctx.condition("HasPages", False, "only one", reason="TooFew")


def test_ready_is_true_only_for_the_generation_for_which_the_function_has_returned(any_world):
    run(any_world, gates)
    site = any_world.create(SITE, "a", spec={"pages": ["one"]})
    any_world.settle()
    assert conditions(any_world) == {"Early": "True", "Running": "True", "HasPages": "False", "Ready": "True"}

    any_world.patch(SITE, "a", spec={"paused": True})
    any_world.settle()
    assert conditions(any_world) == {"Early": "True", "Running": "False", "HasPages": "Unknown", "Ready": "False"}
    assert ready(any_world) == ("False", "Waiting", "it is paused")
    any_world.assert_events(site)

    any_world.patch(SITE, "a", spec={"paused": False, "text": "fail"})
    any_world.settle()
    assert ready(any_world) == ("False", "SyncFailed", "that text is refused")
    any_world.assert_has(SITE, "a", status={"note": "fail"})

    any_world.patch(SITE, "a", spec={"text": "fine", "pages": []})
    any_world.settle()
    assert conditions(any_world) == {"Early": "True", "Running": "True", "Ready": "True"}
    status = any_world.find(SITE, "a")["status"]
    assert {each["observedGeneration"] for each in (status, *status["conditions"])} == {4}


def test_the_first_failure_records_a_warning_and_is_retried(fake_world):
    def function(ctx):
        if len(calls) == 1:
            raise TransientError("the cloud is down")

    calls = run(fake_world, function)
    site = fake_world.create(SITE, "a", spec={})
    fake_world.settle()
    fake_world.assert_events(site, Event("Warning", "SyncFailed", "the cloud is down"))

    fake_world.advance(1)
    assert ready(fake_world) == ("True", "Synced", "")


def test_a_spec_that_does_not_fit_is_reported_and_the_function_is_not_called(any_world):
    class Strict(SiteSpec):
        text: int = 0

    calls = run(any_world, gates, CustomResource(SITE.api_version, SITE.name, spec=Strict, crd=SITE.crd))
    any_world.create(SITE, "a", spec={"text": "words"})
    any_world.advance(600)

    assert (calls, ready(any_world)) == ([], ("False", "InvalidSpec", "spec.text: Expected `int`, got `str`"))


def test_the_status_is_written_once_and_others_fields_and_conditions_survive(any_world):
    def function(ctx):
        ctx.status.by_region = (ctx.status.by_region or {}) | {"ours": ctx.spec.text}

    run(any_world, function)
    site = any_world.create(SITE, "a", spec={})
    theirs = {"note": "theirs", "byRegion": {"theirs": "x"}, "conditions": [THEIRS]}
    any_world.user.apply_status(site, theirs, field_manager="other")
    any_world.settle()
    any_world.assert_writes("patch sites/status a")
    any_world.assert_has(SITE, "a", status={"note": "theirs", "byRegion": {"theirs": "x", "ours": "hello"}})
    assert conditions(any_world) == {"Theirs": "True", "Ready": "True"}

    any_world.user.apply_status(site, {}, field_manager="other")
    any_world.settle()
    any_world.assert_writes()
    assert any_world.assert_has(SITE, "a", status={"note": None})["status"]["byRegion"] == {"ours": "hello"}


def test_a_status_field_stays_until_the_function_clears_it_whoever_wrote_it(any_world):
    def function(ctx):
        if ctx.spec.text == "set":
            ctx.status.note = "ours"
        if ctx.spec.text == "clear":
            ctx.status.note = ctx.status.by_region = None

    run(any_world, function)
    any_world.create(SITE, "a", spec={"text": "set"})
    any_world.patch(SITE, "a", status={"byRegion": {"by": "hand"}})

    for text, note, regions in (
        ("set", "ours", {"by": "hand"}),
        ("idle", "ours", {"by": "hand"}),
        ("clear", None, None),
    ):
        any_world.patch(SITE, "a", spec={"text": text})
        any_world.settle()
        any_world.assert_has(SITE, "a", status={"note": note, "byRegion": regions})


@pytest.mark.parametrize("value", ["many", object()], ids=["refused", "not JSON"])
def test_ready_turns_false_if_the_functions_own_status_cannot_be_stored(any_world, value):
    def function(ctx):
        ctx.status.page_count = value if ctx.spec.paused else 1

    run(any_world, function)
    any_world.create(SITE, "a", spec={})
    any_world.settle()

    any_world.patch(SITE, "a", spec={"paused": True})
    with pytest.raises(Exception, match=r"pageCount|no JSON form"):
        any_world.sync(SITE, "a")

    any_world.assert_has(
        SITE, "a", status={"pageCount": 1, "observedGeneration": 2, "conditions": [{"status": "False"}]}
    )


def test_a_stored_field_that_no_longer_fits_gets_its_default(fake_world):
    class Newer(SiteStatus):
        note: int | None = None

    seen = []
    kind = CustomResource(SITE.api_version, SITE.name, spec=SiteSpec, status=Newer, crd=SITE.crd)
    run(fake_world, lambda ctx: seen.append(ctx.status), kind)
    fake_world.create(SITE, "a", spec={})
    fake_world.patch(SITE, "a", status={"note": "text", "pageCount": 3})
    fake_world.settle()

    assert seen == [Newer(page_count=3)]


class Range(Struct, omit_defaults=True):
    low: int = 0
    high: int | None = 9
    tags: set[str] = set()

    def __post_init__(self):
        if self.high is not None and self.low > self.high:
            raise ValueError("low is above high")


RANGED = CustomResource("operator.test/v1", "Ranged", spec=SiteSpec, status=Range)


def test_a_stored_status_that_its_own_validator_refuses_blocks_nothing(fake_world):
    seen = []
    run(fake_world, lambda ctx: seen.append((ctx.status.low, ctx.status.high)), RANGED)
    fake_world.create(RANGED, "a", spec={})
    fake_world.patch(RANGED, "a", status={"low": 5, "high": 3})
    fake_world.settle()

    assert (seen in ([(5, 9)], [(0, 3)]), ready(fake_world, RANGED)[0]) == (True, "True")


def test_defaults_cleared_fields_sets_and_the_order_of_conditions_cause_no_further_write(any_world):
    def function(ctx):
        ctx.status.high, ctx.status.tags = None, {"tags", "in", "any", "order"}
        for type in ("Zebra", "Apple"):
            ctx.require(type, type == "Zebra")

    run(any_world, function, RANGED)
    any_world.create(RANGED, "a", spec={})
    any_world.settle()
    any_world.assert_has(RANGED, "a", status={"high": None, "tags": ["any", "in", "order", "tags"]})
    forget_writes(any_world)

    any_world.restart()
    any_world.settle()

    any_world.assert_writes()


def test_a_nested_field_that_the_type_does_not_know_survives(any_world):
    class Known(Struct):
        ours: str | None = None

    class Nested(Struct, rename="camel"):
        by_region: Known | None = None

    def function(ctx):
        ctx.status.by_region.ours = "new"

    run(any_world, function, CustomResource(SITE.api_version, SITE.name, spec=SiteSpec, status=Nested, crd=SITE.crd))
    any_world.create(SITE, "a", spec={})
    any_world.patch(SITE, "a", status={"byRegion": {"ours": "old", "theirs": "kept"}})
    any_world.settle()

    any_world.assert_has(SITE, "a", status={"byRegion": {"ours": "new", "theirs": "kept"}})


@dataclasses.dataclass
class PlainSpec:
    text: str


@dataclasses.dataclass
class PlainStatus:
    seen: list[str] = dataclasses.field(default_factory=list)


class CheckedSpec(pydantic.BaseModel):
    text: str


class CheckedStatus(pydantic.BaseModel):
    seen: list[str] = []


@pytest.mark.parametrize(("spec", "status"), [(PlainSpec, PlainStatus), (CheckedSpec, CheckedStatus)])
def test_the_types_may_be_dataclasses_or_pydantic_models(any_world, spec, status):
    kind = CustomResource("operator.test/v1", spec.__name__, spec=spec, status=status)
    run(any_world, lambda ctx: ctx.status.seen.append(ctx.spec.text), kind)
    any_world.create(kind, "a", spec={"text": "one"})
    any_world.settle()

    any_world.patch(kind, "a", spec={"text": "two"})
    any_world.settle()

    any_world.assert_has(kind, "a", status={"seen": ["one", "two"]})


def test_with_an_existing_crd_only_the_fields_that_it_declares_are_written(any_world, caplog):
    crd = next(each for each in all_crds() if each["spec"]["names"]["kind"] == THING.name)
    thing = CustomResource(THING.api_version, THING.name, spec=SiteSpec, status=SiteStatus, crd=crd)
    run(any_world, gates, thing)
    obj = any_world.create(THING, "a", spec={"text": "hi"})
    any_world.settle()

    assert any_world.find(THING, "a")["status"] == {"note": "hi"}
    assert "does not declare status.pageCount, byRegion" in caplog.text
    any_world.assert_events(obj)


def test_with_a_schemaless_status_as_kopf_has_it_unreached_conditions_become_unknown(any_world):
    kind = Kind("operator.test/v1", "Loose")
    crd = custom_resource_definition(kind, plural="looses", spec=SiteSpec, status=SiteStatus)
    schema = crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]
    schema["properties"]["status"] = {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
    run(any_world, gates, CustomResource(kind.api_version, kind.name, spec=SiteSpec, status=SiteStatus, crd=crd))
    any_world.create(kind, "a", spec={"pages": ["one"]})
    any_world.patch(kind, "a", status={"kopf": {"progress": {}}, "conditions": [THEIRS]})
    any_world.settle()

    any_world.patch(kind, "a", spec={"paused": True})
    any_world.settle()
    forget_writes(any_world)
    any_world.restart()
    any_world.settle()

    expected = {"Theirs": "True", "Early": "True", "Running": "False", "HasPages": "Unknown", "Ready": "False"}
    assert conditions(any_world, kind) == expected
    any_world.assert_writes()


def test_a_plain_kind_gets_no_status_and_its_failures_are_events(any_world):
    def function(ctx):
        ctx.require("Filled", "data" in ctx.obj, "it has no data")
        ctx.apply(SECRET.new(ctx.obj.name, stringData=ctx.obj["data"]))
        if "bad" in ctx.obj["data"]:
            raise PermanentError("that key is refused")

    run(any_world, function, CONFIG_MAP, owns=[SECRET])
    config = any_world.create(CONFIG_MAP, "a")
    any_world.settle()
    any_world.patch(CONFIG_MAP, "a", data={"bad": "x"})
    any_world.settle()

    any_world.assert_writes("patch secrets a")
    any_world.assert_events(config, Event("Normal", "Waiting", "it has no data"), "SyncFailed")


POD_SPEC = {"containers": [{"name": "main", "image": "web"}], "restartPolicy": "Never"}
ROLLED_OUT = {"observedGeneration": 1, "replicas": 1, "updatedReplicas": 1, "availableReplicas": 1}
READY = THEIRS | {"type": "Ready"}
VALID = {subject.kind: subject.base for subject in SUBJECTS}


@pytest.mark.parametrize(
    ("kind", "status", "problem"),
    [
        (DEPLOYMENT, {}, "Deployment x: its controller has not seen this spec yet"),
        (DEPLOYMENT, ROLLED_OUT | {"availableReplicas": 0}, "Deployment x: 0 of 1 Pods are available"),
        (DEPLOYMENT, ROLLED_OUT, None),
        (JOB, {"active": 1}, "Job x is running: 1 active, 0 succeeded, 0 failed"),
        (JOB, {"conditions": [{"type": "Failed", "status": "True", "reason": "Limit"}]}, "Job x has failed: Limit"),
        (JOB, {"conditions": [{"type": "Complete", "status": "True"}]}, None),
        (POD, {}, "Pod x has no Ready condition yet"),
        (POD, {"conditions": [{"type": "Ready", "status": "True"}]}, None),
        (REPORTED, {}, "Reported x has no Ready condition yet"),
        (REPORTED, {"conditions": [READY | {"status": "False", "message": "no"}]}, "Reported x is not ready: no"),
        (REPORTED, {"conditions": [READY | {"observedGeneration": 0}]}, "Reported x: its controller has not seen"),
        (REPORTED, {"conditions": [READY | {"observedGeneration": 1}]}, None),
        (REPORTED, {"conditions": [READY]}, None),
        (SERVICE, {}, None),
        (Kind("test.example/v1", "GlobalThing"), {}, None),
    ],
)
def test_require_judges_an_object_by_its_kind(fake_world, kind, status, problem):
    fake_world.install(*all_crds())
    run(fake_world, lambda ctx: ctx.require("Up", ctx.get(kind, "x")) and None, reads=[kind])
    fake_world.create(SITE, "a", spec={})
    fake_world.settle()
    assert ready(fake_world) == ("False", "Waiting", "waiting for Up")

    fake_world.create(kind, "x", **VALID.get(kind, {"spec": {}}))
    if status:
        fake_world.patch(kind, "x", status=status)
    fake_world.settle()

    assert ready(fake_world)[0] == str(problem is None)
    assert ready(fake_world)[2].startswith(problem or "")


def test_the_soonest_timer_wins_and_holds_while_the_sync_waits(fake_world):
    def function(ctx):
        for seconds in (300, 60, 120):
            ctx.requeue_after(seconds)
        ctx.require("Up", False)

    calls = run(fake_world, function)
    fake_world.create(SITE, "a", spec={})
    fake_world.advance(59)
    assert len(calls) == 1
    fake_world.advance(62)
    assert len(calls) == 3


def test_a_timer_limits_the_backoff_but_cannot_make_a_failure_loop(fake_world):
    def function(ctx):
        ctx.requeue_after(0)
        raise TransientError("down")

    calls = run(fake_world, function)
    fake_world.create(SITE, "a", spec={})
    fake_world.advance(10)
    before = len(calls)
    fake_world.advance(10)

    assert len(calls) - before == 10


def leak_by_bug(ctx, password):
    int(password)


def leak_by_error(ctx, password):
    raise PermanentError(f"cannot log in with {password!r}")


def leak_by_refusal(ctx, password):
    ctx.apply(CONFIG_MAP.new("x", data={password: ""}))


def leak_by_condition(ctx, password):
    ctx.event("Tried", f"tried {password}", warning=True)
    ctx.require("LoggedIn", False, f"{password} is wrong")


@pytest.mark.parametrize("leak", [leak_by_bug, leak_by_error, leak_by_refusal, leak_by_condition])
@pytest.mark.parametrize("source", ["get", "once", "client", "url"])
def test_a_secrets_value_reaches_no_condition_event_or_log(any_world, caplog, leak, source):
    password = "hunter 2\\secret"

    def function(ctx):
        if source == "get":
            ctx.get(SECRET, "theirs")
        elif source == "client":
            ctx.client.get(SECRET, "theirs", namespace=ctx.obj.namespace)
        elif source == "url":
            ctx.once(SECRET.new("ours", stringData={"url": f"postgres://admin:{quote(password)}@db/shop"}))
        else:
            ctx.once(SECRET.new("ours", stringData={"password": password}))
        leak(ctx, password)

    caplog.set_level(logging.DEBUG, "kit")
    run(any_world, function, owns=[CONFIG_MAP, SECRET], reads=[SECRET])
    any_world.create(SECRET, "theirs", stringData={"password": password})
    site = any_world.create(SITE, "a", spec={})
    any_world.informers.deliver()
    any_world.kits[0].step()
    any_world.settle()

    assert (ready(any_world)[0], len(any_world.events(site))) == ("False", 1)
    assert "hunter" not in f"{any_world.find(SITE, 'a')['status']} {any_world.events(site)} {caplog.text}"


def test_clearing_a_map_keeps_a_key_that_another_writer_adds_during_the_sync(any_world):
    def function(ctx):
        if ctx.spec.paused and "old" in ctx.status.by_region:
            any_world.user.patch(ctx.obj, {"status": {"byRegion": {"new": "theirs"}}}, subresource="status")
            ctx.status.by_region = None

    run(any_world, function)
    site = any_world.create(SITE, "a", spec={})
    any_world.user.patch(site, {"status": {"byRegion": {"old": "theirs"}}}, subresource="status")
    any_world.patch(SITE, "a", spec={"paused": True})
    any_world.settle()

    assert any_world.find(SITE, "a")["status"]["byRegion"] == {"new": "theirs"}
