"""The Updater, the Patcher and `create_or_update`, on native kinds and on views."""

import copy

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kit import InformerFactory, Kind, PermanentError
from kit.objects.codec import same
from kit.pipeline import Delta, DeltaType, Target, ViewStore, create_or_update
from kit.runtime import ConflictError, InvalidError, NotFoundError, is_transient
from kit.testing import FakeCluster
from tests.support.kinds import CONFIG_MAP, GLOBAL_THING, THING
from tests.support.pipelines import FREE, Shelf

DEPLOYMENT = Kind("apps/v1", "Deployment")


@pytest.fixture(params=["one", "other"], ids=["status inline", "status apart"])
def shelf(request, rig):
    return getattr(rig, request.param)


class Writing:
    def __init__(self, shelf, type, **options):
        self.shelf, self.target = (
            shelf,
            Target(shelf.kind, type).bind(shelf.world.informers, views=shelf.views, **options),
        )

    def write(self, name="a", type=DeltaType.UPDATED, **fields):
        given = {"metadata": self.shelf.new(name, metadata=fields.pop("metadata", {})).metadata, **fields}
        before = copy.deepcopy(given)
        changed = self.target.write(Delta(type, given))
        assert given == before
        return changed

    def delete(self, name="a"):
        return self.write(name, DeltaType.DELETED)


def writes(world):
    return len([call for call in world.calls() if call.is_write])


def deployment(**container):
    pod = {"containers": [{"name": "app", "image": "app:1"} | container, {"name": "log", "image": "log:1"}]}
    return {"selector": {"matchLabels": {"a": "1"}}, "template": {"metadata": {"labels": {"a": "1"}}, "spec": pod}}


def test_an_updater_creates_with_status_and_without_anothers_identity(shelf):
    foreign = {"uid": "x", "resourceVersion": "7", "generation": 9, "deletionTimestamp": "2020-01-01T00:00:00Z"}

    assert Writing(shelf, "Updater").write(kind="Other", metadata=foreign, spec={"n": 1}, status={"ok": True})

    assert shelf.content("a") == {"spec": {"n": 1}, "status": {"ok": True}}
    found = shelf.find("a")
    assert (found.kind, found.uid != "x", found.generation, found.deleting) == (shelf.kind, True, 1, False)


def test_an_updater_replaces_content_and_keeps_metadata(shelf):
    metadata = {"labels": {"theirs": "1", "both": "1"}, "annotations": {"theirs": "1"}, "finalizers": ["a.example/b"]}
    before = shelf.create("a", metadata=metadata, spec={"old": 1, "both": {"x": 1}}, extra=1)
    updater = Writing(shelf, "Updater")
    delta = {"metadata": {"labels": {"both": "2"}, "finalizers": ["c.example/d"]}, "spec": {"both": {"y": 2}}}

    assert updater.write(**delta, status={"n": 1})
    sent, after = writes(shelf.world), shelf.find("a")
    assert not updater.write(**delta, status={"n": 1})

    assert shelf.content("a") == {"spec": {"both": {"y": 2}}, "status": {"n": 1}}
    assert (after.uid, after.labels, after.annotations) == (before.uid, {"theirs": "1", "both": "2"}, {"theirs": "1"})
    assert after.metadata["finalizers"] == ["a.example/b"]
    assert (writes(shelf.world), shelf.find("a")) == (sent, after)


MAPS = st.dictionaries(st.sampled_from("ab"), st.sampled_from("12"), min_size=1)
CONTENTS = st.dictionaries(st.sampled_from(["spec", "status"]), st.sampled_from([1, True, [1], {"a": 1}, {"a": True}]))
METADATA = st.fixed_dictionaries({}, optional={"labels": MAPS, "annotations": MAPS, "finalizers": st.just(["a/b"])})


