"""What a pipeline does as it starts: wait for its views, write nothing needless, and withdraw what is stale."""

import threading

import pytest

from kit import InformerFactory, Kind, Manager, PermanentError, TransientError
from kit.pipeline import Pipeline, Source, Target, ViewStore
from kit.runtime import CacheSyncError
from kit.runtime.facade import core_of
from kit.testing import wait_for
from tests.support.kinds import CONFIG_MAP, SECRET
from tests.support.pipelines import APART, FREE, Shelf, named


def copying(obj):
    if obj.get("bad"):
        raise PermanentError("bad")
    return named(obj, n=obj["n"])


def direct(type="Updater", **filters):
    return lambda informers: Pipeline("p", [Source(FREE, **filters)], copying, Target(APART, type), informers=informers)


def through_views(type="Updater", **filters):
    """The last pipeline is listed first, so that it would be the first to run."""

    def build(informers):
        views = ViewStore()
        first, second = views.kind("test", "First"), views.kind("test", "Second")
        stages = [("c", Source(second), Target(APART, type)), ("b", Source("First"), Target(second))]
        stages.append(("a", Source(FREE, **filters), Target(first)))
        return [Pipeline(name, [it], copying, target, informers=informers, views=views) for name, it, target in stages]

    return build


def restart(world):
    world.restart()
    world._asserted = len(world.calls())


@pytest.mark.parametrize("type", ["Updater", "Patcher"])
@pytest.mark.parametrize("build", [direct, through_views])
def test_a_restart_withdraws_what_lost_its_source_and_writes_nothing_else(native, build, type):
    for name in "abc":
        native.one.create(name, n=1)
        native.other.create(name)
    native.other.create("stranger", n=1)
    native.world.add(build(type))
    native.settle()

    restart(native.world)
    native.one.delete("b")
    native.settle()

    kept = {name: {"n": 1} for name in ("a", "c", "stranger")}
    assert native.other.contents() == kept | ({"b": {}} if type == "Patcher" else {})
    native.world.assert_writes(f"{'patch' if type == 'Patcher' else 'delete'} aparts b")


@pytest.mark.parametrize("build", [direct, through_views])
@pytest.mark.needs_kubernetes("1.31", "selectable fields")
def test_instances_with_other_filters_leave_each_other_alone(native, build):
    for colour in ("red", "blue"):
        native.one.create(colour, n=1, colour=colour)
        native.world.add(build(field_selector={"colour": colour}))
    native.settle()

    restart(native.world)
    native.settle()

    assert sorted(native.other.contents()) == ["blue", "red"]
    native.world.assert_writes()


def test_the_marks_are_stored_so_they_must_stay_as_they_are(fake_world):
    fake_world.create(FREE, "a", n=1, colour="red")
    fake_world.add(direct())
    fake_world.settle()
    fake_world.add(direct("Patcher", namespace="default", label_selector="!b", field_selector="colour=red"))
    fake_world.settle()

    found = fake_world.find(APART, "a")
    assert found.labels == {"pipeline.controller-kit/p-8265403c2c28": "9efb36117d50-2bfd14f43d17"}
    assert found.metadata["managedFields"][0]["manager"] == "p-09ef9ff41904"


def test_an_unchanged_output_keeps_what_was_added_to_it_across_a_restart(real_world, caplog):
    def job(obj):
        pod = {"restartPolicy": "Never", "containers": [{"name": "a", "image": "a:1"}]}
        return named(obj, metadata={"labels": dict(obj.labels)}, spec={"template": {"spec": pod}})

    kind = Kind("batch/v1", "Job")
    real_world.create(FREE, "a")
    real_world.add(lambda informers: Pipeline("p", [Source(FREE)], job, Target(kind), informers=informers))
    real_world.settle()
    real_world.patch(kind, "a", spec={"parallelism": 5})

    restart(real_world)
    real_world.settle()
    real_world.assert_writes()
    real_world.patch(FREE, "a", metadata={"labels": {"new": "1"}})
    real_world.settle()

    real_world.assert_has(kind, "a", metadata={"labels": {"new": "1"}}, spec={"parallelism": 5})
    assert caplog.messages == []


