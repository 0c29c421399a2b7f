import pytest

from kit.objects.managed_fields import differences

BY_PORT = {"f:ports": {'k:{"port":80,"protocol":"TCP"}': {".": {}, "f:port": {}, "f:to": {}}}}


@pytest.mark.parametrize(
    ("wanted", "live", "paths"),
    [
        ({"a": {"b": 1}}, {"a": {"b": 1, "theirs": 2}, "other": 3}, []),
        ({"a": {"b": 1, "c": 2}}, {"a": {"b": 1, "c": 3}}, [("a", "c")]),
        ({"a": {"b": 1, "c": 2}}, {}, [("a", "b"), ("a", "c")]),
        ({"a": {"b": 1}}, {"a": "text"}, [("a", "b")]),
        ({"a": True, "b": 0, "c": {}, "d": []}, {"a": 1}, [("a",), ("b",), ("c",), ("d",)]),
        ({"args": ["a"]}, {"args": ["a", "b"]}, [("args",)]),
        ({"l": [{"name": "b", "v": 1}]}, {"l": [{"name": "a", "v": 1}, {"name": "b", "v": 2}]}, [("l", 0, "v")]),
        ({"l": [{"name": "a"}, {"name": "b"}]}, {"l": [{"name": "b"}, {"name": "a"}]}, [("l",)]),
        ({"l": [{"v": 1}, {"v": 2}, {"v": 3}]}, {"l": [{"v": 1}, {"v": 3}]}, [("l", 1, "v"), ("l", 2, "v")]),
        (
            {"metadata": {"finalizers": ["a", "b"]}},
            {"metadata": {"finalizers": ["x", "a"]}},
            [("metadata", "finalizers", 1)],
        ),
    ],
    ids=str,
)
def test_it_names_each_wanted_leaf_that_is_absent_or_different(wanted, live, paths):
    assert differences(wanted, live) == paths


def test_a_tree_gives_the_keys_by_which_items_are_matched():
    live = {"ports": [{"port": 80, "protocol": "UDP", "to": 2}, {"port": 80, "protocol": "TCP", "to": 1}]}

    assert differences({"ports": [{"port": 80, "to": 1}]}, live, BY_PORT) == []
    assert differences({"ports": [{"port": 80, "to": 2}]}, live, BY_PORT) == [("ports", 0, "to")]


def test_a_value_that_the_tree_owns_whole_is_compared_whole():
    assert differences({"selector": {"a": "1"}}, {"selector": {"a": "1", "b": "2"}}, {"f:selector": {}}) == [
        ("selector",)
    ]


@pytest.mark.parametrize(
    ("api_version", "paths"), [("v1", []), ("example.com/v1", [("spec", "hard", "cpu"), ("spec", "scopes")])]
)
def test_only_a_built_in_kind_is_rewritten(api_version, paths):
    live = {"apiVersion": api_version, "kind": "ResourceQuota", "spec": {"hard": {"cpu": "1"}}}

    assert differences({"spec": {"hard": {"cpu": 1}, "scopes": []}}, live) == paths


@pytest.mark.parametrize(
    "wrong", [True, "1 ", "lots", "1e999", "9" * 5000, 10**30, 1e300, [1], {"a": 1}], ids=lambda each: str(each)[:9]
)
def test_what_is_no_quantity_differs_so_that_the_server_can_refuse_it(wrong):
    live = {"apiVersion": "v1", "kind": "ResourceQuota", "spec": {"hard": {"cpu": "1"}}}

    assert differences({"spec": {"hard": {"cpu": wrong}}}, live)
