import itertools
import re
from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from kit import Object, PermanentError
from kit.objects import owner_reference
from kit.objects.codec import same
from kit.objects.managed_fields import applied_fields
from kit.runtime import ApiError, ConflictError, NotFoundError, NotOwnedError, TransportError, is_transient
from tests.support.kinds import CONFIG_MAP, GLOBAL_THING, SECRET, THING, ThingStatus
from tests.support.transports import about, intercept


def cached(world):
    """Fill a cache of Things and then hold its watch back, so that it hears of nobody else's writes."""
    informer = world.informers.informer(THING)
    informer.step()
    assert informer.has_synced
    return informer


def apply(world, spec, **options):
    return world.client.apply(world.new(THING, "a", spec=spec), **options)


def test_it_reports_what_it_did_and_sends_only_what_differs(world):
    cached(world)

    done = [apply(world, {"text": text}).operation for text in ("x", "x", "y", "y")]

    assert done == ["created", "unchanged", "updated", "unchanged"]
    assert world.requests() == ["list things", "patch things", "patch things"]


def test_without_a_cache_of_whole_objects_it_asks_the_server(world):
    world.informers.informer(THING, metadata_only=True).step()
    world.informers.informer(THING, transform=lambda obj: {}).step()
    world.informers.informer(THING, label_selector="other").step()
    since = len(world.calls())

    assert [apply(world, {"text": "x"}).operation for _ in range(2)] == ["created", "unchanged"]
    assert world.requests(since) == ["get things", "patch things", "get things"]


def test_it_removes_what_it_stops_setting_and_keeps_what_others_set(world):
    ours = {"text": "x", "free": {"ours": 1, "deep": {"a": 1}}, "parts": [{"name": "a"}, {"name": "b", "size": 1}]}
    apply(world, ours)
    theirs = world.new(
        THING, "a", spec={"free": {"theirs": 2}, "parts": [{"name": "c"}]}, metadata={"labels": {"k": "v"}}
    )
    world.user.apply(theirs, field_manager="them")
    assert not apply(world, ours).changed

    result = apply(world, {"parts": [{"name": "b"}]}).object

    assert result["spec"] == {"free": {"theirs": 2}, "parts": [{"name": name, "protocol": "TCP"} for name in "bc"]}
    assert result.labels == {"k": "v"}


@pytest.mark.parametrize(
    "edit",
    [
        {"text": "edited"},
        {"text": None},
        {"whole": {"added": 1}},
        {"order": ["b", "a"]},
        {"free": {"flag": 1}},
        {"parts": []},
    ],
    ids=str,
)
def test_it_undoes_an_edit_of_its_fields(world, edit):
    ours = {"text": "x", "whole": {"a": 1}, "order": ["a", "b"], "free": {"flag": True}, "parts": [{"name": "a"}]}
    before = apply(world, ours).object
    world.user.patch(before, {"spec": edit})

    result = apply(world, ours)

    assert result.operation == "updated"
    assert same(result.object["spec"], before["spec"])


leaves = st.sampled_from([0, 1, True, "", "x", [], ["x"], {}])
free = st.dictionaries(st.sampled_from("ab"), leaves.filter(lambda v: v != {}), max_size=2)
parts = st.lists(
    st.fixed_dictionaries({"name": st.sampled_from("abc")}, optional={"size": st.integers(0, 1)}),
    unique_by=lambda part: part["name"],
)
specs = st.fixed_dictionaries(
    {"number": st.integers(0, 1)},
    optional={
        "text": st.sampled_from(["", "x"]),
        "parts": parts,
        "whole": free,
        "free": st.fixed_dictionaries({"n": free}),
    },
)


def test_it_skips_a_request_only_if_the_server_would_change_nothing(world):
    names = (f"t{number}" for number in itertools.count())

    @settings(max_examples=40)
    @given(specs, specs, st.booleans())
    def check(first, second, repeat):
        name, second = next(names), first if repeat else second
        world.client.apply(world.new(THING, name, spec=first))
        wanted = world.new(THING, name, spec=second)
        world.restart()

        since = len(world.calls())
        result = world.client.apply(wanted)
        if repeat:
            assert world.requests(since) == ["get things"]
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr("kit.client.comparison.Comparison.is_current", lambda *_: False)
            assert same(world.client.apply(wanted).object["spec"], result.object["spec"])

    check()


def test_an_owner_gives_the_namespace_and_becomes_the_controller(world):
    owner = world.create(CONFIG_MAP, "owner")

    child = world.client.apply(THING.new("a", spec={}), owner=owner).object

    assert (child.namespace, child.owner_references) == (world.namespace, [owner_reference(owner)])


@pytest.mark.parametrize("seen", [True, False], ids=["in the cache", "not yet in the cache"])
def test_it_never_takes_over_an_object_that_is_not_the_owners(world, seen):
    owner = world.create(CONFIG_MAP, "owner")
    if not seen:
        cached(world)
    theirs = world.create(THING, "a", spec={"text": "theirs"})
    if seen:
        cached(world)

    with pytest.raises(NotOwnedError, match="is not owned by ConfigMap"):
        apply(world, {"text": "ours"}, owner=owner)

    assert world.find(THING, "a") == theirs
    assert world.requests()[1:] == ([] if seen else ["patch things", "get things"])


