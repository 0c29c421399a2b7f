"""`--dry-run`. What depends on the server's dry runs is tested on the real API server too."""

import logging
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest

from kit import Client, ControllerKit, Manager, Result
from kit.kinds import DEPLOYMENT, POD, SERVICE
from kit.lifecycle import VerifyResponse
from kit.objects import Access, owner_reference
from kit.pipeline import Pipeline, Source, Target
from kit.runtime import NotLeaderError
from kit.testing import wait_for
from tests.support.handlers import Calling
from tests.support.kinds import CONFIG_MAP, EVENT, THING, THING_CRD
from tests.support.lifecycle import Rig as LifecycleRig
from tests.support.operators import SITE, run


@pytest.fixture
def lines(caplog):
    """The workers' log lines so far, up to their triggers."""
    caplog.set_level(logging.INFO, "kit.controller.worker")
    return lambda: [each.partition(". Triggered")[0] for each in caplog.messages if ". Triggered" in each]


def go_dry(world):
    """Start the controller again, with a manager that makes it a dry run."""
    world.settle()
    world.restart()
    Manager(world.informers, dry_run=True)


def stored(world, *kinds):
    return {each.uid: each.resource_version for kind in (*kinds, EVENT) for each in world.list(kind)}


def test_an_operators_writes_are_logged_with_their_paths_and_reach_neither_the_cluster_nor_a_cache(any_world, lines):
    wanted = {"kept": "old", "pruned": "x"}

    def function(ctx):
        for name, text in wanted.items():
            ctx.apply(CONFIG_MAP.new(name, data={"text": text}))
        ctx.status.note = wanted["kept"]
        if "added" in wanted:
            ctx.event("Hello", "hello")

    calls = run(any_world, function, owns=[CONFIG_MAP])
    any_world.create(SITE, "a", spec={})
    go_dry(any_world)
    before, wanted, ns = stored(any_world, SITE, CONFIG_MAP), {"kept": "new", "added": "x"}, any_world.namespace
    calls.clear()

    any_world.advance(3600)
    any_world.sync(SITE, "a")

    expected = (
        f"Site {ns}/a: would update ConfigMap {ns}/kept (data.text); would create ConfigMap {ns}/added; "
        f"would delete ConfigMap {ns}/pruned; would update the status of Site {ns}/a (status.note)"
    )
    assert (lines()[-2:], len(calls)) == ([expected, expected], 2)
    assert stored(any_world, SITE, CONFIG_MAP) == before


def test_no_verb_of_the_client_changes_anything(any_world):
    target = any_world.create(CONFIG_MAP, "a", data={"a": "b"}, metadata={"labels": {"a": "b"}})
    go_dry(any_world)
    client, before = any_world.client, stored(any_world, CONFIG_MAP)
    cache = any_world.informers.informer(CONFIG_MAP)
    any_world.settle()
    collection = client.resource(CONFIG_MAP).collection_path(any_world.namespace)

    client.create(any_world.new(CONFIG_MAP, "b"))
    client.update(target | {"data": {}})
    client.patch(target, {"data": {"a": "c"}})
    client.add_finalizer(target, "example.com/a")
    assert client.apply(any_world.new(CONFIG_MAP, "a", data={"a": "d"})).operation == "updated"
    assert client.delete(target)
    assert len(client.delete_collection(CONFIG_MAP, namespace=any_world.namespace, label_selector="a=b")) == 1
    client.request("POST", collection, body=any_world.new(CONFIG_MAP, "c"), query={"dryRun": ""})
    client.request("DELETE", f"{collection}/a")
    client.request("DELETE", f"{collection}/a?dryRun=", body={"dryRun": []})

    assert stored(any_world, CONFIG_MAP) == before
    assert [(each.name, each["data"]) for each in cache.list()] == [("a", {"a": "b"})]


@pytest.mark.parametrize(
    "path",
    [
        "/api/v1/namespaces/a/pods/b/proxy/x",
        "/api/v1/namespaces/a/services/b:80/proxy",
        "/api/v1/nodes/n/proxy",
        "/logs",
    ],
)
def test_a_request_of_which_the_server_has_no_dry_run_is_not_sent(fake_world, path):
    go_dry(fake_world)

    with pytest.raises(NotLeaderError, match="a dry run stops before POST"):
        fake_world.client.request("POST", path)

    assert fake_world.calls() == []


