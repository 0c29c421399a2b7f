"""`get` and `list`: what they return, what wakes their reader, and what is kept of Secrets."""

import base64

import pytest
from kubernetes.client import V1LabelSelector

from kit import Kind, Operator
from kit.kinds import CONFIG_MAP, NAMESPACE, SECRET
from kit.objects import custom_resource_definition
from kit.operator import Owns, Reads, secret_data
from kit.testing import FakeInformers
from tests.support.operators import FLEET, SITE, SiteSpec, names, ready, requests, run


def test_a_get_is_tracked_even_when_the_object_is_absent_and_no_other_change_wakes_it(any_world):
    def function(ctx):
        ctx.status.note = (ctx.get(CONFIG_MAP, ctx.spec.text) or {}).get("data", {}).get("note")

    calls = run(any_world, function, reads=[CONFIG_MAP])
    any_world.create(SITE, "a", spec={"text": "first"})
    any_world.settle()

    any_world.create(CONFIG_MAP, "first", data={"note": "here"})
    any_world.create(CONFIG_MAP, "second", data={"note": "there"})
    any_world.settle()
    any_world.assert_has(SITE, "a", status={"note": "here"})
    assert len(calls) == 2

    any_world.patch(SITE, "a", spec={"text": "second"})
    any_world.settle()
    any_world.delete(CONFIG_MAP, "first")
    any_world.settle()
    assert len(calls) == 3

    any_world.delete(CONFIG_MAP, "second")
    any_world.settle()
    any_world.assert_has(SITE, "a", status={"note": None})


@pytest.mark.parametrize("selector", ["site=a", {"site": "a"}, V1LabelSelector(match_labels={"site": "a"})])
def test_a_list_follows_objects_into_and_out_of_its_selector(fake_world, selector):
    def function(ctx):
        ctx.status.page_count = len(ctx.list(CONFIG_MAP, label_selector=selector))

    calls = run(fake_world, function, reads=[CONFIG_MAP])
    fake_world.create(SITE, "a", spec={})
    fake_world.create(NAMESPACE, "elsewhere")
    fake_world.settle()
    fake_world.create(CONFIG_MAP, "page", metadata={"labels": {"site": "b"}})
    fake_world.create(CONFIG_MAP, "page", namespace="elsewhere", metadata={"labels": {"site": "a"}})

    for label, count, syncs in (("c", 0, 1), ("a", 1, 2), ("b", 0, 3)):
        fake_world.patch(CONFIG_MAP, "page", metadata={"labels": {"site": label}})
        fake_world.settle()
        assert (fake_world.find(SITE, "a")["status"]["pageCount"], len(calls)) == (count, syncs)


def test_an_entrys_selector_narrows_its_cache(fake_world):
    seen = []
    reads = [Reads(CONFIG_MAP, label_selector="shared")]
    run(fake_world, lambda ctx: seen.extend(each.name for each in ctx.list(CONFIG_MAP)), reads=reads)
    fake_world.create(CONFIG_MAP, "in", metadata={"labels": {"shared": ""}})
    fake_world.create(CONFIG_MAP, "out")
    fake_world.create(SITE, "a", spec={})
    fake_world.settle()

    assert seen == ["in"]


def test_the_selector_of_the_primary_kind_does_not_narrow_what_is_read(fake_world):
    operator = Operator("narrow")

    @operator.controller(SITE, reads=[SITE])
    def site(ctx):
        ctx.status.page_count = len(ctx.list(SITE))

    fake_world.install(SITE.crd)
    fake_world.create(SITE, "a", spec={}, metadata={"labels": {"mine": ""}})
    fake_world.create(SITE, "b", spec={})
    informers = FakeInformers(fake_world.client, label_selectors={SITE: "mine"})
    informers.settle(*operator(informers))

    assert [each.get("status", {}).get("pageCount") for each in fake_world.list(SITE)] == [2, None]