@given(st.lists(st.tuples(CONTENTS, METADATA), max_size=6))
def test_an_updater_of_a_view_stores_what_create_or_update_would(outputs):
    views, expected = ViewStore(), ViewStore()
    kind, _ = views.kind("test", "Free"), expected.kind("test", "Free")
    target = Target(kind).bind(InformerFactory(FakeCluster().client()), views=views)
    for content, metadata in outputs:
        output = kind.new("a", metadata=metadata, **content)

        def replace(live, content=content, metadata=metadata):
            for name in ("spec", "status"):
                live.pop(name, None)
            live.update(content)
            for name in metadata.keys() - {"finalizers"}:
                live.metadata[name] = live.metadata.get(name, {}) | metadata[name]

        outcome = create_or_update(expected, output, replace)

        assert target.write(Delta(DeltaType.UPDATED, output)) == outcome.changed
        assert same(views.get(kind, "a"), outcome.object)


def test_an_updater_leaves_a_status_subresource_alone_unless_it_has_a_status(shelf):
    updater = Writing(shelf, "Updater")
    updater.write(spec={"n": 1}, status={"a": 1, "b": 1})
    updater.write(spec={"n": 1}, status={"a": 2})
    assert shelf.find("a")["status"] == {"a": 2}

    updater.write(spec={"n": 2})

    apart = shelf.kind.name == "Apart" and not shelf.views
    assert shelf.content("a") == {"spec": {"n": 2}} | ({"status": {"a": 2}} if apart else {})


def test_an_updater_deletes_and_gone_is_success(shelf):
    shelf.create("a")
    updater = Writing(shelf, "Updater")

    assert (updater.delete(), updater.delete(), shelf.find("a")) == (True, False, None)


def test_server_defaults_cost_an_updater_one_write_after_a_restart(real_world):
    shelf = Shelf(real_world, DEPLOYMENT)
    first, second = Writing(shelf, "Updater"), Writing(shelf, "Updater")

    changed = [each.write(spec=deployment()) for each in (first, first, second, second)]

    assert changed == [True, False, False, False]
    real_world.assert_writes("create deployments a", "update deployments a")


def test_a_patcher_creates_nothing(shelf):
    patcher = Writing(shelf, "Patcher")

    with pytest.raises(NotFoundError) as caught:
        patcher.write(spec={"n": 1})

    assert is_transient(caught.value)
    assert (patcher.delete(), shelf.find("a")) == (False, None)


def test_a_patcher_sets_and_withdraws_only_its_own_fields(shelf):
    metadata = {"labels": {"theirs": "1"}, "finalizers": ["a.example/b"]}
    uid = shelf.create("a", metadata=metadata, spec={"theirs": 1, "taken": 1, "shared": 1}).uid
    shelf.patch("a", status={"theirs": 1})
    patcher, ours = Writing(shelf, "Patcher"), {"metadata": {"labels": {"ours": "1"}}, "status": {"ours": 1}}

    assert patcher.write(**ours, spec={"taken": 2, "shared": 1, "map": {"a": 1, "b": 1}, "list": [1, 2]})
    assert patcher.write(**ours, spec=(spec := {"taken": 2, "shared": 1, "map": {"a": 1}, "list": [3]}))
    sent = writes(shelf.world)
    assert not patcher.write(**ours, spec=spec)
    assert writes(shelf.world) == sent
    assert shelf.content("a") == {"spec": {"theirs": 1} | spec, "status": {"theirs": 1, "ours": 1}}
    assert shelf.find("a").labels == {"theirs": "1", "ours": "1"}

    assert (patcher.delete(), patcher.delete()) == (True, False)

    found = shelf.find("a")
    assert shelf.content("a") == {"spec": {"theirs": 1, "shared": 1}, "status": {"theirs": 1}}
    assert (found.uid, found.labels, found.metadata["finalizers"]) == (uid, {"theirs": "1"}, ["a.example/b"])


