import functools
import re

import pytest
from prometheus_client import CollectorRegistry, Counter, Histogram
from prometheus_client.exposition import generate_latest

from benchmarks.deployment import total
from kit import Manager, PermanentError, Result, TransientError
from kit.manager.serving.server import parse_address
from kit.manager.work_series import SYNC_BUCKETS
from kit.runtime import InvalidError, TransportError
from tests.support.kinds import CONFIG_MAP, THING
from tests.support.transports import about, intercept, status


@pytest.fixture
def stepped(fake, new_rig):
    """A manager that is not run, so that the test steps its kit."""
    rig = new_rig()
    rig.client, rig.manager, rig.outcomes = fake.client, Manager(fake.informers), []

    def sync(thing):
        if isinstance(outcome := rig.outcomes.pop(0) if rig.outcomes else None, Exception):
            raise outcome
        return outcome

    rig.kit = rig.add(sync, workers=3)
    rig.text = lambda: generate_latest(rig.manager.registry).decode()
    rig.value = lambda name, /, **labels: total(rig.text(), name, **labels)
    return rig


def test_each_outcome_is_counted_as_controller_runtime_counts_it(fake, stepped, clock):
    stepped.outcomes = [True, Result(requeue_after=60), Result(requeue_after=0), None]
    stepped.outcomes += [TransientError("later"), PermanentError("never"), KeyError("bug")]
    for name in "abcdefg":
        fake.create(THING, name, spec={})
    fake.informers.deliver()
    stepped.kit.step()
    stepped.kit.enqueue("default/g")
    assert [stepped.value("workqueue_depth", priority=each) for each in ("0", "-100")] == [1, 5]
    clock.advance(3)

    while stepped.kit.step():
        pass

    value = functools.partial(stepped.value, controller="things")
    results = {
        each: value("controller_runtime_reconcile_total", result=each)
        for each in ("success", "error", "requeue", "requeue_after")
    }
    assert results == {"success": 3, "error": 3, "requeue": 1, "requeue_after": 1}
    assert [
        value(f"controller_runtime_{each}_total")
        for each in ("reconcile_errors", "terminal_reconcile_errors", "reconcile_panics")
    ] == [3, 1, 1]
    assert (value("workqueue_adds_total", name="things"), value("workqueue_retries_total")) == (8, 4)
    assert (value("workqueue_queue_duration_seconds_sum"), value("workqueue_work_duration_seconds_count")) == (18, 8)
    assert (value("controller_runtime_max_concurrent_reconciles"), value("controller_runtime_active_workers")) == (3, 0)


def test_the_times_of_syncs_are_shown_as_the_librarys_own_histogram_shows_them(fake, stepped, clock):
    name, registry = "controller_runtime_reconcile_time_seconds", CollectorRegistry()
    expected = Histogram(name, "", ["controller"], buckets=SYNC_BUCKETS, registry=registry).labels("things")
    stepped.kit.handler.sync = lambda thing: clock.advance(float(thing["spec"]["text"]))
    for number, seconds in enumerate([0, 0.125, 0.25, 0.25, 60, 61]):  # 0.25 and 60 are the bounds of buckets
        fake.create(THING, f"t{number}", spec={"text": str(seconds)})
        expected.observe(seconds)

    fake.start(stepped.kit)

    def lines(text):
        return [line for line in text.splitlines() if line.startswith(name) and "_created" not in line]

    assert lines(stepped.text()) == lines(generate_latest(registry).decode())


def test_a_refusal_that_is_retried_is_no_terminal_error(fake, stepped):
    stepped.outcomes = [InvalidError(422)]
    fake.create(THING, "a", spec={})

    fake.start(stepped.kit)

    counts = [stepped.value(f"controller_runtime_{each}reconcile_errors_total") for each in ("", "terminal_")]
    assert counts == [1, 0]


def test_a_fight_is_counted_by_field_and_manager_in_a_limited_number_of_series(fake, stepped, mocker):
    mocker.patch("kit.manager.work_series.MOST_FIGHT_SERIES", 1)
    stepped.kit.handler.sync = lambda thing: (
        fake.client.apply(fake.new(THING, "a", spec={"number": 1, "text": "a"})).changed
    )
    fake.create(THING, "a", spec={})
    fake.start(stepped.kit)

    for _ in range(11):
        fake.patch(THING, "a", spec={"number": 2, "text": "b"})
        fake.settle()

    assert re.findall("^controller_kit_field_fights_total(.*)", stepped.text(), re.MULTILINE) == [
        '{controller="things",field="spec.number",kind="Thing",manager="user"} 1.0',
        '{controller="things",field="other",kind="Thing",manager="other"} 1.0',
    ]


