"""A pipeline at work, on native kinds and on views."""

import pytest

from events import Event, EventfulError
from kit import PermanentError, TransientError
from kit.pipeline import Pipeline, Source, SourceKit, Target
from kit.runtime import current_sync
from kit.runtime.facade import core_of
from tests.support.pipelines import named


def copying(obj):
    return named(obj, n=obj["n"])


def as_told(obj):
    return [named(obj, name, by=obj.name) for name in obj["outputs"]]


def test_outputs_follow_their_source(rig):
    rig.add("p", [Source(rig.one.kind)], as_told, Target(rig.other.kind))

    for outputs in (["x", "y"], ["y", "z"], [], ["x"]):
        rig.one.patch("a", outputs=outputs) if rig.one.find("a") else rig.one.create("a", outputs=outputs)
        rig.settle()
        assert rig.other.contents() == {name: {"by": "a"} for name in outputs}
    rig.one.delete("a")
    rig.settle()

    assert rig.other.contents() == {}
    assert core_of(rig.world.kits[0]).worker.table.outputs == {}


def test_the_current_sync_names_the_pipeline_and_the_object(in_memory):
    rig = in_memory
    rig.add("p", [Source(rig.one.kind)], lambda obj: named(obj, sync=current_sync()[:2]), Target(rig.other.kind))

    rig.one.create("a")
    rig.settle()

    assert rig.other.content("a") == {"sync": ["p", "default/a"]}


def test_native_to_view_to_view_to_native(native):
    chain = [native.one, native.view("First"), native.view("Second"), native.other]
    for number in (2, 0, 1):
        add_one = lambda obj: named(obj, n=obj["n"] + 1)  # noqa: E731
        native.add(f"p{number}", [Source(chain[number].kind)], add_one, Target(chain[number + 1].kind))

    for edit, expected in [
        (lambda: native.one.create("a", n=0), {"a": {"n": 3}}),
        (lambda: native.one.patch("a", n=10), {"a": {"n": 13}}),
        (lambda: native.one.delete("a"), {}),
    ]:
        edit()
        native.settle()
        assert native.other.contents() == expected

    native.world.assert_writes("create aparts a", "update aparts a", "delete aparts a")


@pytest.mark.needs_kubernetes("1.31", "selectable fields")
def test_leaving_the_selector_withdraws_a_patch(rig):
    rig.one.create("a", n=1, colour="red")
    rig.other.create("a", theirs=1)
    rig.add("p", [Source(rig.one.kind, field_selector="colour=red")], copying, Target(rig.other.kind, "Patcher"))
    rig.settle()
    assert rig.other.contents() == {"a": {"theirs": 1, "n": 1}}

    rig.one.patch("a", colour="blue")
    rig.settle()

    assert rig.other.contents() == {"a": {"theirs": 1}}


@pytest.mark.parametrize("type", ["Patcher", "Updater"])
def test_a_target_that_feeds_its_own_source_comes_to_rest(rig, type):
    def doubled(obj):
        return (obj if type == "Updater" else named(obj)) | {"twice": obj["n"] * 2}

    rig.one.create("a", n=1)
    rig.add("p", [Source(rig.one.kind)], doubled, Target(rig.one.kind, type))
    rig.settle()
    rig.one.patch("a", n=2)
    rig.settle()

    assert (rig.one.content("a"), rig.one.find("a").generation) == ({"n": 2, "twice": 4}, 4)


@pytest.mark.parametrize("error", [PermanentError("no"), TransientError("no")], ids=["permanent", "transient"])
def test_a_function_that_raises_leaves_its_outputs_and_stops_no_other(rig, error):
    def function(obj):
        if obj["n"] < 0:
            raise error
        return copying(obj)

    for name, n in {"a": 1, "b": -1, "c": 1}.items():
        rig.one.create(name, n=n)
    rig.add("p", [Source(rig.one.kind)], function, Target(rig.other.kind))
    rig.settle()

    rig.one.patch("a", n=-1)
    rig.one.patch("c", n=2)
    rig.settle()

    assert rig.other.contents() == {"a": {"n": 1}, "c": {"n": 2}}


