"""Applying, creating once, adopting, recreating and pruning children."""

import secrets

import pytest
from kubernetes.client import V1ConfigMap, V1ObjectMeta

from kit.kinds import CONFIG_MAP, DEPLOYMENT, PERSISTENT_VOLUME_CLAIM, SECRET, STATEFUL_SET
from kit.objects import is_owned_by, owner_reference
from kit.operator import Owns
from kit.runtime import ApiError, NotOwnedError
from tests.support.operators import NAME, SITE, forget_writes, names, ready, requests, run

CLAIM = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}


def pages(ctx):
    ctx.require("Running", not ctx.spec.paused, "paused")
    for page in ctx.spec.pages:
        ctx.apply(CONFIG_MAP.new(page, data={"text": ctx.spec.text}))


def test_a_child_is_owned_labelled_and_repaired(any_world):
    run(any_world, pages, owns=[CONFIG_MAP])
    site = any_world.create(SITE, "a", spec={"pages": ["home"]})
    any_world.settle()
    child = any_world.find(CONFIG_MAP, "home")
    assert is_owned_by(child, site)
    assert child.labels == {"controller-kit/managed-by": NAME}

    for damage in (
        lambda: any_world.patch(CONFIG_MAP, "home", data={"text": "bye"}),
        lambda: any_world.patch(CONFIG_MAP, "home", metadata={"labels": None}),
        lambda: any_world.delete(CONFIG_MAP, "home"),
    ):
        damage()
        any_world.settle()
        any_world.assert_has(CONFIG_MAP, "home", data={"text": "hello"}, metadata={"labels": child.labels})


def test_the_cache_of_children_holds_no_other_object(fake_world):
    run(fake_world, pages, owns=[CONFIG_MAP])
    fake_world.create(CONFIG_MAP, "stranger")
    fake_world.create(SITE, "a", spec={"pages": ["home"]})
    fake_world.settle()

    cached = fake_world.client._kit_core.caches.of(CONFIG_MAP)
    assert [record.key for store in cached for record in store.records()] == ["default/home"]


def test_a_settled_object_costs_no_request_and_a_restart_writes_nothing(any_world):
    def function(ctx):
        pages(ctx)
        ctx.once(SECRET.new("password", stringData={"password": secrets.token_urlsafe()}))
        ctx.status.page_count = len(ctx.children(CONFIG_MAP))

    calls = run(any_world, function, owns=[CONFIG_MAP, SECRET], finalizer=lambda ctx: None)
    any_world.create(SITE, "a", spec={"pages": ["home", "about"]})
    any_world.settle()
    mark, calls[:] = len(any_world.calls()), []

    any_world.sync(SITE, "a")
    any_world.restart()
    any_world.advance(3600)

    assert len(calls) == 2
    assert requests(any_world, mark) == []


def test_a_child_that_is_no_longer_applied_is_pruned_even_after_a_restart(any_world):
    run(any_world, pages, owns=[CONFIG_MAP])
    site = any_world.create(SITE, "a", spec={"pages": ["home", "about", "shop"]})
    any_world.create(SITE, "b", spec={"pages": ["other"]})
    any_world.settle()

    any_world.patch(SITE, "a", spec={"pages": ["home", "about"]})
    any_world.settle()
    assert names(any_world, CONFIG_MAP) == ["about", "home", "other"]

    any_world.patch(SITE, "a", spec={"pages": ["home"]})
    any_world.restart()
    any_world.settle()
    assert names(any_world, CONFIG_MAP) == ["home", "other"]
    any_world.assert_events(site, "Pruned", "Pruned")


def test_an_object_that_only_looks_like_a_child_is_not_pruned(any_world):
    run(any_world, pages, owns=[CONFIG_MAP])
    site = any_world.create(SITE, "a", spec={"pages": ["home"]})
    any_world.settle()
    labels = any_world.find(CONFIG_MAP, "home").labels

    any_world.create(CONFIG_MAP, "by-hand", metadata={"labels": labels, "ownerReferences": [owner_reference(site)]})
    any_world.settle()

    assert names(any_world, CONFIG_MAP) == ["by-hand", "home"]