@pytest.mark.parametrize("how", ["orphaned", "replaced"])
def test_nor_one_that_stopped_being_the_owners_behind_the_caches_back(world, how):
    owner = world.create(CONFIG_MAP, "owner")
    cached(world)
    ours = apply(world, {"text": "old"}, owner=owner).object
    if how == "orphaned":
        theirs = world.user.patch(ours, {"metadata": {"ownerReferences": None}})
    else:
        world.user.delete(ours)
        theirs = world.create(THING, "a", spec={})

    with pytest.raises(NotOwnedError):
        apply(world, {"text": "new"}, owner=owner)

    assert world.find(THING, "a") == theirs


@pytest.mark.parametrize(("how", "operation"), [("labelled", "updated"), ("deleted", "created")])
def test_a_stale_cache_does_not_fail_it(world, how, operation):
    owner = world.create(CONFIG_MAP, "owner")
    cached(world)
    ours = apply(world, {"text": "old"}, owner=owner).object
    world.user.delete(ours) if how == "deleted" else world.user.patch(ours, {"metadata": {"labels": {"k": "v"}}})

    result = apply(world, {"text": "new"}, owner=owner)

    assert (result.operation, result.object["spec"]) == (operation, {"text": "new"})


def test_a_create_whose_reply_was_lost_is_not_made_twice(world, mocker):
    def lose_reply(request, real):
        real(request)
        raise TransportError("lost", dropped=True)

    owner = world.create(CONFIG_MAP, "owner")
    cached(world)
    intercept(mocker, world.client, about("things", "PATCH"), lose_reply)
    with pytest.raises(TransportError):
        apply(world, {"text": "x"}, owner=owner)

    assert apply(world, {"text": "x"}, owner=owner).operation == "unchanged"


def test_create_only_leaves_an_existing_object_as_it_is(world):
    cached(world)
    theirs = world.create(THING, "a", spec={"number": 9})

    assert apply(world, {"number": 0}, create_only=True) == ("unchanged", theirs)


def test_extracting_gives_our_part_and_applying_it_keeps_the_rest(world):
    informer = cached(world)
    apply(world, {"text": "x", "number": 1, "parts": [{"name": "a"}]})
    world.user.patch(world.find(THING, "a"), {"spec": {"number": 2, "order": ["theirs"]}})
    world.client.get(THING, "a", namespace=world.namespace)

    ours = world.client.extract(informer.get("a", namespace=world.namespace))
    assert ours["spec"] == {"text": "x", "parts": [{"name": "a"}]}

    ours["spec"]["text"] = "y"
    spec = world.client.apply(ours).object["spec"]
    assert spec == {"text": "y", "number": 2, "order": ["theirs"], "parts": [{"name": "a", "protocol": "TCP"}]}


@pytest.mark.parametrize("how", ["changed", "deleted"])
def test_an_extracted_object_overwrites_no_newer_one_and_revives_no_deleted_one(world, how):
    cached(world)
    live = apply(world, {"number": 1}).object
    world.user.delete(live) if how == "deleted" else world.user.patch(live, {"spec": {"number": 2}})
    before = world.find(THING, "a")

    with pytest.raises(ConflictError):
        world.client.apply(world.client.extract(live) | {"spec": {"number": 1, "text": "x"}})

    assert world.find(THING, "a") == before


def test_extracting_from_a_copy_that_lost_its_ownership_is_refused(fake):
    informer = cached(fake)
    apply(fake, {"number": 1})

    with pytest.raises(PermanentError, match="cannot extract"):
        fake.client.extract(Object(informer.get("a", namespace="default")))


def test_status_is_applied_apart_from_the_rest(world):
    with pytest.raises(NotFoundError):
        world.client.apply(world.new(THING, "a", status={"phase": "Up"}), subresource="status")
    apply(world, {"text": "x"})
    statuses = [{"phase": "Up", "note": "n"}, {"phase": "Up", "note": "n"}, {"phase": "Up"}]

    done = [world.client.apply(world.new(THING, "a", status=each), subresource="status") for each in statuses]

    assert [each.operation for each in done] == ["updated", "unchanged", "updated"]
    assert (done[-1].object["spec"], done[-1].object["status"]) == ({"text": "x"}, {"phase": "Up"})


def test_a_secrets_string_data_can_be_changed_and_removed(world):
    texts = [{"a": "1", "b": "2"}, {"a": "1", "b": "2"}, {"a": ""}]

    done = [world.client.apply(world.new(SECRET, "s", stringData=each)) for each in texts]

    assert [each.operation for each in done] == ["created", "unchanged", "updated"]
    assert done[-1].object["data"] == {"a": ""}


