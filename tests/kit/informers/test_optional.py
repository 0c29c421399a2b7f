import secrets

import pytest

from kit import ControllerKit, Kind, Object
from kit.informers.query import Query
from kit.informers.read_tracker import ReadTracker, SyncReads
from kit.objects import custom_resource_definition
from kit.runtime import CacheSyncError, NotOwnedError
from kit.runtime.facade import core_of
from kit.testing import SETTLE, FakeWorld, Simulation, wait_for
from tests.support.handlers import Calling
from tests.support.kinds import CONFIG_MAP, THING, ThingSpec, all_crds
from tests.support.transports import about, intercept, status

NAMESPACE = Kind("v1", "Namespace")


@pytest.fixture
def extra():
    """A kind that no other test has installed."""
    return Kind(f"x{secrets.token_hex(4)}.example/v1", "Extra")


def crd_of(kind, **options):
    return Object(custom_resource_definition(kind, plural="extras", spec=ThingSpec, **options))


def uninstall(world, kind):
    if isinstance(world, FakeWorld):
        # The fake cannot delete a CRD. Its objects stay stored, so the informer hears nothing of them from its watch.
        del core_of(world.cluster).catalogue.custom[kind.api_version, "extras"]
    else:
        world.user.delete(crd_of(kind))
        wait_for(lambda: kind.group.encode() not in world.user.request("GET", "/apis"))


def story_of(informer):
    story = []
    informer.subscribe(lambda change: story.append(f"{change.type} {change.object.name}"))
    core_of(informer).subscribe_served(lambda: story.append(f"served: {informer.is_served}"))
    return story


def test_an_absent_kind_counts_as_synced_and_reads_as_empty(world, extra):
    informer, owner = world.informers.informer(extra, optional=True), world.create(THING, "owner", spec={})
    informer.add_index("text", lambda obj: obj["spec"].get("text"))

    world.start()

    assert (informer.has_synced, informer.is_served) == (True, False)
    assert informer.get("a") is informer.get("a", namespace="default") is None
    assert informer.list() == informer.list(namespace="default") == informer.by_index("text", "red") == []
    assert informer.owned_by(owner) == []
    reads, store = SyncReads(ReadTracker(), "reader"), core_of(informer).store
    assert reads.get("source", store, "a", None) is None
    assert reads.list("source", store, Query("default", "a=b", None)) == []


def test_a_kind_that_is_there_at_the_start_is_cached_as_usual(world):
    world.create(THING, "a", spec={})
    informer = world.informers.informer(THING, optional=True)

    world.start()

    assert (informer.is_served, [each.name for each in informer.list()]) == (True, ["a"])


def test_a_long_absence_costs_one_log_line_and_a_few_questions_and_is_not_stale(fake, extra, caplog):
    caplog.set_level("INFO")
    informer = fake.informers.informer(extra, optional=True)

    fake.advance(3600)

    assert caplog.messages == [f"the API server does not serve the optional kind {extra}, so it reads as empty for now"]
    assert 120 <= len(fake.calls()) <= 130
    assert fake.requests() == []
    assert core_of(informer).contact_age <= 30


def test_stepped_it_follows_a_crd_that_arrives_goes_and_returns(any_world, extra, caplog):
    world, informer = any_world, any_world.informers.informer(extra, optional=True)
    story = story_of(informer)
    world.advance(100)

    world.install(crd_of(extra))
    world.create(extra, "a", spec={})
    world.advance(30)
    assert informer.get("a", namespace=world.namespace)

    uninstall(world, extra)
    world.advance(90)
    assert (informer.has_synced, informer.list()) == (True, [])

    world.install(crd_of(extra))
    world.advance(30)
    world.create(extra, "b", spec={})
    world.settle()
    assert story[:4] == ["added a", "served: True", "deleted a", "served: False"]
    assert story[-2:] == ["served: True", "added b"]
    assert caplog.text == ""


def test_in_threads_it_follows_a_crd_that_goes_and_returns_with_another_scope(real, extra, mocker):
    mocker.patch("kit.informers.reflector.ABSENT_WAITS", (0.05, 0.05))
    informer = real.informers.informer(extra, namespace=[real.namespace, "default"], optional=True)
    story = story_of(informer)
    real.start()

    real.install(crd_of(extra, namespaced=False))
    wait_for(lambda: story)
    real.user.create(extra.new("a", spec={}))
    wait_for(lambda: "added a" in story)
    assert [each.key for each in informer.list()] == ["a"]
    uninstall(real, extra)
    wait_for(lambda: "served: False" in story)
    real.install(crd_of(extra))
    wait_for(lambda: story[-1] == "served: True")
    real.client.create(extra.new("b", namespace=real.namespace, spec={}))
    wait_for(lambda: "added b" in story)

    assert story == ["served: True", "added a", "deleted a", "served: False", "served: True", "added b"]
    assert informer.get("b", namespace=real.namespace)


@pytest.mark.parametrize(("namespaced", "keys"), [(True, ["a/x", "b/x"]), (False, ["x"])])
def test_several_namespaces_flip_once_with_each_object_once(fake, extra, namespaced, keys):
    informer = fake.informers.informer(extra, namespace=["a", "b"], optional=True)
    story = story_of(informer)
    fake.settle()
    fake.install(crd_of(extra, namespaced=namespaced))
    for namespace in "ab"[: len(keys)]:
        fake.create(NAMESPACE, namespace)
        fake.create(extra, "x", namespace=namespace, spec={})

    fake.advance(100)

    assert story == [*["added x"] * len(keys), "served: True"]
    assert [each.key for each in informer.list()] == keys


