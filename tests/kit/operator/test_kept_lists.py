"""A list gets back the items and the fields that the other version cannot hold."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kit.objects.codec import same
from kit.objects.crd.kept_fields import as_annotations, lost_fields, restored, take_kept
from kit.objects.crd.structural import ANYTHING
from tests.support.versions import converted, site

WEB, NEW = {"name": "web", "port": 80}, {"name": "new", "port": 1}
SCTP, DNS = WEB | {"protocol": "SCTP"}, {"name": "dns", "port": 53, "protocol": "UDP"}


def after_edit(original, back, edited):
    """`None` stands for an absent list."""
    original, back, edited = ({} if each is None else {"list": each} for each in (original, back, edited))
    annotations = as_annotations("v2", "spec", lost_fields(original, back, ANYTHING))
    return restored(edited, take_kept(annotations, "v2", "spec"), ANYTHING).get("list")


@pytest.mark.parametrize(
    ("original", "back", "edited", "expected"),
    [
        ([SCTP, DNS], [WEB], [WEB, NEW], [SCTP, DNS, NEW]),
        ([DNS, SCTP], [WEB], [NEW, WEB | {"port": 8}], [DNS, NEW, SCTP | {"port": 8}]),
        ([SCTP, DNS], [WEB], [], [DNS]),
        ([SCTP, DNS], [WEB], None, [DNS]),
        ([SCTP], [WEB], None, None),
        ([DNS], [], [NEW], [NEW, DNS]),
        ([DNS], None, [NEW], [NEW, DNS]),
        ([SCTP, DNS], [WEB], [WEB, {"name": "dns", "port": 5}], [SCTP, {"name": "dns", "port": 5}]),
        ([DNS | {"name": "web"}, SCTP], [WEB], [WEB, NEW], [DNS | {"name": "web"}, SCTP, NEW]),
        ([SCTP, NEW], [NEW, WEB], [WEB], [SCTP]),
        (["a", "b"], ["a"], ["c"], ["c", "b"]),
        (["a", "b"], ["a"], ["b"], ["b"]),
        (["A", "b"], ["a", "b"], ["b", "a"], ["b", "A"]),
        ([{"a": 1, "x": 1}, {"a": 2, "x": 2}], [{"a": 2}], [{"a": 3}], [{"a": 1, "x": 1}, {"a": 3, "x": 2}]),
        ([{"a": 1, "x": 1}, {"a": 2}], [{"a": 1}, {"a": 2}], [{"a": 2}, {"a": 3}], [{"a": 2}, {"a": 3}]),
    ],
)
def test_an_edited_list_keeps_what_the_editor_could_not_see(original, back, edited, expected):
    assert after_edit(original, back, edited) == expected


small = st.integers(0, 2)
lists = st.none() | st.lists(
    small | st.dictionaries(st.sampled_from(["name", "a"]), small | st.lists(small)), max_size=4
)


@given(lists, lists)
def test_a_list_that_is_not_edited_comes_back_whatever_the_functions_do(original, back):
    assert same(after_edit(original, back, back), original)


def test_only_the_items_that_differ_are_kept():
    kind, ports = site(), [SCTP, *({"name": f"port-{number}", "port": number} for number in range(1250))]
    obj = kind.new("a", spec={"hosts": ["a"], "replicas": 1, "ports": ports})

    old = converted(kind, obj, "v1")

    assert len(str(old.annotations)) < 250
    assert converted(kind, old, "v2") == obj