def test_a_secrets_label_says_nothing_of_its_content(fake_world):
    def secret(obj):
        return named(obj, data=obj["data"])

    fake_world.add(lambda informers: Pipeline("p", [Source(FREE)], secret, Target(SECRET), informers=informers))
    fake_world.create(FREE, "a", data={"a": "AA==", "b": "AA=="})
    fake_world.settle()
    before = fake_world.find(SECRET, "a")

    fake_world.patch(FREE, "a", data={"b": None})
    fake_world.settle()

    after = fake_world.find(SECRET, "a")
    assert (after.labels, after["data"]) == (before.labels, {"a": "AA=="})


def test_a_copy_of_an_output_is_not_taken_for_one(native):
    native.one.create("a", n=1)
    native.world.add(direct())
    native.settle()
    native.other.create("backup", metadata={"labels": dict(native.other.find("a").labels)})

    restart(native.world)
    native.settle()

    native.world.assert_writes()


@pytest.mark.parametrize("build", [direct, through_views])
def test_nothing_is_withdrawn_while_some_objects_outputs_are_unknown(native, build, caplog):
    for name in "abc":
        native.one.create(name, n=1)
    native.world.add(build())
    native.settle()

    restart(native.world)
    native.one.patch("a", bad=True)
    native.one.delete("b")
    native.one.patch("c", n=2)
    native.world.advance(31)
    native.world.assert_writes("update aparts c")
    assert caplog.text.count("nothing is withdrawn until there is a result for Free.test.example") == 1

    native.one.patch("a", bad=False)
    native.world.advance(30)

    native.world.assert_writes("delete aparts b")


def test_nor_while_a_sources_transform_fails_on_one(fake_world):
    fake_world.create(FREE, "a", n=1)
    fake_world.add(direct(transform=lambda obj: {"n": obj["n"]}))
    fake_world.settle()

    restart(fake_world)
    fake_world.patch(FREE, "a", n=None)
    fake_world.settle()
    fake_world.assert_writes()

    fake_world.delete(FREE, "a")
    fake_world.advance(30)
    fake_world.assert_writes("delete aparts a")


def test_the_loser_of_an_output_does_not_write_it_at_a_start(fake_world):
    for kind, name in [(FREE, "a"), (CONFIG_MAP, "a")]:
        fake_world.create(kind, name)
    sources = [Source(FREE), Source(CONFIG_MAP)]
    pipeline = Pipeline(
        "p", sources, lambda obj: named(obj, by=obj["kind"]), Target(APART), informers=fake_world.informers
    )
    fake_world.add(lambda informers: pipeline)
    fake_world.informers.deliver()
    slow = "ConfigMap default/a"
    taken = [core_of(pipeline).next_key(), core_of(pipeline).next_key()]
    assert taken[1] == slow

    core_of(pipeline).worker.process(taken[0])
    assert not pipeline.step()
    core_of(pipeline).worker.process(slow)
    fake_world.settle()

    fake_world.assert_writes("create aparts a")
    fake_world.assert_has(APART, "a", by="ConfigMap")


def totalling(rig, parts):
    """Writes how many objects the view has, and returns each total that it has worked out."""
    totals, source = [], Source(parts.kind)

    def total(obj):
        totals.append(len(source.list()))
        return named(obj, n=totals[-1])

    rig.world.create(CONFIG_MAP, "total")
    rig.add("total", [Source(CONFIG_MAP)], total, Target(APART), lookups=[source])
    return totals


def test_a_view_is_not_looked_into_until_it_is_filled(in_memory):
    totals = totalling(in_memory, in_memory.other)
    for number in range(5):
        in_memory.one.create(f"o{number}", n=1, bad=number == 2)
    in_memory.add("fill", [Source(in_memory.one.kind)], copying, Target(in_memory.other.kind))

    in_memory.settle()

    assert totals == [4]