def test_a_client_that_the_handler_has_made_itself_is_dry_too(fake_world):
    own = Client(fake_world.client.transport)
    fake_world.install(THING_CRD)
    fake_world.add(lambda it: ControllerKit(Calling(lambda _: bool(own.create(wanted))), it.client, it.informer(THING)))
    go_dry(fake_world)
    wanted = fake_world.new(CONFIG_MAP, "c")
    fake_world.create(THING, "a", spec={})

    fake_world.settle()

    assert (str(fake_world.calls()[-1]), fake_world.list(CONFIG_MAP), own.is_dry_run) == (
        "create configmaps c",
        [],
        False,
    )


def test_a_sync_that_asks_for_its_next_step_at_once_does_not_spin(fake_world):
    def sync(thing):
        synced.append(fake_world.client.patch(thing, {"spec": {"number": 1}}))
        return Result(requeue_after=0)

    synced = []
    fake_world.install(THING_CRD)
    fake_world.add(lambda informers: ControllerKit(Calling(sync), informers.client, informers.informer(THING)))
    go_dry(fake_world)
    fake_world.create(THING, "a", spec={})

    fake_world.advance(1000)

    assert len(synced) == 4


@pytest.mark.parametrize(
    ("act", "step"),
    [
        (lambda ctx: ctx.outside.append("made"), "the use of ctx.outside"),
        (lambda ctx: ctx.exec("db", ["rm", "hidden"]), "POST /api/v1/namespaces/default/pods/db/exec"),
    ],
)
def test_the_context_makes_no_outside_change(fake_world, lines, act, step):
    outside = ["old"]
    fake_world.on_exec(lambda *_, **__: outside.append("ran") or "")
    fake_world.create(POD, "db", spec={"containers": [{"name": "db", "image": "db"}]})
    calls = run(fake_world, act, outside=outside, access=[Access.exec()])
    go_dry(fake_world)
    fake_world.create(SITE, "a", spec={})

    fake_world.advance(3600)

    assert (outside, len(calls), lines()) == (["old"], 1, [f"Site default/a: a dry run stops before {step}"])


def test_a_finalizer_function_is_skipped(fake_world, lines):
    finalized = []
    run(fake_world, lambda ctx: None, finalizer=finalized.append)
    fake_world.create(SITE, "a", spec={})
    go_dry(fake_world)

    fake_world.delete(SITE, "a")
    fake_world.advance(3600)

    assert (finalized, fake_world.find(SITE, "a").deleting) == ([], True)
    assert lines()[-1] == "Site default/a: a dry run stops before the finalizer function"


def test_a_child_that_would_be_recreated_is_reported_and_not_as_a_conflict(any_world, lines):
    spec = {"ports": [{"port": 80}]}
    run(
        any_world,
        lambda ctx: ctx.apply(SERVICE.new("s", spec=spec), recreate="keep-dependents") and None,
        owns=[SERVICE],
    )
    any_world.create(SITE, "a", spec={})
    go_dry(any_world)
    before, spec["clusterIP"] = stored(any_world, SERVICE), "None"

    any_world.settle()

    assert f"would delete Service {any_world.namespace}/s; a dry run stops before creating Service" in lines()[-1]
    assert stored(any_world, SERVICE) == before


@pytest.mark.parametrize(
    ("state", "found", "call"),
    [
        ("Creating", VerifyResponse.MISSING, "create"),
        ("Updating", VerifyResponse.UPDATE_REQUIRED, "update"),
        ("Terminating", VerifyResponse.READY, "delete"),
        ("Completing", VerifyResponse.READY, "the completion"),
    ],
)
def test_lifecycle_only_looks_at_what_is_outside(fake_world, lines, state, found, call):
    rig = LifecycleRig(fake_world).start().answer(verify=found)
    go_dry(fake_world)
    rig.place(state, "CUD")
    if state == "Terminating":
        fake_world.delete(rig.kind, "c")
    before = stored(fake_world, rig.kind)

    fake_world.advance(3600)

    assert (set(rig.calls()) - {"verify"}, stored(fake_world, rig.kind)) == (set(), before)
    assert lines()[-1].endswith(f"a dry run stops before calling {call}")


def test_a_pipeline_comes_to_rest_without_writing_or_withdrawing(fake_world, lines):
    def copy(thing):
        return CONFIG_MAP.new(thing.name, namespace=thing.namespace, data=thing["spec"])

    fake_world.install(THING_CRD)
    fake_world.add(lambda informers: Pipeline("copier", [Source(THING)], copy, Target(CONFIG_MAP), informers=informers))
    fake_world.create(THING, "old", spec={"text": "x"})
    go_dry(fake_world)
    fake_world.delete(THING, "old")
    fake_world.create(THING, "new", spec={"text": "x"})

    fake_world.advance(3600)

    assert [each.name for each in fake_world.list(CONFIG_MAP)] == ["old"]
    found = [each.rpartition(": ")[2] for each in lines()[1:]]
    assert sorted(found) == ["would create ConfigMap default/new", "would delete ConfigMap default/old"]