def test_what_another_has_since_changed_or_added_is_not_withdrawn(shelf):
    shelf.create("a")
    shelf.world.informers.informer(FREE)
    shelf.world.informers.deliver()
    patcher = Writing(shelf, "Patcher")
    patcher.write(spec={"a": 1, "b": 1}, status={"deep": {"a": 1}, "alone": {"a": 1}})
    shelf.patch("a", spec={"a": 2, "c": 3}, status={"deep": {"b": 2}})
    theirs = {"spec": {"a": 2, "c": 3}, "status": {"deep": {"b": 2}}}

    assert (patcher.write(n=1), patcher.write(n=1)) == (True, False)
    assert shelf.content("a") == theirs | {"n": 1}
    assert (patcher.delete(), patcher.delete()) == (True, False)
    assert shelf.content("a") == theirs


def test_two_patchers_share_a_field_until_both_let_go(shelf):
    shelf.create("a", spec={"base": 1})
    first, second = (Writing(shelf, "Patcher", field_manager=name) for name in ("first", "second"))
    first.write(spec={"both": 1, "first": 1})
    second.write(spec={"both": 1})

    first.delete()
    assert shelf.content("a") == {"spec": {"base": 1, "both": 1}}
    second.delete()
    assert shelf.content("a") == {"spec": {"base": 1}}


@pytest.mark.parametrize("name", ["Thing", "Apart", "Free"])
def test_a_patcher_withdraws_a_status_that_was_all_its_own(native, name):
    shelf = Shelf(native.world, Kind("test.example/v1", name))
    shelf.create("a", spec={})
    patcher = Writing(shelf, "Patcher")
    patcher.write(status={"note": "ours"})

    assert patcher.write(metadata={"labels": {"a": "1"}})

    assert not shelf.find("a").get("status")


def test_a_patcher_merges_containers_by_name(native):
    shelf = Shelf(native.world, DEPLOYMENT)
    before = shelf.create("a", spec=deployment(env=[{"name": "THEIRS", "value": "1"}]))
    patcher = Writing(shelf, "Patcher")
    containers = [{"name": "app", "env": [{"name": "OURS", "value": "2"}]}, {"name": "side", "image": "side:1"}]

    patcher.write(spec={"template": {"spec": {"containers": containers}}})

    found = {each["name"]: each for each in shelf.find("a")["spec"]["template"]["spec"]["containers"]}
    assert {name: each["image"] for name, each in found.items()} == {"app": "app:1", "log": "log:1", "side": "side:1"}
    assert {each["name"] for each in found["app"]["env"]} == {"THEIRS", "OURS"}
    patcher.delete()
    assert shelf.find("a")["spec"] == before["spec"]


def test_a_patcher_merges_a_custom_resources_list_by_its_keys(native):
    shelf = Shelf(native.world, THING)
    before = shelf.create("a", spec={"parts": [{"name": "theirs", "size": 1}]})
    patcher = Writing(shelf, "Patcher")

    patcher.write(spec={"parts": [{"name": "ours", "size": 2}]})

    assert [each["name"] for each in shelf.find("a")["spec"]["parts"]] == ["theirs", "ours"]
    patcher.delete()
    assert shelf.find("a")["spec"] == before["spec"]


def test_a_patcher_that_races_a_delete_creates_nothing(native):
    native.one.create("a")
    native.world.informers.informer(native.one.kind)
    native.world.informers.deliver()
    native.one.delete("a")

    with pytest.raises(NotFoundError):
        Writing(native.one, "Patcher").write(spec={"n": 1})

    native.world.assert_writes("patch frees a")
    assert native.one.find("a") is None


@pytest.mark.parametrize("type", ["Updater", "Patcher"])
@pytest.mark.parametrize(
    ("obj", "message"),
    [
        (None, "expected an object to write as a ConfigMap, not a NoneType"),
        ({"data": {}}, "a ConfigMap needs a metadata.name"),
        ({"metadata": {"name": "a"}}, "ConfigMap 'a' needs a namespace"),
        ({"metadata": "a"}, "ConfigMap object: metadata: Expected `object`, got `str`"),
        ({"metadata": {"name": 1}}, "metadata.name: Expected `str"),
        ({"metadata": {"name": "a", "labels": {"n": 1}}}, "ConfigMap a: metadata.labels.*got `int`"),
        ({"metadata": {"name": "a/b", "namespace": "c"}}, "may contain '/'"),
        ({"data": object()}, "a value of type object has no JSON form"),
    ],
)
def test_what_cannot_be_written_is_a_permanent_error(fake_world, type, obj, message):
    with pytest.raises(PermanentError, match=message):
        Target(CONFIG_MAP, type).bind(fake_world.informers).write(Delta(DeltaType.ADDED, obj))