def catch_require(ctx):
    try:
        pages(ctx)
    except BaseException:
        return


def catch_apply(ctx):
    try:
        pages(ctx)
    except ApiError:
        return


@pytest.mark.parametrize("function", [pages, catch_require])
def test_nothing_is_pruned_after_a_false_require(fake_world, function):
    run(fake_world, function, owns=[CONFIG_MAP])
    fake_world.create(SITE, "a", spec={"pages": ["home"]})
    fake_world.settle()

    fake_world.patch(SITE, "a", spec={"paused": True})
    fake_world.settle()

    assert names(fake_world, CONFIG_MAP) == ["home"]
    assert ready(fake_world) == ("False", "Waiting", "paused")


@pytest.mark.parametrize("function", [pages, catch_apply])
def test_nothing_is_pruned_after_a_failed_apply_and_the_sync_is_retried(fake_world, function):
    run(fake_world, function, owns=[CONFIG_MAP])
    fake_world.create(SITE, "a", spec={"pages": ["old"]})
    fake_world.settle()

    fake_world.fail("patch configmaps new", 403)
    fake_world.patch(SITE, "a", spec={"pages": ["new"]})
    fake_world.settle()
    assert (names(fake_world, CONFIG_MAP), ready(fake_world)[0]) == (["old"], "False")

    fake_world.advance(1)
    assert (names(fake_world, CONFIG_MAP), ready(fake_world)[0]) == (["new"], "True")


def test_a_child_that_cannot_be_pruned_does_not_stop_the_others(fake_world):
    run(fake_world, pages, owns=[CONFIG_MAP])
    fake_world.create(SITE, "a", spec={"pages": ["one", "two"]})
    fake_world.settle()

    fake_world.fail("delete configmaps one", 403)
    fake_world.patch(SITE, "a", spec={"pages": []})
    fake_world.settle()

    assert (names(fake_world, CONFIG_MAP), ready(fake_world)[0]) == (["one"], "False")


def test_a_child_that_has_left_its_owner_is_not_pruned_from_a_stale_cache(any_world):
    run(any_world, pages, owns=[CONFIG_MAP])
    any_world.create(SITE, "a", spec={"pages": ["home"]})
    any_world.settle()

    any_world.hold(CONFIG_MAP)
    any_world.patch(CONFIG_MAP, "home", metadata={"ownerReferences": None})
    any_world.patch(SITE, "a", spec={"pages": []})
    any_world.settle()

    assert (names(any_world, CONFIG_MAP), ready(any_world)[0]) == (["home"], "True")


def test_keep_spares_a_child_for_one_sync(fake_world):
    def function(ctx):
        pages(ctx)
        if ctx.spec.text == "keep":
            ctx.keep(CONFIG_MAP, "home")

    run(fake_world, function, owns=[CONFIG_MAP])
    fake_world.create(SITE, "a", spec={"pages": ["home"]})
    fake_world.settle()

    for text, left in (("keep", ["home"]), ("drop", [])):
        fake_world.patch(SITE, "a", spec={"pages": [], "text": text})
        fake_world.settle()
        assert names(fake_world, CONFIG_MAP) == left


@pytest.mark.parametrize(
    ("entry", "left"), [(PERSISTENT_VOLUME_CLAIM, ["data"]), (Owns(PERSISTENT_VOLUME_CLAIM, prune=True), [])]
)
def test_a_claim_is_pruned_only_if_its_entry_asks_for_it(fake_world, entry, left):
    def function(ctx):
        for page in ctx.spec.pages:
            ctx.apply(PERSISTENT_VOLUME_CLAIM.new(page, spec=CLAIM))

    run(fake_world, function, owns=[entry])
    fake_world.create(SITE, "a", spec={"pages": ["data"]})
    fake_world.settle()

    fake_world.patch(SITE, "a", spec={"pages": []})
    fake_world.settle()

    assert [each.name for each in fake_world.list(PERSISTENT_VOLUME_CLAIM) if not each.deleting] == left


