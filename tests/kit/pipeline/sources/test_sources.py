"""Sources that drive a reconciler, on native kinds and on views."""

import pytest

from events import Event, EventfulError
from kit import Result, TransientError
from kit.pipeline import Source, SourceKit
from kit.runtime.facade import core_of
from kit.testing import FakeInformers
from tests.support.kinds import THING


class Heard(list):
    """A reconciler. `failing` holds the requests that are to fail."""

    def __init__(self, rig, *sources, **options):
        self.rig, self.failing = rig, set()
        rig.add("heard", sources, self, kit=SourceKit, **options)

    def __call__(self, request):
        self.append(line := f"{request.event_type} {request.name}")
        if line in self.failing:
            raise TransientError("not now")

    def next(self):
        self.rig.settle()
        lines, self[:] = [*self], []
        return lines


def test_add_update_and_delete(rig):
    rig.one.create("early")
    heard = Heard(rig, Source(rig.one.kind))
    assert heard.next() == ["added early"]

    rig.one.create("a")
    assert heard.next() == ["added a"]
    rig.one.patch("a", spec={"n": 1})
    assert heard.next() == ["updated a"]
    rig.one.delete("a")
    assert heard.next() == ["deleted a"]


@pytest.mark.parametrize(
    ("options", "inside", "outside"),
    [
        ({"label_selector": "a=1"}, {"metadata": {"labels": {"a": "1"}}}, {"metadata": {"labels": {"a": "2"}}}),
        (
            {"label_selector": {"matchExpressions": [{"key": "a", "operator": "DoesNotExist"}]}},
            {"metadata": {"labels": {"a": None}}},
            {"metadata": {"labels": {"a": "1"}}},
        ),
        ({"field_selector": "colour=red", "predicate": "LabelChanged"}, {"colour": "red"}, {"colour": "blue"}),
    ],
    ids=["labels", "expressions", "fields"],
)
@pytest.mark.needs_kubernetes("1.31", "selectable fields")
def test_entering_a_selector_is_an_add_and_leaving_it_a_delete(rig, options, inside, outside):
    rig.one.create("a", **outside)
    heard = Heard(rig, Source(rig.one.kind, **options))
    assert heard.next() == []

    rig.one.patch("a", **inside)
    assert heard.next() == ["added a"]
    rig.one.patch("a", **outside)
    assert heard.next() == ["deleted a"]
    rig.one.delete("a")
    assert heard.next() == []


@pytest.mark.needs_kubernetes("1.31", "selectable fields")
def test_all_filters_must_pass(rig):
    red = {"colour": "red", "metadata": {"labels": {"a": "1"}}}
    for name, fields in {"all": red, "blue": red | {"colour": "blue"}, "bare": {"colour": "red"}}.items():
        rig.one.create(name, **fields)
    filters = {"label_selector": "a=1", "field_selector": "colour=red"}

    here = Heard(rig, Source(rig.one.kind, namespace=rig.world.namespace, **filters))
    elsewhere = Heard(rig, Source(rig.one.kind, namespace="elsewhere", **filters))

    assert (here.next(), elsewhere.next()) == (["added all"], [])


def test_a_view_is_selected_by_any_path_and_an_object_with_no_namespace_is_in_none(in_memory):
    kind = in_memory.one.kind
    in_memory.one.create("deep", a={"b": {"c": 3}})
    in_memory.views.create(kind.new("nowhere", a={"b": {"c": 3}}))

    anywhere = Heard(in_memory, Source(kind, field_selector="a.b.c=3"))
    here = Heard(in_memory, Source(kind, namespace="default"))

    assert (anywhere.next(), here.next()) == (["added deep", "added nowhere"], ["added deep"])


def test_a_predicate_judges_only_updates(rig):
    heard = Heard(rig, Source(rig.one.kind, predicate={"Not": ["GenerationChanged"]}))
    rig.one.create("a")
    assert heard.next() == ["added a"]

    rig.one.patch("a", spec={"n": 1})
    assert heard.next() == []
    rig.one.patch("a", metadata={"labels": {"a": "1"}})
    assert heard.next() == ["updated a"]
    rig.one.delete("a")
    assert heard.next() == ["deleted a"]


def test_a_transform_trims_what_is_read(rig):
    source, read = Source(rig.one.kind, transform=lambda obj: {"size": len(obj["text"])}), []
    rig.add("k", [source], lambda it: read.append(source.get(it.name, namespace=it.namespace)), kit=SourceKit)

    rig.one.create("a", text="long")
    rig.settle()

    assert [(each.name, each["size"], "text" in each) for each in read] == [("a", 4, False)]


def test_a_new_uid_is_a_delete_and_then_an_add(rig):
    rig.one.create("a")
    heard = Heard(rig, Source(rig.one.kind))
    heard.next()

    rig.one.delete("a")
    rig.one.create("a")

    assert heard.next() == ["deleted a", "added a"]


def test_a_failed_delete_is_retried_before_the_later_add_and_never_after_it(rig):
    heard = Heard(rig, Source(rig.one.kind))
    heard.failing = {"added a", "deleted a"}
    rig.one.create("a")
    assert heard.next() == ["added a"]
    rig.one.patch("a", n=1)
    assert heard.next() == ["added a"]
    rig.one.delete("a")
    assert heard.next() == ["deleted a"]

    heard.failing = set()
    rig.one.create("a")
    rig.world.advance(1)

    assert heard.next() == ["deleted a", "added a"]


def test_a_delete_that_only_a_relist_finds(native):
    native.one.create("a")
    heard = Heard(native, Source(native.one.kind))
    heard.next()
    (informer,) = core_of(native.world.informers).informers()

    native.one.delete("a")
    informer.relist(informer.reflectors[0])

    assert heard.next() == ["deleted a"]


@pytest.mark.needs_kubernetes("1.31", "selectable fields")
def test_two_sources_of_one_kind_are_their_union(rig):
    rig.one.create("a", colour="red")
    heard = Heard(rig, *(Source(rig.one.kind, field_selector={"colour": each}) for each in ("red", "blue")))
    heard.next()

    rig.one.patch("a", colour="blue")

    assert heard.next() == ["updated a"]


def test_a_reconciler_returns_and_raises_as_a_sync_does(native):
    outcomes = iter([Result(True, requeue_after=5), EventfulError("no", Event("Warning", "No", "no"))])

    def reconcile(request):
        if isinstance(outcome := next(outcomes), Exception):
            raise outcome
        return outcome

    obj = native.one.create("a")
    native.add("k", [Source(native.one.kind)], reconcile, kit=SourceKit)
    native.world.advance(30)

    native.world.assert_events(obj, Event("Normal", "Synced", "Free synced successfully"), "No")


def test_a_reconciler_of_a_view_makes_no_request(in_memory):
    in_memory.one.create("a")
    in_memory.add("k", [Source(in_memory.one.kind)], lambda request: True, kit=SourceKit)

    in_memory.settle()

    assert in_memory.world.calls() == []


def test_resyncs_pass_unless_the_predicate_drops_them(in_memory):
    world = in_memory.world
    world.informers = FakeInformers(world.client, resync_period=10)
    world.create(THING, "a", spec={})
    plain, strict = (Heard(in_memory, Source(THING, predicate=each)) for each in (None, "ResourceVersionChanged"))

    world.advance(10)

    assert (plain, strict) == (["added a", "updated a"], ["added a"])