@pytest.mark.parametrize(("spec", "field"), [({"colour": "red"}, ".spec.colour"), ({"number": "x"}, ".spec.number")])
def test_what_the_schema_refuses_is_permanent_and_named(world, spec, field):
    with pytest.raises(ApiError, match=field) as caught:
        apply(world, spec)

    assert not is_transient(caught.value)


@pytest.mark.parametrize(
    "child", [THING.new("a", namespace="elsewhere", spec={}), GLOBAL_THING.new("a", spec={})], ids=str
)
def test_an_owner_that_the_garbage_collector_could_not_find_is_refused(fake, child):
    with pytest.raises(PermanentError, match="not in its namespace"):
        fake.client.apply(child, owner=fake.create(CONFIG_MAP, "owner"))


def test_the_callers_object_is_not_changed(fake):
    child = THING.new("a", spec={})

    fake.client.apply(child, owner=fake.create(CONFIG_MAP, "owner"))

    assert child == THING.new("a", spec={})


def test_none_means_not_set(world):
    apply(world, {"text": "x", "number": None})

    result = world.client.apply(world.new(THING, "a", status=ThingStatus(phase="Up")), subresource="status")

    assert result.object["status"] == {"phase": "Up"}
    assert apply(world, {"text": None, "number": 0}).object["spec"] == {"number": 0}


@pytest.mark.parametrize("ours", [{}, {"host": "ours"}], ids=["applied empty", "emptied by others"])
def test_others_keys_in_a_map_of_ours_are_neither_extracted_nor_a_difference(world, ours):
    live = apply(world, {"free": {"db": ours}}).object
    live = world.user.patch(live, {"spec": {"free": {"db": {"host": "theirs", "port": 1}}}})
    informer = cached(world)
    since = len(world.calls())

    for source in (live, informer.get("a", namespace=world.namespace)):
        assert world.client.extract(source)["spec"] == {"free": {"db": {}}}
    assert (apply(world, {"free": {"db": {}}}).changed, world.requests(since)) == (False, [])


def test_taking_away_the_last_finalizer_is_a_change(world):
    world.user.delete(
        world.client.apply(world.new(THING, "a", spec={}, metadata={"finalizers": ["test.example/a"]})).object
    )

    assert (apply(world, {}).operation, world.find(THING, "a")) == ("updated", None)


def test_a_partial_object_cannot_erase_the_rest(world):
    world.client.apply(world.new(SECRET, "s", data={"k": "dg=="}))
    caches = [world.informers.informer(SECRET, metadata_only=True), world.informers.informer(SECRET, transform=dict)]
    world.start()

    for [partial] in [
        world.client.list(SECRET, namespace=world.namespace, metadata_only=True),
        *(each.list() for each in caches),
    ]:
        with pytest.raises(PermanentError, match="update would erase the rest; use patch"):
            world.client.update(partial.copy() | {"type": "Opaque"})
        with pytest.raises(PermanentError, match="cannot extract"):
            world.client.extract(partial)


def test_drift_is_repaired_on_a_server_that_gives_no_versions(fake, mocker):
    def without_version(request, real):
        response = real(request)
        return replace(response, body=re.sub(rb'"resourceVersion":"\d+"', b'"resourceVersion":""', response.body))

    intercept(mocker, fake.client, about("things"), *[without_version] * 9)
    for _ in range(2):
        apply(fake, {"text": "ours"})
    fake.patch(THING, "a", spec={"text": "theirs"})

    assert apply(fake, {"text": "ours"}).object["spec"]["text"] == "ours"


@pytest.mark.parametrize("cause", ["time", "the owner's spec", "the owner's labels"])
def test_a_webhooks_value_goes_after_the_webhook_has(fake, clock, mocker, cause):
    def mutate(request, send):
        return send(replace(request, body=request.body.replace(b"ours", b"the webhook's")))

    def apply():
        return fake.client.apply(CONFIG_MAP.new("c", data={"a": "ours"}), owner=fake.find(THING, "a")).object["data"]

    fake.create(THING, "a", spec={})
    sent = intercept(mocker, fake.client, about("configmaps", "PATCH"), mutate)
    apply()
    clock.advance(599)
    fake.patch(THING, "a", status={"phase": "Up"})
    assert (apply(), len(sent)) == ({"a": "the webhook's"}, 1)

    if cause == "time":
        clock.advance(1)
    else:
        change = {"spec": {"number": 1}} if "spec" in cause else {"metadata": {"labels": {"a": "b"}}}
        fake.patch(THING, "a", **change)

    assert apply() == {"a": "ours"}


def test_a_reply_and_its_cached_copy_show_the_same_applied_fields(world):
    informer = cached(world)
    apply(world, {"free": {}, "parts": [{"name": "a"}]}, field_manager="us")
    reply = apply(world, {"free": {"theirs": 1}, "parts": [{"name": "b"}]}, field_manager="them").object
    copy = informer.get("a", namespace=world.namespace)

    for manager, subresource in itertools.product(["us", "them", "nobody"], ["", "status"]):
        assert applied_fields(reply, manager, subresource) == applied_fields(copy, manager, subresource)
    assert applied_fields(reply, "us", "")["f:spec"]["f:free"] == {".": {}}