@pytest.mark.parametrize(
    ("returned", "message"),
    [
        (True, "expected an object to write as a Apart, not a bool"),
        ("text", "not a str"),
        ([{"n": 1}], "needs a metadata.name"),
        ([{"metadata": {"name": "x"}, "n": n} for n in (1, 2)], "returned Apart x twice, with different content"),
    ],
)
def test_a_wrong_result_is_logged_with_its_source_and_changes_nothing(in_memory, caplog, returned, message):
    rig = in_memory
    rig.one.create("a", n=1)
    rig.add("p", [Source(rig.one.kind)], lambda obj: copying(obj) if obj["n"] else returned, Target(rig.other.kind))
    rig.settle()

    rig.one.patch("a", n=0)
    rig.settle()

    (record,) = caplog.records
    assert record.message.startswith("Free default/a: ")
    assert (message in record.message, record.exc_info, rig.other.contents()) == (True, None, {"a": {"n": 1}})


def test_an_errors_event_is_recorded_on_the_source_and_success_records_none(native):
    def function(obj):
        if obj.name == "bad":
            raise EventfulError("no", Event("Warning", "Bad", "no"))
        return named(obj)

    bad, good = native.one.create("bad"), native.one.create("good")
    native.add("p", [Source(native.one.kind)], function, Target(native.other.kind))
    native.settle()

    assert (native.world.events(bad), native.world.events(good)) == ([Event("Warning", "Bad", "no")], [])


def test_the_lowest_key_wins_and_the_output_goes_with_the_last(rig, caplog):
    rig.add("p", [Source(rig.one.kind)], as_told, Target(rig.other.kind))
    winners = []

    for name, add in [("b", True), ("a", True), ("c", True), ("a", False), ("c", False), ("b", False)]:
        rig.one.create(name, outputs=["x"]) if add else rig.one.delete(name)
        rig.settle()
        winners.append((rig.other.find("x") or {}).get("by"))

    assert winners == ["b", "a", "a", "b", "b", None]
    assert [each.count(" produce ") for each in caplog.messages] == [1, 1]


@pytest.mark.parametrize("how", [500, "lost reply"])
@pytest.mark.parametrize("failing", ["create", "delete"])
def test_add_delete_add_with_a_failing_write_in_between(native, failing, how):
    native.add("p", [Source(native.one.kind)], copying, Target(native.other.kind))
    native.world.fail(f"{failing} aparts", how)

    for edit in (
        lambda: native.one.create("a", n=1),
        lambda: native.one.delete("a"),
        lambda: native.one.create("a", n=2),
    ):
        edit()
        native.settle()
    native.world.advance(1)

    assert native.other.contents() == {"a": {"n": 2}}


@pytest.mark.parametrize(("type", "left"), [("Updater", {}), ("Patcher", {"a": {"theirs": 1}})])
def test_a_write_whose_reply_was_lost_is_withdrawn_although_the_cache_lags(native, type, left):
    native.other.create("a", theirs=1)
    native.add("p", [Source(native.one.kind)], copying, Target(native.other.kind, type))
    native.settle()
    native.world.hold(native.other.kind)
    native.world.fail("update" if type == "Updater" else "patch", "lost reply")
    native.one.create("a", n=1)
    native.settle()

    native.one.delete("a")
    native.settle()

    assert native.other.contents() == left


def test_a_write_whose_reply_was_lost_is_undone_although_the_cache_lags(native):
    native.one.create("a", spec={"n": 1})
    native.add("p", [Source(native.one.kind)], lambda obj: named(obj, spec=obj["spec"]), Target(native.other.kind))
    native.settle()
    native.world.hold(native.other.kind)
    native.world.fail("update", "lost reply")

    for extra in (1, None):
        native.one.patch("a", spec={"extra": extra})
        native.settle()
    native.world.release(native.other.kind)
    native.settle()

    assert native.other.content("a") == {"spec": {"n": 1}}


def test_an_object_that_could_never_be_written_is_not_deleted(native, caplog):
    native.other.create("a", theirs=1)
    native.one.create("a")
    native.add("p", [Source(native.one.kind)], lambda obj: named(obj, colour=3), Target(native.other.kind))
    native.settle()
    assert f"Apart {native.world.namespace}/a, from Free.test.example {native.world.namespace}/a: " in caplog.text

    native.one.delete("a")
    native.settle()

    assert native.other.contents() == {"a": {"theirs": 1}}


def test_an_updaters_output_is_repaired_but_what_is_added_to_it_stays(rig):
    rig.one.create("a", n=1)
    rig.add("p", [Source(rig.one.kind)], copying, Target(rig.other.kind))
    rig.settle()
    found = []

    for meddle in (lambda: rig.other.delete("a"), lambda: rig.other.patch("a", n=5), lambda: rig.other.patch("a", m=1)):
        meddle()
        rig.settle()
        found.append(rig.other.content("a"))

    assert found == [{"n": 1}, {"n": 1}, {"n": 1, "m": 1}]