def test_a_cluster_scoped_target_drops_the_namespace(fake_world):
    updater = Writing(Shelf(fake_world, GLOBAL_THING), "Updater")

    assert [updater.write(spec={"number": 1}) for _ in range(2)] == [True, False]


def upsert(shelf, mutate, **fields):
    return create_or_update(shelf.views or shelf.world.client, shelf.new("a", **fields), mutate)


def test_create_or_update_has_three_results_and_saves_status(shelf):
    def operation(n, state):
        return upsert(shelf, lambda obj: obj.update(spec={"n": n}, status={"state": state}), first=1).operation

    assert operation(1, "a") == "created"
    assert shelf.content("a") == {"first": 1, "spec": {"n": 1}, "status": {"state": "a"}}
    assert [operation(1, "a"), operation(1, "b"), operation(2, "b"), operation(3, "c")] == [
        "unchanged",
        *["updated"] * 3,
    ]
    assert shelf.content("a") == {"first": 1, "spec": {"n": 3}, "status": {"state": "c"}}


def test_create_or_update_reads_again_after_a_lost_create_race_and_after_a_conflict(shelf):
    others, seen = iter([lambda: shelf.create("a", n=10), lambda: shelf.patch("a", n=20), lambda: None]), []

    def mutate(obj):
        seen.append(obj["n"])
        obj["n"] += 1
        next(others)()

    result = upsert(shelf, mutate, n=0)

    assert (seen, result.operation, result.object["n"], shelf.content("a")) == ([0, 10, 20], "updated", 21, {"n": 21})


def test_create_or_update_creates_what_vanished_meanwhile(shelf):
    shelf.create("a", old=1)

    result = upsert(shelf, lambda obj: (obj.update(n=1), shelf.delete("a")))

    assert (result.operation, shelf.content("a")) == ("created", {"n": 1})


def test_create_or_update_gives_up_after_five_conflicts(shelf):
    shelf.create("a", n=0)

    with pytest.raises(ConflictError):
        upsert(shelf, lambda obj: (shelf.patch("a", n=obj["n"] + 1), obj.update(ours=1)))

    assert shelf.content("a") == {"n": 5}


@pytest.mark.parametrize("exists", [False, True])
def test_a_mutate_that_raises_or_renames_writes_nothing(rig, exists):
    before, calls = rig.one.create("a") if exists else None, []

    def conflicting(obj):
        calls.append(obj.update(n=1))
        raise ConflictError(409, "Conflict", "its own")

    with pytest.raises(ConflictError, match="its own"):
        upsert(rig.one, conflicting)
    with pytest.raises(PermanentError, match="returned a new object, but must edit the one that it is given"):
        upsert(rig.one, lambda obj: obj | {"n": 1})
    for field in ("name", "namespace"):
        with pytest.raises(PermanentError, match="must not change the kind, name or namespace"):
            upsert(rig.one, lambda obj, field=field: obj["metadata"].update({field: "b"}))

    assert (rig.one.find("a"), rig.one.find("b"), len(calls)) == (before, None, 1)


def test_a_rejected_create_and_a_failed_read_are_raised(native):
    with pytest.raises(InvalidError, match="colour"):
        upsert(native.one, lambda obj: obj.update(colour=3))
    native.world.assert_writes("create frees a")

    native.world.fail("get frees", 403)
    with pytest.raises(Exception, match="403"):
        upsert(native.one, pytest.fail)