def test_what_is_made_once_is_never_changed_or_pruned_and_goes_with_its_owner(any_world):
    def function(ctx):
        if not ctx.spec.paused:
            ctx.once(SECRET.new("password", stringData={"password": secrets.token_urlsafe()}))

    run(any_world, function, owns=[SECRET])
    any_world.create(SITE, "a", spec={})
    any_world.settle()
    made = any_world.find(SECRET, "password")

    any_world.patch(SECRET, "password", metadata={"labels": None})
    any_world.settle()
    any_world.patch(SITE, "a", spec={"paused": True})
    any_world.restart()
    any_world.settle()
    any_world.assert_has(SECRET, "password", data=made["data"], metadata={"uid": made.uid, "labels": made.labels})

    any_world.delete(SITE, "a")
    any_world.settle()
    any_world.assert_absent(SECRET, "password")


def test_a_child_can_move_between_apply_and_once(any_world):
    def function(ctx):
        if ctx.spec.text in ("apply", "once"):
            getattr(ctx, ctx.spec.text)(CONFIG_MAP.new("home", data={"by": ctx.spec.text}))

    run(any_world, function, owns=[CONFIG_MAP])
    any_world.create(SITE, "a", spec={})

    for text, left in (("apply", 1), ("once", 1), ("neither", 1), ("apply", 1), ("neither", 0)):
        any_world.patch(SITE, "a", spec={"text": text})
        any_world.settle()
        assert [each["data"] for each in any_world.list(CONFIG_MAP)] == [{"by": "apply"}] * left


@pytest.mark.parametrize("member", ["apply", "once"])
def test_an_object_with_no_owner_is_left_alone_unless_it_is_to_be_adopted(any_world, member):
    def function(ctx):
        getattr(ctx, member)(CONFIG_MAP.new("home", data={"text": "ours"}), adopt=ctx.spec.text == "adopt")

    run(any_world, function, owns=[CONFIG_MAP])
    theirs = any_world.create(CONFIG_MAP, "home", data={"text": "theirs"})
    site = any_world.create(SITE, "a", spec={})
    any_world.settle()
    assert any_world.find(CONFIG_MAP, "home") == theirs
    assert ready(any_world)[:2] == ("False", "NotOwned")

    any_world.patch(SITE, "a", spec={"text": "adopt"})
    any_world.settle()
    child = any_world.assert_has(CONFIG_MAP, "home", data={"text": "ours" if member == "apply" else "theirs"})
    assert (child.uid, is_owned_by(child, site)) == (theirs.uid, True)
    any_world.assert_events(site, "NotOwned", "Adopted")


def test_a_child_that_once_has_adopted_gets_the_labels_that_its_cache_selects(any_world):
    child = SECRET.new("key", metadata={"labels": {"app": "site"}})
    run(any_world, lambda ctx: ctx.once(child, adopt=True) and None, owns=[Owns(SECRET, label_selector="app=site")])
    theirs = any_world.create(SECRET, "key")
    any_world.create(SITE, "a", spec={})
    any_world.settle()

    any_world.delete(SECRET, "key")
    any_world.settle()

    assert any_world.find(SECRET, "key").uid != theirs.uid


def test_another_owners_object_is_never_adopted(any_world):
    run(any_world, lambda ctx: ctx.apply(CONFIG_MAP.new("shared"), adopt=True) and None, owns=[CONFIG_MAP])
    first = any_world.create(SITE, "a", spec={})
    any_world.settle()

    any_world.create(SITE, "b", spec={})
    with pytest.raises(NotOwnedError, match="because it belongs to Site a"):
        any_world.sync(SITE, "b")

    assert any_world.find(CONFIG_MAP, "shared").owner_references == [owner_reference(first)]


def test_a_child_that_an_orphaning_deletion_has_let_go_is_not_adopted_from_a_stale_cache(any_world):
    run(any_world, lambda ctx: ctx.apply(CONFIG_MAP.new("home"), adopt=True) and None, owns=[CONFIG_MAP])
    site = any_world.create(SITE, "a", spec={})
    any_world.settle()

    any_world.hold(SITE)
    any_world.user.delete(site, propagation="Orphan")
    any_world.settle()

    assert any_world.find(CONFIG_MAP, "home").owner_references == []