def test_a_patcher_waits_for_its_object_and_patches_its_successor_too(rig):
    rig.one.create("a", n=1)
    rig.add("p", [Source(rig.one.kind)], copying, Target(rig.other.kind, "Patcher"))

    for _ in range(2):
        rig.settle()
        assert rig.other.find("a") is None
        rig.other.create("a")
        rig.settle()
        assert rig.other.content("a") == {"n": 1}
        rig.other.delete("a")


def test_an_updater_and_a_patcher_of_one_object_come_to_rest(rig):
    rig.one.create("a", n=1)
    rig.add("update", [Source(rig.one.kind)], copying, Target(rig.other.kind))
    rig.add("patch", [Source(rig.one.kind)], lambda obj: named(obj, m=1), Target(rig.other.kind, "Patcher"))
    rig.settle()

    for n in range(2, 10):
        rig.world.clock.advance(2)
        rig.one.patch("a", n=n)
        rig.settle()
        assert rig.other.content("a") == {"n": n, "m": 1}


def test_two_writers_that_disagree_slow_down(in_memory, caplog):
    rig = in_memory
    rig.one.create("a")
    for n in (1, 2):
        rig.add(f"p{n}", [Source(rig.one.kind)], lambda obj, n=n: named(obj, n=n), Target(rig.other.kind))

    rig.world.advance(600)

    assert 12 < rig.other.find("a").generation < 60
    assert "another writer keeps reverting n (field manager: unknown) in Apart default/a" in caplog.text


def test_so_does_an_output_that_takes_its_object_out_of_the_source(in_memory, caplog):
    def seen(obj):
        return named(obj, metadata={"labels": {"seen": "1"}})

    rig = in_memory
    rig.one.create("a")
    rig.add("p", [Source(rig.one.kind, label_selector="!seen")], seen, Target(rig.one.kind, "Patcher"))

    rig.world.advance(600)

    assert 12 < int(rig.one.find("a").resource_version) < 60
    assert "the output takes Free default/a out of its own source" in caplog.text


def test_a_change_back_while_another_worker_is_about_to_write_is_not_lost(in_memory, mocker):
    def change_back_after(key):
        found = winner(key)
        mocker.stopall()
        rig.one.patch("a", n=1)
        rig.world.informers.deliver()
        assert pipeline.step()
        return found

    rig = in_memory
    rig.one.create("a", n=1)
    pipeline = rig.add("p", [Source(rig.one.kind)], copying, Target(rig.other.kind))
    rig.settle()
    winner = core_of(pipeline).worker.table.winner
    mocker.patch.object(core_of(pipeline).worker.table, "winner", change_back_after)

    rig.one.patch("a", n=2)
    rig.settle()

    assert (rig.other.content("a"), rig.other.find("a").generation) == ({"n": 1}, 3)


@pytest.mark.needs_kubernetes("1.31", "selectable fields")
def test_an_object_that_moves_between_two_sources_keeps_its_output(rig):
    rig.one.create("a", n=1, colour="red")
    sources = [Source(rig.one.kind, field_selector={"colour": each}) for each in ("red", "blue")]
    pipeline = rig.add("p", sources, copying, Target(rig.other.kind))
    rig.settle()
    group = core_of(pipeline).sources
    before, red = rig.other.find("a"), group.informer_of(group.sources[0])

    rig.one.patch("a", colour="blue")
    while red.step() or pipeline.step():
        pass
    rig.settle()
    assert rig.other.find("a") == before

    rig.one.patch("a", colour="green")
    rig.settle()
    assert rig.other.find("a") is None


class Join:
    """For each object of `one`, the sum of the objects of `other` that it asks for."""

    def __init__(self, rig, **options):
        self.rig, self.out, self.parts, self._runs = rig, rig.view("Sum"), Source(rig.other.kind, **options), []
        rig.add("join", [Source(rig.one.kind)], self, Target(self.out.kind), lookups=[self.parts])

    def __call__(self, obj):
        self._runs.append(obj.name)
        found = (
            [self.parts.get(obj["get"], namespace=obj.namespace)] if "get" in obj else self.parts.list(**obj["list"])
        )
        return named(obj, n=sum(each["n"] for each in found if each))

    def runs(self):
        self.rig.settle()
        runs, self._runs = self._runs, []
        return {name: self.out.find(name)["n"] for name in runs} if len(set(runs)) == len(runs) else runs