def test_the_manager_takes_no_lease_is_no_leader_and_runs_no_leaders_task(fake, new_rig):
    for name in "ab":
        fake.create(THING, name, spec={})
    rig, seen, tasks = new_rig(elect=True, shards=2, dry_run=True), [], []
    ran = threading.Event()
    rig.add(lambda thing: seen.append((rig.manager.is_leader, rig.client.is_dry_run)) or True)
    rig.manager.add_task(tasks.append)
    rig.manager.add_task(lambda stop: ran.set(), needs_lease=False)
    rig.start()

    wait_for(lambda: len(seen) == 2 and ran.is_set())
    rig.manager.stop()
    rig.running.result(60)

    assert (seen, tasks, fake.requests()) == ([(False, True)] * 2, [], ["list things"])


def test_a_takeover_lists_the_fields_that_a_child_would_lose(any_world, lines):
    kopf = "kopf.zalando.org/KopfFinalizerMarker"
    taking_over = {"replaces_managers": ["kopf"], "replaces_finalizers": [kopf], "owns": [CONFIG_MAP]}
    run(any_world, lambda ctx: ctx.apply(CONFIG_MAP.new("c", data={"a": "b"})) and None, **taking_over)
    go_dry(any_world)
    owner = any_world.create(SITE, "a", spec={}, metadata={"finalizers": [kopf]})
    marks = {"ownerReferences": [owner_reference(owner)]}
    child = any_world.new(CONFIG_MAP, "c", data={"a": "b", "extra": "x"}, metadata=marks)
    any_world.user.create(child, field_manager="kopf")
    before = stored(any_world, SITE, CONFIG_MAP)

    any_world.settle()

    (about_child,) = [each for each in lines()[-1].split("; ") if "ConfigMap" in each]
    paths = 'data.extra, metadata.labels["controller-kit/managed-by"]'
    assert about_child == f"would update ConfigMap {any_world.namespace}/c ({paths})"
    assert stored(any_world, SITE, CONFIG_MAP) == before


def test_a_change_that_needs_a_repair_is_reported_as_the_update_that_it_would_be(any_world, lines):
    pod = {"metadata": {"labels": {"a": "b"}}, "spec": {"containers": [{"name": "c", "image": "i"}]}}
    spec = {"selector": {"matchLabels": {"a": "b"}}, "template": pod}

    def function(ctx):
        ctx.apply(DEPLOYMENT.new("d", spec=spec), recreate="keep-dependents")

    run(any_world, function, owns=[DEPLOYMENT])
    any_world.create(SITE, "a", spec={})
    go_dry(any_world)
    before, spec["strategy"] = stored(any_world, DEPLOYMENT), {"type": "Recreate"}

    any_world.settle()

    paths = "spec.strategy.rollingUpdate, spec.strategy.type"
    assert lines()[-1].endswith(f"/a: would update Deployment {any_world.namespace}/d ({paths})")
    assert stored(any_world, DEPLOYMENT) == before


def test_a_stop_is_reported_even_if_it_is_caught_and_no_timer_repeats_it(fake_world, lines):
    def function(ctx):
        ctx.requeue_after(1)
        with suppress(Exception):
            ctx.apply(CONFIG_MAP.new(ctx.outside[0]))

    run(fake_world, function, outside=["c"], owns=[CONFIG_MAP])
    fake_world.create(SITE, "a", spec={})
    go_dry(fake_world)

    fake_world.advance(100)

    assert lines()[1:] == ["Site default/a: a dry run stops before the use of ctx.outside"]


def test_raw_requests_and_writes_from_other_threads_are_logged(fake_world, lines, caplog):
    def function(ctx):
        ctx.client.request("DELETE", "/api/v1/namespaces/default/configmaps/c?timeout=9s")
        with ThreadPoolExecutor() as threads:
            threads.submit(ctx.client.delete, target).result()

    caplog.set_level(logging.INFO)
    target = fake_world.create(CONFIG_MAP, "c")
    run(fake_world, function)
    go_dry(fake_world)
    fake_world.create(SITE, "a", spec={})

    fake_world.settle()

    sent = "would send DELETE /api/v1/namespaces/default/configmaps/c"
    assert (caplog.text.count(sent), lines()[0].startswith(f"Site default/a: {sent};")) == (2, True)
    assert fake_world.list(CONFIG_MAP) == [target]