@pytest.mark.parametrize(("path", "code"), [("/v1", 503), ("/v1", 403), ("/extras", 403), ("/extras", 404)])
def test_a_refusal_is_not_an_absence(fake, extra, mocker, path, code):
    fake.install(crd_of(extra))
    intercept(mocker, fake.client, lambda request: request.path.endswith(path), *[status(code)] * 1000)
    informer = fake.informers.informer(extra, optional=True)

    with pytest.raises(AssertionError, match="no list of Extra"):
        fake.settle()

    assert not informer.has_synced


def test_an_aggregated_api_that_is_down_is_not_absent(real, extra):
    spec = {"group": extra.group, "version": "v1", "groupPriorityMinimum": 100, "versionPriority": 1}
    spec |= {"service": {"namespace": real.namespace, "name": "missing"}, "insecureSkipTLSVerify": True}
    service = real.user.create(Kind("apiregistration.k8s.io/v1", "APIService").new(f"v1.{extra.group}", spec=spec))
    real.callback(real.user.delete, service)
    wait_for(lambda: extra.group.encode() in real.user.request("GET", "/apis"))
    informer = real.informers.informer(extra, optional=True)

    informer.step()

    assert not informer.has_synced
    assert "503" in core_of(informer).problem


def test_a_served_cache_keeps_its_objects_while_the_kind_is_forbidden(fake, extra, mocker):
    fake.install(crd_of(extra))
    fake.create(extra, "a", spec={})
    informer = fake.informers.informer(extra, optional=True)
    fake.settle()
    intercept(mocker, fake.client, about("extras"), *[status(403)] * 1000)

    fake.advance(200)

    assert (informer.is_served, len(informer.list())) == (True, 1)


def test_the_client_does_not_believe_a_cache_that_has_not_noticed_the_crd(any_world, extra):
    world, owner = any_world, any_world.create(CONFIG_MAP, "owner")
    informer = world.informers.informer(extra, optional=True)
    world.settle()
    world.install(crd_of(extra))
    theirs = world.create(extra, "theirs", spec={})

    assert core_of(world.client).current(theirs) == theirs
    with pytest.raises(NotOwnedError):
        world.client.apply(extra.new("theirs", spec={}), owner=owner)
    operations = [world.client.apply(extra.new("ours", spec={}), owner=owner).operation for _ in range(2)]

    assert operations == ["created", "unchanged"]
    assert (informer.is_served, informer.list()) == (False, [])
    world.assert_writes("patch extras ours")


@pytest.mark.parametrize("order", ["required first", "optional first", "required after the start"])
def test_a_required_caller_makes_start_up_wait_and_is_told_of_optional(fake, extra, order):
    informer = fake.informers.informer(extra, optional=order != "required first")
    if order == "required after the start":
        fake.settle()
    assert fake.informers.informer(extra, optional=order == "required first") is informer
    fake.informers.deliver()

    assert not informer.has_synced
    with pytest.raises(CacheSyncError, match=r"does not serve Extra.*optional=True"):
        fake.informers.wait_for_sync(0.1)

    fake.install(crd_of(extra))
    fake.clock.advance(5)
    fake.settle()
    uninstall(fake, extra)
    fake.advance(90)
    assert (informer.has_synced, informer.is_served) == (True, False)


def test_the_fake_knows_that_the_gateway_api_comes_from_crds(fake):
    informer = fake.informers.informer(Kind("gateway.networking.k8s.io/v1", "HTTPRoute"), optional=True)

    fake.settle()

    assert (informer.has_synced, informer.is_served) == (True, False)


def test_a_served_callback_that_raises_or_has_unsubscribed_harms_no_other(fake, extra, mocker, caplog):
    informer, gone, kept = core_of(fake.informers.informer(extra, optional=True)), mocker.Mock(), mocker.Mock()
    informer.subscribe_served(mocker.Mock(side_effect=KeyError("typo")))
    informer.subscribe_served(gone)()
    informer.subscribe_served(kept)
    fake.settle()

    fake.install(crd_of(extra))
    fake.advance(30)

    assert (gone.call_count, kept.call_count) == (0, 1)
    assert "typo" in caplog.text


def test_the_arrival_of_the_crd_syncs_every_object_so_that_a_skipped_child_is_made(any_world, extra):
    def build(informers):
        client, extras = informers.client, informers.informer(extra, optional=True)

        def sync(obj):
            return extras.is_served and client.apply(extra.new(obj.name, spec={}), owner=obj).changed

        return ControllerKit(Calling(sync, CONFIG_MAP), client, informers.informer(CONFIG_MAP), [extras])

    any_world.add(build)
    any_world.create(CONFIG_MAP, "a")
    any_world.settle()

    any_world.install(crd_of(extra))
    any_world.advance(30)

    any_world.assert_has(extra, "a")


def test_a_simulation_comes_to_rest_while_the_kind_is_absent(extra):
    def build(informers):
        client, extras = informers.client, informers.informer(extra, optional=True)
        handler = Calling(lambda thing: client.apply(CONFIG_MAP.new(thing.name), owner=thing).changed)
        return ControllerKit(handler, client, informers.informer(THING), [CONFIG_MAP, extras])

    def scenario(user):
        user.create(THING, "a", spec={})
        yield SETTLE
        user.assert_has(CONFIG_MAP, "a")

    assert Simulation(build, scenario, crds=all_crds()).run(seeds=5) > 5