def test_a_lookup_by_key_is_remembered_also_when_it_misses(rig):
    rig.one.create("a", get="x")
    rig.one.create("b", get="y")
    join = Join(rig)
    assert join.runs() == {"a": 0, "b": 0}

    rig.other.create("x", n=1)
    assert join.runs() == {"a": 1}
    rig.one.patch("a", get="y")
    assert join.runs() == {"a": 0}
    rig.other.patch("x", n=2)
    assert join.runs() == {}
    rig.other.create("y", n=3)
    assert join.runs() == {"a": 3, "b": 3}
    rig.other.delete("y")
    assert join.runs() == {"a": 0, "b": 0}


def test_a_lookup_by_selector_runs_only_the_keys_that_a_change_touches(rig):
    queries = {
        "all": {},
        "here": {"namespace": rig.world.namespace},
        "there": {"namespace": "there", "label_selector": "app=web"},
        "web": {"label_selector": "app=web,tier!=old"},
        "any": {"label_selector": "app in (web,db)"},
        "red": {"field_selector": "paint.colour=red"},
    }
    for name, query in queries.items():
        rig.one.create(name, list=query)
    join = Join(rig)
    join.runs()

    rig.other.create("x", n=1, metadata={"labels": {"app": "web"}})
    assert join.runs() == {"all": 1, "here": 1, "web": 1, "any": 1}
    rig.other.create("y", n=2, paint={"colour": "red"}, metadata={"labels": {"app": "web", "tier": "old"}})
    assert join.runs() == {"all": 3, "here": 3, "any": 3, "red": 2}
    rig.other.patch("x", metadata={"labels": None})
    assert join.runs() == {"all": 3, "here": 3, "web": 0, "any": 2}


def test_a_lookups_predicate_counts_and_a_deleted_key_is_forgotten(in_memory):
    rig = in_memory
    rig.other.create("x", n=1)
    rig.one.create("a", get="x")
    rig.one.create("b", list={"label_selector": "a=1"})
    join = Join(rig, predicate="GenerationChanged")
    join.runs()

    rig.other.patch("x", metadata={"annotations": {"a": "1"}})
    assert join.runs() == {}

    for name in "ab":
        rig.one.delete(name)
    rig.settle()
    lookups = core_of(rig.world.kits[0]).sources.reads
    assert (lookups._readers, lookups._by_reader) == ({}, {})


def test_a_generators_lookups_count_and_so_do_those_of_a_run_that_failed(in_memory):
    rig = in_memory
    parts, out = Source(rig.other.kind), rig.view("Out")

    def function(obj):
        if (part := parts.get("x", namespace="default")) is None:
            raise PermanentError("it waits for x")
        yield copying(part)

    rig.one.create("a")
    rig.add("p", [Source(rig.one.kind)], function, Target(out.kind), lookups=[parts])
    rig.settle()
    rig.other.create("x", n=1)
    rig.settle()

    assert out.contents() == {"x": {"n": 1}}


def test_a_lookup_must_be_declared_and_made_inside_the_function(in_memory, caplog):
    rig, stranger = in_memory, Source(in_memory.other.kind)
    rig.one.create("a")
    rig.add("p", [Source(rig.one.kind)], lambda obj: stranger.list(), Target(rig.other.kind))

    rig.settle()

    assert "Apart is read but not declared: add that Source to lookups=" in caplog.text
    with pytest.raises(RuntimeError, match="only inside a pipeline's function"):
        stranger.get("a")


@pytest.mark.parametrize("sort", [Pipeline, SourceKit])
def test_enqueue_runs_each_source_object_that_has_the_key(rig, sort):
    runs, target = [], [Target(rig.view("Out").kind)] * (sort is Pipeline)
    kit = rig.add("p", [Source(rig.one.kind), Source(rig.other.kind)], runs.append, *target, kit=sort)
    kit.enqueue("too/early")
    a, b, _ = rig.one.create("a"), rig.one.create("b"), rig.other.create("a")
    rig.settle()
    runs.clear()

    kit.enqueue([a.key, (b.namespace, "absent")])
    rig.settle()
    kit.enqueue(b)
    rig.settle()

    assert [each.name for each in runs] == ["a", "a", "b"]


def test_a_source_that_comes_and_goes_is_no_fight(rig, caplog):
    rig.add("p", [Source(rig.one.kind)], lambda obj: named(obj, n=1), Target(rig.other.kind))

    for _ in range(14):
        rig.one.create("a")
        rig.settle()
        assert rig.other.content("a") == {"n": 1}
        rig.one.delete("a")
        rig.settle()

    assert caplog.text == ""
