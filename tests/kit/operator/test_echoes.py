"""Which changes cause a sync, and which are only the echo of the sync's own writes."""

import pytest

from kit import Operator, TransientError
from kit.kinds import CONFIG_MAP, SECRET
from kit.objects import Access
from kit.testing import wait_for
from tests.support.operators import SITE, ready, run


def pages(ctx):
    for page in ctx.spec.pages:
        ctx.apply(CONFIG_MAP.new(page, data={"text": ctx.spec.text}))
    ctx.status.note = ctx.spec.text


def test_each_change_of_the_spec_costs_one_sync_whatever_that_sync_writes(any_world):
    calls = run(any_world, pages, owns=[CONFIG_MAP], finalizer=lambda ctx: None)
    any_world.create(SITE, "a", spec={"pages": ["one", "two"]})
    any_world.settle()
    assert len(calls) == 1

    any_world.patch(SITE, "a", spec={"pages": ["one", "three"], "text": "new"})
    any_world.settle()
    assert len(calls) == 2


def test_an_echo_that_arrives_during_the_sync_is_dropped_but_another_writers_change_is_not(fake_world):
    def function(ctx):
        pages(ctx)
        if ctx.spec.text == "race" and len(calls) == 2:
            fake_world.patch(CONFIG_MAP, "one", data={"text": "theirs"})
        fake_world.informers.deliver()

    calls = run(fake_world, function, owns=[CONFIG_MAP])
    fake_world.create(SITE, "a", spec={"pages": ["one"]})
    fake_world.settle()
    assert len(calls) == 1

    fake_world.patch(SITE, "a", spec={"text": "race"})
    fake_world.settle()
    assert len(calls) == 3
    fake_world.assert_has(CONFIG_MAP, "one", data={"text": "race"})


def test_an_echo_that_arrives_before_the_reply_is_dropped(fake_world, mocker):
    calls = run(fake_world, pages, owns=[CONFIG_MAP])
    fake_world.settle()
    send = fake_world.client.transport.request

    def deliver_first(request):
        response = send(request)
        if request.method == "PATCH":
            fake_world.informers.deliver()
        return response

    mocker.patch.object(fake_world.client.transport, "request", deliver_first)
    fake_world.create(SITE, "a", spec={"pages": ["one"]})
    fake_world.settle()

    assert (len(calls), ready(fake_world)[0]) == (1, "True")


def test_a_relist_that_joins_our_write_with_another_writers_is_no_echo(fake_world):
    def function(ctx):
        ctx.status.note = ctx.obj.labels.get("note")
        if len(calls) == 1:  # the status write that follows has to be redone on the newer version
            fake_world.hold(SITE)
            fake_world.patch(SITE, "a", metadata={"labels": {"note": "seen"}})

    calls = run(fake_world, function)
    fake_world.create(SITE, "a", spec={})
    fake_world.settle()

    fake_world.cluster.compact()
    fake_world.release(SITE)
    fake_world.advance(5)

    fake_world.assert_has(SITE, "a", status={"note": "seen"})


def test_a_write_wakes_another_object_that_reads_the_child(any_world):
    def function(ctx):
        pages(ctx)
        if not ctx.spec.pages:
            ctx.status.note = (ctx.get(CONFIG_MAP, "one") or {}).get("data", {}).get("text")

    calls = run(any_world, function, owns=[CONFIG_MAP], reads=[CONFIG_MAP])
    any_world.create(SITE, "reader", spec={})
    any_world.settle()

    any_world.create(SITE, "a", spec={"pages": ["one"]})
    any_world.settle()

    any_world.assert_has(SITE, "reader", status={"note": "hello"})
    assert [each.partition("/")[2] for each in calls] == ["reader", "a", "reader"]


READS = {
    "get": lambda ctx: int(ctx.get(CONFIG_MAP, "one") is not None),
    "list": lambda ctx: len(ctx.list(CONFIG_MAP)),
    "children": lambda ctx: len(ctx.children(CONFIG_MAP)),
}


@pytest.mark.parametrize("read", READS)
def test_a_write_that_alters_an_earlier_read_causes_one_more_sync(any_world, read):
    def function(ctx):
        ctx.status.page_count = READS[read](ctx)
        pages(ctx)

    calls = run(any_world, function, owns=[CONFIG_MAP], reads=[CONFIG_MAP])
    any_world.create(SITE, "a", spec={"pages": ["one"]})
    any_world.settle()
    any_world.assert_has(SITE, "a", status={"pageCount": 1})
    assert len(calls) == 2

    any_world.patch(SITE, "a", spec={"pages": []})
    any_world.settle()
    any_world.assert_has(SITE, "a", status={"pageCount": 0})
    assert len(calls) == 4


