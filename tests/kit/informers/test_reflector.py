import json
import logging

import pytest

from kit import Kind
from kit.client import Response
from kit.objects import custom_resource_definition
from kit.runtime import CacheSyncError, TransportError
from tests.support.kinds import CONFIG_MAP, THING, ThingSpec
from tests.support.transports import Chunks, about, intercept, status


def verbs(fake):
    return [call.verb for call in fake.calls() if call.resource]


@pytest.fixture
def full_lists(fake, mocker):
    return intercept(mocker, fake.client, lambda request: request.query.get("limit", "1") != "1")


def wait_out_backoff(fake):
    fake.informers.deliver()
    fake.cluster.clock.advance(2)
    fake.informers.deliver()


def test_after_410_a_relist_tells_what_was_missed_and_nothing_else(fake, caplog):
    informer, heard = fake.informers.informer(THING), []
    made = {name: fake.create(THING, name, spec={"text": name}) for name in ("changed", "deleted", "replaced", "same")}
    fake.start()
    informer.subscribe(lambda change: change.initial or heard.append((change.type, change.object["spec"].get("text"))))

    fake.user.patch(made["changed"], {"spec": {"text": "changed again"}})
    fake.user.delete(made["deleted"])
    fake.user.delete(made["replaced"])
    fake.create(THING, "replaced", spec={"text": "successor"})
    fake.cluster.compact()
    wait_out_backoff(fake)

    assert heard == [
        ("deleted", "deleted"),
        ("updated", "changed again"),
        ("deleted", "replaced"),
        ("added", "successor"),
    ]
    assert verbs(fake) == ["list", "watch", "list", "watch"]
    assert not [record for record in caplog.records if record.levelno > logging.DEBUG]


def test_a_bookmark_moves_the_watch_on_so_that_a_quiet_kind_needs_no_relist(fake, clock, full_lists):
    fake.informers.informer(THING).subscribe(pytest.fail)
    fake.start()
    fake.create(CONFIG_MAP, "unrelated")

    clock.advance(75)
    fake.informers.informer(THING).step()  # the bookmark
    fake.cluster.compact()
    wait_out_backoff(fake)

    assert (verbs(fake).count("watch"), len(full_lists)) == (2, 1)


@pytest.mark.parametrize(
    ("answer", "lists"),
    [
        (TransportError("refused"), 1),
        (status(429), 1),
        (Response(200, stream=Chunks(TransportError("reset", dropped=True))), 1),
        (Response(200, stream=Chunks(b'{"type": "ERROR", "object": {"code": 429}}\n')), 1),
        (status(410), 2),
        (status(500), 2),
        (Response(200, stream=Chunks()), 2),
    ],
    ids=["refused", "429", "reset", "429 in the stream", "410", "500", "ended at once"],
)
def test_a_failed_watch_is_resumed_or_relisted(fake, mocker, full_lists, answer, lists):
    informer = fake.informers.informer(THING)
    intercept(mocker, fake.client, about("things"), answer, method="stream")
    fake.informers.deliver()
    fake.create(THING, "meanwhile", spec={})

    wait_out_backoff(fake)

    assert (len(full_lists), len(informer.list())) == (lists, 1)


def test_backoff_doubles_to_thirty_seconds_with_jitter_and_resets_after_calm(fake, mocker, clock, caplog):
    mocker.patch.object(clock, "random", return_value=0.5)
    informer = fake.informers.informer(THING)
    intercept(mocker, fake.client, about("things"), *[status(503)] * 9)

    for pause in [60] * 7 + [120, 0]:
        informer.step()
        clock.advance(pause)

    waits = [message.rpartition(" ")[2] for message in caplog.messages]
    assert waits == ["1.2s", "2.4s", "4.8s", "9.6s", "19.2s", "38.4s", "45.0s", "45.0s", "1.2s"]


def test_a_list_that_fails_half_way_changes_nothing(fake, mocker):
    mocker.patch("kit.client.core.PAGE", 1)
    informer = fake.informers.informer(THING)
    fake.create(THING, "old", spec={})
    fake.start()
    fake.create(THING, "new", spec={})
    fake.cluster.compact()
    intercept(mocker, fake.client, lambda request: "continue" in request.query, status(500))

    wait_out_backoff(fake)

    assert [each.name for each in informer.list()] == ["old"]


