import pytest
from hypothesis import given
from hypothesis import strategies as st
from kubernetes.client import V1ConfigMap, V1ObjectMeta

from events import Event, EventfulError, has_event
from kit import Kind, Object, PermanentError
from kit.objects import deep_copy, find_condition, merge_patch_between, parse_duration, set_condition
from kit.objects.codec import same
from kit.objects.patches import merge_patched
from kit.runtime import is_transient
from tests.support.kinds import GADGET, SECRET, THING, GadgetSpec


def test_absent_metadata_reads_as_empty():
    obj = Object()

    assert (obj.key, obj.uid, obj.generation, obj.labels, obj.owner_references, obj.deleting) == (
        "",
        "",
        0,
        {},
        [],
        False,
    )


def test_a_copy_shares_nothing():
    obj = THING.new("a", spec={"parts": [{"name": "x"}]})

    obj.copy()["spec"]["parts"][0]["name"] = "y"

    assert obj["spec"] == {"parts": [{"name": "x"}]}


def test_a_secret_does_not_print_its_data():
    secret = SECRET.new("db", namespace="shop", data={"password": "aHVudGVyMg=="})

    assert f"{secret} {[secret]}" == "Secret shop/db [<Secret shop/db, content withheld>]"


def test_a_kind_with_its_arguments_swapped_is_refused():
    with pytest.raises(ValueError, match="takes an apiVersion and a name"):
        Kind("Deployment", "apps/v1")


def test_an_object_without_a_kind_says_which():
    with pytest.raises(PermanentError, match="object 'a' needs an apiVersion and a kind"):
        _ = Object(metadata={"name": "a"}).kind


def test_a_model_of_the_official_client_becomes_camel_case_json():
    model = V1ConfigMap(metadata=V1ObjectMeta(name="a", resource_version="3"))

    assert deep_copy({"held": (model,)}) == {"held": [{"metadata": {"name": "a", "resourceVersion": "3"}}]}


def test_a_typed_spec_has_its_defaults_and_ignores_unknown_fields():
    assert GADGET.new("g", spec={"colour": "red", "new": 1}).spec_as(GadgetSpec) == GadgetSpec("red", 1)


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ({"colour": "red", "partCount": 0}, "spec.partCount: Expected `int` >= 1"),
        ({}, "spec: Object missing required field `colour`"),
    ],
)
def test_a_spec_that_does_not_fit_is_a_permanent_warning_with_the_path(spec, message):
    with pytest.raises(EventfulError) as caught:
        GADGET.new("g", spec=spec).spec_as(GadgetSpec)

    assert has_event(caught.value) == Event("Warning", "InvalidSpec", message)
    assert not is_transient(caught.value)


def test_true_is_not_one_but_one_is_one_point_zero():
    assert not same({"a": [True]}, {"a": [1]})
    assert same({"a": [1.0], "b": 2}, {"b": 2, "a": [1]})


values = st.recursive(st.integers(0, 1) | st.booleans(), lambda inner: st.dictionaries(st.sampled_from("ab"), inner))
maps = st.dictionaries(st.sampled_from("abc"), values)


@given(maps, maps)
def test_a_merge_patch_leads_from_one_map_to_the_other_and_is_empty_only_if_they_are_equal(old, new):
    patch = merge_patch_between(old, new)

    assert same(merge_patched(old, patch), new)
    assert (not patch) == same(old, new)


def test_a_conditions_time_moves_only_with_its_status():
    status, times = {"conditions": [{"type": "Theirs"}]}, []
    for now, (holds, reason) in enumerate([(False, "A"), (False, "B"), (True, "C")]):
        set_condition(status, "Ready", holds, reason, generation=now, now=now)
        times.append(find_condition(status, "Ready")["lastTransitionTime"][-3:])

    assert times == ["00Z", "00Z", "02Z"]
    assert [(each["type"], each.get("observedGeneration")) for each in status["conditions"]] == [
        ("Theirs", None),
        ("Ready", 2),
    ]


@pytest.mark.parametrize(
    ("text", "seconds"),
    [("0", 0), ("90s", 90), ("1h30m", 5400), ("1.5h", 5400), ("-2m", -120), ("250ms", 0.25), (".5s", 0.5)],
)
def test_a_go_duration_is_read(text, seconds):
    assert parse_duration(text) == seconds


@pytest.mark.parametrize("text", ["", "10", "1d", "1 h", "s", "1s\n", "\uff11s", "1h-1m", "9999999h", 5])
def test_what_go_refuses_is_no_duration(text):
    with pytest.raises(ValueError, match="duration"):
        parse_duration(text)