@pytest.mark.parametrize(
    "function",
    [
        lambda ctx: ctx.get(CONFIG_MAP, "x", namespace="other"),
        lambda ctx: ctx.list(CONFIG_MAP, namespace="other"),
        lambda ctx: ctx.apply(CONFIG_MAP.new("x", namespace="other")),
    ],
    ids=["get", "list", "apply"],
)
def test_a_namespace_that_is_not_watched_is_an_error_and_not_an_absence(fake_world, function):
    operator = Operator("narrow")
    operator.controller(SITE, owns=[CONFIG_MAP], reads=[CONFIG_MAP])(function)
    fake_world.install(SITE.crd)
    fake_world.create(SITE, "a", spec={})
    informers = FakeInformers(fake_world.client, namespace="default")

    informers.settle(*operator(informers))

    assert "add that namespace to its --namespace flag" in ready(fake_world)[2]


def test_a_list_of_every_namespace_means_every_watched_one(fake_world):
    operator, seen = Operator("narrow"), []
    operator.controller(FLEET, reads=[CONFIG_MAP])(lambda ctx: seen.extend(each.key for each in ctx.list(CONFIG_MAP)))
    fake_world.install(FLEET.crd)
    for namespace in ("one", "two"):
        fake_world.create(NAMESPACE, namespace)
        fake_world.create(CONFIG_MAP, "x", namespace=namespace)
    fake_world.create(FLEET, "a", spec={})
    informers = FakeInformers(fake_world.client, namespace="one")

    informers.settle(*operator(informers))

    assert seen == ["one/x"]


def test_a_secret_is_fetched_once_for_each_version(any_world):
    def function(ctx):
        ctx.status.note = base64.b64decode(ctx.get(SECRET, "shared")["data"]["key"]).decode()

    run(any_world, function, reads=[SECRET])
    any_world.create(SECRET, "shared", stringData={"key": "one"})
    for name in "ab":
        any_world.create(SITE, name, spec={})
    any_world.settle()
    any_world.sync(SITE, "a")

    any_world.patch(SECRET, "shared", stringData={"key": "two"})
    any_world.settle()
    any_world.assert_has(SITE, "b", status={"note": "two"})

    any_world.delete(SECRET, "shared")
    any_world.create(SECRET, "shared", stringData={"key": "three"})
    any_world.settle()
    any_world.assert_has(SITE, "b", status={"note": "three"})
    assert requests(any_world).count("get secrets shared") == 3


def test_the_data_of_a_secret_that_no_sync_reads_or_makes_never_reaches_the_process(any_world, mocker):
    def function(ctx):
        ctx.get(SECRET, "read")
        ctx.list(SECRET, metadata_only=True)
        ctx.apply(SECRET.new("unread", stringData={"key": "ours"}))

    received, transport = [], any_world.client.transport
    request, stream = transport.request, transport.stream

    def keep(data):
        received.append(data or b"")
        return data

    def spy_on_request(sent):
        keep((response := request(sent)).body)
        return response

    def spy_on_stream(sent):
        read = (response := stream(sent)).stream.read
        mocker.patch.object(response.stream, "read", side_effect=lambda: keep(read()))
        return response

    mocker.patch.multiple(transport, request=spy_on_request, stream=spy_on_stream)
    run(any_world, function, owns=[SECRET], reads=[SECRET])
    any_world.create(SECRET, "read", stringData={"key": "wanted"})
    any_world.create(SECRET, "unread", stringData={"key": "listed"})
    any_world.create(SITE, "a", spec={})
    any_world.settle()
    any_world.patch(SECRET, "unread", stringData={"key": "watched"})
    any_world.settle()

    assert ready(any_world)[1] == "NotOwned"
    arrived = [text for text in (b"wanted", b"listed", b"watched") if base64.b64encode(text) in b"".join(received)]
    assert arrived == [b"wanted"]