def frozen(ctx):
    data = {"bad key" if ctx.spec.paused else "text": ctx.spec.text}
    ctx.apply(CONFIG_MAP.new("home", data=data, immutable=True), recreate="delete-dependents")


def test_a_child_whose_immutable_field_differs_is_recreated_only_if_the_new_one_is_valid(any_world):
    calls = run(any_world, frozen, owns=[CONFIG_MAP])
    any_world.create(SITE, "a", spec={})
    any_world.settle()

    any_world.patch(SITE, "a", spec={"text": "new"})
    any_world.settle()
    second = any_world.assert_has(CONFIG_MAP, "home", data={"text": "new"})
    assert (ready(any_world)[0], len(calls)) == ("True", 2)

    any_world.patch(SITE, "a", spec={"paused": True})
    any_world.settle()
    assert (any_world.find(CONFIG_MAP, "home"), ready(any_world)[0]) == (second, "False")


def test_a_child_is_not_recreated_by_default(any_world):
    run(
        any_world,
        lambda ctx: ctx.apply(CONFIG_MAP.new("home", data={"text": ctx.spec.text}, immutable=True)) and None,
        owns=[CONFIG_MAP],
    )
    any_world.create(SITE, "a", spec={})
    any_world.settle()

    any_world.patch(SITE, "a", spec={"text": "new"})
    any_world.settle()

    any_world.assert_has(CONFIG_MAP, "home", data={"text": "hello"})
    assert "immutable" in ready(any_world)[2]


@pytest.mark.parametrize("kind", [DEPLOYMENT, STATEFUL_SET])
@pytest.mark.parametrize(("recreate", "left"), [("keep-dependents", ["dependent"]), ("delete-dependents", [])])
def test_a_recreated_workload_keeps_or_loses_its_dependents(real_world, kind, recreate, left):
    def function(ctx):
        labels = {"text": ctx.spec.text}
        template = {"metadata": {"labels": labels}, "spec": {"containers": [{"name": "main", "image": "web"}]}}
        ctx.apply(kind.new("web", spec={"selector": {"matchLabels": labels}, "template": template}), recreate=recreate)

    run(real_world, function, owns=[kind])
    real_world.create(SITE, "a", spec={})
    real_world.settle()
    reference = owner_reference(real_world.find(kind, "web"))
    real_world.create(CONFIG_MAP, "dependent", metadata={"ownerReferences": [reference]})

    real_world.patch(SITE, "a", spec={"text": "new"})
    real_world.settle()

    real_world.assert_has(kind, "web", spec={"selector": {"matchLabels": {"text": "new"}}})
    assert (names(real_world, CONFIG_MAP), ready(real_world)[0]) == (left, "True")


def test_an_object_is_not_ready_while_its_child_is_being_deleted(any_world):
    run(any_world, pages, owns=[CONFIG_MAP])
    any_world.create(SITE, "a", spec={"pages": ["home"]})
    any_world.settle()
    any_world.patch(CONFIG_MAP, "home", metadata={"finalizers": ["other.example/hold"]})

    any_world.delete(CONFIG_MAP, "home")
    any_world.settle()
    assert ready(any_world)[:2] == ("False", "Waiting")

    any_world.patch(CONFIG_MAP, "home", metadata={"finalizers": None})
    any_world.settle()
    assert (any_world.find(CONFIG_MAP, "home").deleting, ready(any_world)[0]) == (False, "True")


def test_a_model_class_stands_for_its_kind_and_comes_back(any_world):
    seen = []

    def function(ctx):
        child = ctx.apply(V1ConfigMap(metadata=V1ObjectMeta(name="home"), data={"text": ctx.spec.text}))
        seen[:] = [child, *ctx.children(V1ConfigMap), ctx.get(V1ConfigMap, "home"), *ctx.list(V1ConfigMap)]

    run(any_world, function, owns=[V1ConfigMap], reads=[V1ConfigMap])
    any_world.create(SITE, "a", spec={})
    any_world.settle()
    forget_writes(any_world)
    any_world.restart()
    any_world.settle()

    assert [(type(each), each.data) for each in seen] == [(V1ConfigMap, {"text": "hello"})] * 4
    any_world.assert_writes()