def test_the_buckets_of_sync_times_are_controller_runtimes(stepped):
    bounds = re.findall(r'reconcile_time_seconds_bucket.*le="([^"]+)"', stepped.text())

    assert " ".join(each.removesuffix(".0") for each in bounds) == (
        "0.005 0.01 0.025 0.05 0.1 0.15 0.2 0.25 0.3 0.35 0.4 0.45 0.5 0.6 0.7 0.8 0.9 1 1.25 1.5 1.75 2 2.5 3 3.5 4 "
        "4.5 5 6 7 8 9 10 15 20 25 30 40 50 60 +Inf"
    )


def test_each_attempt_at_a_request_is_counted(fake, stepped, mocker):
    intercept(
        mocker, fake.client, about("configmaps"), status(429, retry_after="1"), TransportError("cut", dropped=True)
    )

    fake.client.list(CONFIG_MAP)

    codes = ("429", "<error>", "200")
    assert [stepped.value("rest_client_requests_total", method="GET", code=each) for each in codes] == [1, 1, 2]
    assert [stepped.value("rest_client_request_retries_total", verb="GET", code=each) for each in codes] == [0, 1, 1]
    assert stepped.value("rest_client_request_duration_seconds_count") == 4


def test_each_informer_tells_its_objects_and_the_age_of_its_last_contact(fake, stepped, clock, mocker):
    fake.informers.informer(THING, label_selector="colour=red")
    fake.create(THING, "a", spec={})
    fake.informers.deliver()
    intercept(mocker, fake.client, about("things"), *[TransportError("down")] * 9, method="stream")
    clock.advance(40)
    fake.create(THING, "b", spec={})
    fake.informers.deliver()

    def of(name):
        return [stepped.value(f"controller_kit_informer_{name}", kind="Thing", index=each) for each in "01"]

    assert (of("objects"), of("last_contact_age_seconds")) == ([2, 0], [0, 40])


def test_objects_add_no_series(fake, stepped):
    def series_after(name):
        stepped.outcomes = [PermanentError(name)]
        fake.create(THING, name, spec={})
        fake.informers.settle(stepped.kit)
        return [line.rpartition(" ")[0] for line in stepped.text().splitlines()]

    assert series_after("first") == series_after("second")
    assert "_created" not in stepped.text()


def test_a_programs_own_metrics_are_served_too(new_rig):
    rig = new_rig()
    Counter("widgets_painted", "Widgets.", registry=rig.manager.registry).inc()

    rig.start()

    assert total(rig.get("/metrics")[1], "widgets_painted_total") == 1
    assert rig.get("/metrics", server="/healthz")[0] == 404


@pytest.mark.parametrize(
    ("path", "code", "body"),
    [
        ("/healthz", 200, "ok"),
        ("/healthz?verbose", 200, "[+]running ok\n[+]disk ok\nhealthz check passed\n"),
        ("/readyz", 500, "[+]caches ok\n[+]not-stopping ok\n[-]db failed: reason withheld\nreadyz check failed\n"),
        ("/readyz?exclude=db", 200, "ok"),
        ("/readyz/caches", 200, "ok"),
        ("/readyz/db", 500, "[-]db failed: reason withheld\nreadyz check failed\n"),
        ("/readyz/other", 404, "not found\n"),
    ],
    ids=lambda value: value if str(value).startswith("/") else "",
)
def test_probes(new_rig, path, code, body):
    rig = new_rig()
    rig.manager.add_health_check("disk", lambda: None)
    rig.manager.add_ready_check("db", lambda: {}["password"])

    rig.start()

    assert rig.get(path) == (code, body)


@pytest.mark.parametrize(
    ("text", "address"), [("0", None), ("", None), (":80", ("", 80)), ("[::1]:80", ("::1", 80)), ("a.b:0", ("a.b", 0))]
)
def test_addresses_read_as_in_go(text, address):
    assert parse_address(text) == address


@pytest.mark.parametrize("text", ["80", "host", "host:", ":65536", ":-1", "::1:80", ":٨٠"])
def test_other_text_is_no_address(text):
    with pytest.raises(ValueError, match="is not an address such as :8080"):
        parse_address(text)