def test_the_cache_of_secrets_has_no_annotations_and_forgets_data_that_is_out_of_date(fake_world):
    seen = []
    run(fake_world, lambda ctx: seen.append(ctx.get(SECRET, ctx.spec.text)), reads=[SECRET])
    applied = {"annotations": {"kubectl.kubernetes.io/last-applied-configuration": "hunter22"}}
    fake_world.create(SECRET, "hello", metadata=applied, stringData={"key": "old"})
    fake_world.create(SITE, "a", spec={})
    fake_world.settle()
    assert seen[0].annotations == applied["annotations"]

    fake_world.patch(SITE, "a", spec={"text": "other"})
    fake_world.settle()
    fake_world.patch(SECRET, "hello", stringData={"key": "new"})
    fake_world.settle()

    (store,) = fake_world.client._kit_core.caches.of(SECRET)
    assert [b"hunter22" in each.data for each in store.records()] == [False]
    assert fake_world.kits[0].handler._setup.caches.secrets._kept == {}


def test_an_optional_kind_reads_as_empty_and_starts_working_when_its_crd_arrives(any_world):
    group = f"{any_world.namespace}.optional.test"
    monitor, rule = Kind(f"{group}/v1", "Monitor"), Kind(f"{group}/v1", "Alert")

    def function(ctx):
        ctx.status.page_count = len(ctx.list(rule)) + len(ctx.children(monitor)) + bool(ctx.get(rule, "x"))
        ctx.status.note = str(ctx.is_served(rule))
        if ctx.is_served(monitor):
            ctx.apply(monitor.new("m", spec={}))

    run(any_world, function, owns=[Owns(monitor, optional=True)], reads=[Reads(rule, optional=True)])
    any_world.create(SITE, "a", spec={})
    any_world.settle()
    any_world.assert_has(SITE, "a", status={"pageCount": 0, "note": "False", "conditions": [{"status": "True"}]})

    any_world.install(custom_resource_definition(rule, plural="alerts", spec=SiteSpec))
    any_world.advance(60)
    any_world.assert_has(SITE, "a", status={"note": "True"})

    any_world.install(custom_resource_definition(monitor, plural="monitors", spec=SiteSpec))
    any_world.advance(60)
    assert names(any_world, monitor) == ["m"]


def test_the_data_of_a_secret_that_is_deleted_while_it_is_fetched_is_not_kept(fake_world, mocker):
    fetch, keepers = secret_data.fetch, []

    def fetch_then_delete(client, metadata):
        secret = fetch(client, metadata)
        fake_world.delete(SECRET, "s")
        fake_world.informers.deliver()
        return secret

    def function(ctx):
        keepers.append(ctx._sync.setup.caches.secrets)
        ctx.get(SECRET, "s")

    mocker.patch.object(secret_data, "fetch", fetch_then_delete)
    fake_world.create(SECRET, "s", stringData={"password": "hunter22"})
    run(fake_world, function, reads=[SECRET])
    fake_world.create(SITE, "a", spec={})
    fake_world.settle()

    assert keepers[0]._kept == {}


def test_a_transform_shrinks_what_is_read_and_keeps_the_labels(fake_world):
    seen = []
    small = Reads(CONFIG_MAP, label_selector="app", transform=lambda each: {"data": {"kept": each["data"]["kept"]}})
    run(fake_world, lambda ctx: seen.append(ctx.list(CONFIG_MAP, label_selector={"app": "a"})), reads=[small])
    fake_world.create(SITE, "a", spec={})
    fake_world.settle()

    fake_world.create(CONFIG_MAP, "c", metadata={"labels": {"app": "a"}}, data={"kept": "yes", "large": "no"})
    fake_world.settle()

    assert [[(each.name, each["data"]) for each in found] for found in seen] == [[], [("c", {"kept": "yes"})]]
    with pytest.raises(ValueError, match="no transform for Secrets"):
        Reads(SECRET, transform=dict)
