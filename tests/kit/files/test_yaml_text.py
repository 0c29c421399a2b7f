"""`to_yaml` reuses the text of entries, and still prints what PyYAML alone would."""

import itertools

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kit.files import to_yaml, yaml_text
from kit.files.yaml_text import LARGEST_CACHED, MOST_CACHED, cached_entry
from kit.objects import deep_copy
from tests.support.kinds import all_crds

TEXTS = [
    *(
        "a",
        "a-b/c.d_e",
        "y",
        "No",
        "null",
        "NULL",
        "nULL",
        "e3",
        "inf",
        "0",
        "1e3",
        "08",
        "1:30",
        "2001-01-01",
        "=",
        "<<",
    ),
    *(
        "",
        " ",
        "a b",
        "a: b",
        "a #b",
        "- a",
        "---",
        "...",
        "a ...",
        "'",
        '"',
        "\\",
        "\t",
        "\u00e9",
        "\U0001f600",
        "\x85",
    ),
    *("\n", "a\n", "a\nb", "a\n\nb\n", " a\nb", "a \nb", "a\n\n", "a\n...\n", "a\r\nb", "a\u2028b\n"),
    *("k" * length for length in (100, 101, 122, 123, 128, 129, LARGEST_CACHED)),
]
OTHERS = [
    None,
    True,
    False,
    0,
    1,
    -1,
    2**64,
    1.0,
    -0.0,
    1e30,
    1e-7,
    {},
    [],
    [{}],
    [[]],
    [{"a": 1}, "b"],
    [{"a": 1}, {}],
]

texts = st.sampled_from(TEXTS) | st.text(max_size=4) | st.text("aeyN01-./_: \n", max_size=5)
keys = st.sampled_from("abc") | st.sampled_from("cde") | texts
values = st.recursive(
    texts | st.sampled_from(OTHERS) | st.integers() | st.floats(allow_nan=False, allow_infinity=False),
    lambda inner: st.lists(inner) | st.dictionaries(keys, inner) | st.lists(st.dictionaries(keys, inner, min_size=1)),
    max_leaves=15,
)


def by_pyyaml(value, sort_keys):
    return yaml_text.dump(deep_copy(value), sort_keys)


@given(values | st.dictionaries(keys, values), st.booleans())
def test_any_value_is_printed_as_pyyaml_prints_it(value, sort_keys):
    assert to_yaml(value, sort_keys=sort_keys) == by_pyyaml(value, sort_keys)


@pytest.mark.parametrize("depth", range(8))
def test_each_awkward_key_and_value_is_printed_as_pyyaml_prints_it_at_each_depth(depth):
    entries = [{"m": each} for each in TEXTS + OTHERS] + [{each: {"b": [{"c": 1}]}} for each in TEXTS]

    for entry, in_list, others in itertools.product(entries, (False, True), ({}, {"z": "a\nb", "a": 1})):
        value = entry | others
        for _ in range(depth):
            value = {"k": [value, value] if in_list and value.keys() != {"k"} else value}
        assert [to_yaml(value, sort_keys=each) for each in (True, False)] == [
            by_pyyaml(value, each) for each in (True, False)
        ]


def test_real_objects_are_printed_as_pyyaml_prints_them():
    for crd in all_crds():
        assert to_yaml(crd) == by_pyyaml(crd, True)


def test_a_part_that_objects_share_is_printed_once(mocker):
    printing = mocker.spy(yaml_text, "dump")

    for number in range(5):
        to_yaml({"metadata": {"name": f"a-{number}"}, "spec": {"replicas": number, "command": ["printed once"]}})

    assert printing.call_count == 1


def test_a_value_that_is_edited_in_place_is_printed_anew():
    value = {"spec": {"items": [1]}}
    to_yaml(value)

    value["spec"]["items"].append(2)

    assert to_yaml(value) == "spec:\n  items:\n  - 1\n  - 2\n"


def test_the_cache_keeps_a_limited_number_of_entries_and_no_large_one():
    cached_entry.cache_clear()

    to_yaml({"a": "x" * LARGEST_CACHED, "k" * LARGEST_CACHED: 1})
    assert cached_entry.cache_info().currsize == 0

    for number in range(MOST_CACHED + 1):
        to_yaml({"a": number})
    assert cached_entry.cache_info().currsize == MOST_CACHED