def test_a_kind_that_is_not_served_is_named_and_picked_up_once_it_is(fake, caplog):
    late = Kind("test.example/v1", "Late")
    informer = fake.informers.informer(late)
    fake.informers.deliver()
    assert "install its CustomResourceDefinition" in caplog.text
    with pytest.raises(CacheSyncError, match=r"did not fill in 0\.5s\. Late: the API server does not serve Late"):
        fake.informers.wait_for_sync(0.5)

    fake.cluster.install(custom_resource_definition(late, plural="lates", spec=ThingSpec))
    wait_out_backoff(fake)

    assert informer.has_synced


def test_by_default_no_watch_may_stay_silent_for_90_seconds(fake, clock, mocker):
    opened = intercept(mocker, fake.client, about("things"), method="stream")
    fake.informers.informer(THING)

    for _ in range(200):
        fake.informers.deliver()
        clock.advance(100)

    assert (len(opened), max(each.timeout for each in opened)) == (200, 84)


def test_a_silent_watch_is_replaced_at_once_whatever_failed_before(fake, clock, mocker, caplog):
    silent = Response(200, stream=Chunks(None, TransportError("no answer in time")))
    opened = intercept(mocker, fake.client, about("things"), status(500), silent, method="stream")
    fake.informers.informer(THING)
    wait_out_backoff(fake)
    clock.advance(80)

    fake.informers.deliver()

    assert (len(opened), caplog.messages[-1]) == (3, "the watch of Thing (test.example/v1) broke: no answer in time")


def test_a_relist_never_holds_two_copies_of_what_has_not_changed(fake, mocker):
    informer = fake.informers.informer(THING)
    made = [fake.create(THING, name, spec={}) for name in "ab"]
    fake.start()
    before, replace = informer._store.watched(), mocker.spy(informer._store.parts[0], "replace")

    fake.user.patch(made[1], {"spec": {"text": "new"}})
    fake.cluster.compact()
    wait_out_backoff(fake)

    assert [new is old for (_, new), old in zip(replace.call_args.args[0], before, strict=True)] == [True, False]


def test_a_list_is_cached_whole_however_its_json_is_written(fake, mocker):
    item = r'{"spec" :{"text":"\u003c\"Apply\"\t"}, "metadata":{"name":"\u0061","namespace":"b","managedFields":null}}'
    page = f'{{"items": [{{"metadata": null}},\n\t{item}], "metadata": {{"resourceVersion": "1"}}}}'
    intercept(mocker, fake.client, about("things"), Response(200, page.encode()))
    informer = fake.informers.informer(THING)

    informer.step()

    assert informer.get("a", namespace="b") == THING.new("a", namespace="b", spec={"text": '<"Apply"\t'})


def test_an_api_with_no_resource_versions_is_polled_and_its_changes_are_told(fake, mocker, clock, caplog):
    def usage(cpu):
        items = [{"metadata": {"name": name, "namespace": "default"}, "cpu": n} for name, n in (("a", cpu), ("b", 0))]
        return Response(200, json.dumps({"metadata": {}, "items": items}).encode())

    intercept(mocker, fake.client, about("things"), usage(1), usage(1), usage(2))
    informer, heard = fake.informers.informer(THING), []
    informer.subscribe(lambda change: heard.append((change.type, change.key, change.object["cpu"], change.resync)))

    for _ in range(3):
        fake.informers.deliver()
        clock.advance(60)

    assert heard[2:] == [("updated", "default/a", 2, False)]
    assert not [record for record in caplog.records if record.levelno > logging.INFO]


def test_an_object_that_is_too_deep_does_not_take_a_readable_one_on_its_page_with_it(fake, mocker, caplog):
    def item(name, depth):
        return f'{{"metadata": {{"name": "{name}", "namespace": "n"}}, "s": "}}]", "k": {"[" * depth}{"]" * depth}}}'

    items = ",".join([item("before", 250), item("abyss", 1500), item("after", 250)])
    page = Response(200, f'{{"items": [{items}], "metadata": {{"resourceVersion": "1"}}}}'.encode())
    intercept(mocker, fake.client, about("things"), page, page)
    informer, deep = fake.informers.informer(THING), json.loads(item("", 250))["k"]

    informer.step()

    assert [informer.get(name, namespace="n")["k"] for name in ("before", "after")] == [deep, deep]
    assert len(informer.list()) + caplog.text.count("n/abyss is ignored") == 3  # newer Pythons can read it
    assert [each["k"] == deep for each in fake.client.list(THING)] == [True, False, True]