@pytest.mark.parametrize("read", READS)
def test_a_read_after_the_write_causes_no_further_sync(fake_world, read):
    def function(ctx):
        pages(ctx)
        ctx.status.page_count = READS[read](ctx)

    calls = run(fake_world, function, owns=[CONFIG_MAP], reads=[CONFIG_MAP])
    fake_world.create(SITE, "a", spec={"pages": ["one"]})
    fake_world.settle()

    fake_world.assert_has(SITE, "a", status={"pageCount": 1})
    assert len(calls) == 1


def test_our_own_status_never_wakes_us_even_if_we_list_our_own_kind(fake_world):
    def function(ctx):
        ctx.status.page_count += len(ctx.list(SITE))

    calls = run(fake_world, function, reads=[SITE])
    fake_world.create(SITE, "a", spec={})
    fake_world.settle()

    assert len(calls) == 1


def test_a_failing_sync_whose_status_differs_each_time_keeps_its_backoff(any_world):
    def function(ctx):
        ctx.status.page_count += 1
        raise TransientError(f"attempt {ctx.status.page_count} has failed")

    calls = run(any_world, function)
    any_world.create(SITE, "a", spec={})
    any_world.settle()
    assert len(calls) == 1

    any_world.advance(1)  # the waits double from 5 ms
    any_world.assert_has(SITE, "a", status={"pageCount": 8})


@pytest.mark.parametrize("pinned", [False, True])
def test_a_change_of_its_own_spec_through_the_client_is_synced(fake_world, pinned):
    def function(ctx):
        metadata = {"resourceVersion": ctx.obj.resource_version} if pinned else {}
        ctx.client.patch(ctx.obj, {"metadata": metadata, "spec": {"text": "filled in"}})
        ctx.status.note = ctx.spec.text

    run(fake_world, function)
    fake_world.create(SITE, "a", spec={})
    fake_world.settle()

    fake_world.assert_has(SITE, "a", status={"note": "filled in", "observedGeneration": 2})


@pytest.mark.cluster
def test_with_threads_many_objects_are_each_synced_once(real):
    calls, operator = [], Operator("threaded")

    @operator.controller(SITE, owns=[CONFIG_MAP])
    def site(ctx):
        calls.append(ctx.obj.name)
        ctx.apply(CONFIG_MAP.new(ctx.obj.name, data={"text": ctx.spec.text}))

    real.install(*operator.crds)
    real.start(*operator(real.informers))
    wanted = [f"site-{number:02}" for number in range(30)]
    for name in wanted:
        real.create(SITE, name, spec={})
    wait_for(lambda: all(ready(real, name=name) for name in wanted))

    # Each watch is in order, so once the events of these two have been seen, every echo has been seen too.
    real.create(SITE, "last", spec={})
    wait_for(lambda: ready(real, name="last"))
    real.delete(CONFIG_MAP, "last")
    wait_for(lambda: real.find(CONFIG_MAP, "last"))
    assert sorted(each for each in calls if each != "last") == wanted


@pytest.mark.parametrize("kind", [CONFIG_MAP, SECRET], ids=str)
def test_a_write_that_takes_an_object_out_of_a_list_that_was_read_causes_another_sync(any_world, kind):
    def function(ctx):
        pending = ctx.list(kind, label_selector="state=pending")
        ctx.status.page_count = len(pending)
        for each in pending:
            each.metadata["labels"]["state"] = "done"
            ctx.client.update(each)

    any_world.create(kind, "s", metadata={"labels": {"state": "pending"}})
    calls = run(any_world, function, reads=[kind], access=[Access(kind, "update")])
    any_world.create(SITE, "a", spec={})
    any_world.settle()

    assert (len(calls), any_world.find(SITE, "a")["status"]["pageCount"]) == (2, 0)


def test_a_write_to_the_synced_object_causes_another_sync_even_if_its_kind_has_no_generation(any_world):
    seen = []

    def function(ctx):
        seen.append(ctx.obj.get("data"))
        if "data" not in ctx.obj:
            ctx.client.update(ctx.obj | {"data": {"x": "1"}})

    run(any_world, function, CONFIG_MAP, access=[Access(CONFIG_MAP, "update")])
    any_world.create(CONFIG_MAP, "a")
    any_world.settle()

    assert seen == [None, {"x": "1"}]