@pytest.mark.parametrize(("failures", "expected"), [(5, [1]), (1000, [0])])
def test_an_error_that_says_it_will_pass_holds_the_view_for_ten_seconds(in_memory, failures, expected):
    def flaky(obj):
        if next(attempts) < failures:
            raise TransientError("not yet")
        return named(obj)

    attempts, totals = iter(range(1000)), totalling(in_memory, in_memory.other)
    in_memory.one.create("a")
    in_memory.add("fill", [Source(in_memory.one.kind)], flaky, Target(in_memory.other.kind))
    in_memory.settle()
    assert totals == []

    in_memory.world.advance(21)

    assert totals == expected


def test_a_views_patcher_waits_for_those_who_create_its_objects(in_memory):
    rig, read = in_memory, []
    release = rig.views.begin_filling(rig.other.kind)
    rig.one.create("a", n=1)
    rig.add("read", [Source(rig.other.kind)], lambda obj: read.append(obj.get("n")), Target(APART))
    rig.add("patch", [Source(rig.one.kind)], copying, Target(rig.other.kind, "Patcher"))
    rig.world.advance(60)

    rig.other.create("a")
    release()
    rig.settle()

    assert read == [1]


def test_a_view_that_feeds_itself_is_filled_once_it_is_at_rest(in_memory):
    def countdown(obj):
        return named(obj, f"o{obj['n'] - 1}", n=obj["n"] - 1) if obj["n"] else None

    totals = totalling(in_memory, in_memory.other)
    in_memory.one.create("o5", n=5)
    in_memory.add("count", [Source(in_memory.other.kind)], countdown, Target(in_memory.other.kind))
    in_memory.add("fill", [Source(in_memory.one.kind)], copying, Target(in_memory.other.kind))

    in_memory.settle()

    assert totals == [6]


def test_a_view_that_is_filled_by_hand_can_be_held(in_memory, caplog):
    caplog.set_level("INFO")
    totals, release = totalling(in_memory, in_memory.one), in_memory.views.begin_filling(in_memory.one.kind)
    in_memory.one.create("a")
    in_memory.world.advance(10)
    assert (totals, caplog.messages) == ([], ["total waits for its views to be filled by the code that holds Free"])

    in_memory.one.create("b")
    release()
    in_memory.settle()

    assert totals == [2]


def test_in_threads_under_a_manager_with_a_restart(real):
    one, other = Shelf(real, FREE), Shelf(real, APART)

    def run_until(condition):
        real.restart()
        manager = Manager(real.informers, workers=4)
        for pipeline in (pipelines := through_views()(real.informers)):
            manager.add(pipeline)
        thread = threading.Thread(target=manager.run)
        thread.start()
        try:
            wait_for(lambda: core_of(pipelines[0]).participant.filled and condition())
        finally:
            manager.stop()
            thread.join()
        return manager

    for number in range(30):
        one.create(f"o{number}", n=number)
    run_until(lambda: len(real.list(APART)) == 30)
    one.delete("o7")
    before = len(real.calls())

    manager = run_until(lambda: other.find("o7") is None)

    assert [str(call) for call in real.calls()[before:] if call.is_write] == ["delete aparts o7"]
    labels = {"controller": "a", "result": "success"}
    assert manager.registry.get_sample_value("controller_runtime_reconcile_total", labels) >= 29
    wait_for(lambda: not [each for each in threading.enumerate() if each.name in ("informer-First", "informer-Second")])


def test_a_server_that_cannot_answer_at_the_start_is_waited_for_as_for_a_cache(fake_world, mocker):
    mocker.patch("kit.controller.stop_signal.StopSignal.wait", side_effect=fake_world.clock.advance)
    fake_world.fail("list frees", 403, times=100)
    pipeline = direct(label_selector="a")(InformerFactory(fake_world.client))

    with pytest.raises(CacheSyncError, match=r"p did not start in 5s: .*403"):
        pipeline.run(cache_sync_timeout=5)

    assert [str(call) for call in fake_world.calls()].count("list frees") == 6
