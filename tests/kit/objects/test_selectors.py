import pytest

from events import has_event
from kit.objects import FieldSelector, LabelSelector
from kit.runtime import is_transient
from tests.support.kinds import CONFIG_MAP

LABELS = {"a": {"app": "web", "tier": "1"}, "b": {"app": "db", "tier": "3"}, "c": {"app": ""}, "d": {}}
SELECTED = [
    ("app=web", "a"),
    (" app == web , tier ", "a"),
    ("app!=web", "bcd"),
    ("app=", "c"),
    ("app in (web, db)", "ab"),
    ("app notin (web,db)", "cd"),
    ("!app", "d"),
    ("tier>1", "b"),
    ("tier<3", "a"),
    ({"app": "db"}, "b"),
    ({"matchLabels": {"tier": "1"}, "matchExpressions": [{"key": "app", "operator": "Exists"}]}, "a"),
    (None, "abcd"),
]


def test_the_server_and_the_local_evaluation_select_the_same(world):
    for name, labels in LABELS.items():
        world.create(CONFIG_MAP, name, metadata={"labels": labels})

    for selector, expected in SELECTED:
        listed = world.client.list(CONFIG_MAP, namespace=world.namespace, label_selector=selector)
        local = [name for name, labels in LABELS.items() if LabelSelector(selector).matches(labels)]
        assert [each.name for each in listed] == local == list(expected), selector


def test_equal_selections_print_alike():
    assert str(LabelSelector("b in (y,x), a==1")) == str(LabelSelector("a in (1),b in (x,y)")) == "a=1,b in (x,y)"


@pytest.mark.parametrize(
    "selector",
    [
        "a=b c",
        "a in b",
        "a=b,",
        "=b",
        "a>x",
        {"app": "web,admin=true"},
        {"app": 1},
        {"matchExpressions": [{"key": "a", "operator": "In"}]},
        {"matchExpressions": [{"key": "a", "operator": "Like", "values": ["x"]}]},
    ],
    ids=str,
)
def test_a_wrong_label_selector_is_refused(selector):
    with pytest.raises(ValueError, match="label selector"):
        LabelSelector(selector)


def test_a_field_selectors_value_stays_one_value():
    selector = FieldSelector({"metadata.name": "a,b=c\\"})

    assert str(selector) == "metadata.name=a\\,b\\=c\\\\"
    assert selector.matches({"metadata": {"name": "a,b=c\\"}})


def test_an_absent_field_is_its_zero_value():
    assert FieldSelector("spec.nodeName=,spec.unschedulable=false,status.phase!=Failed").matches({})


def test_a_field_that_the_server_calls_by_another_name():
    job = {"apiVersion": "batch/v1", "kind": "Job", "status": {"succeeded": 2}}
    event = {"apiVersion": "v1", "kind": "Event", "source": {"component": "kubelet"}}

    assert FieldSelector("status.successful=2").matches(job)
    assert FieldSelector("source=kubelet").matches(event)


@pytest.mark.parametrize(("kind", "wrong"), [(LabelSelector, {"a/b/c": ""}), (FieldSelector, "a")])
def test_a_wrong_selector_fails_a_sync_for_good_with_a_warning(kind, wrong):
    with pytest.raises(ValueError, match="selector") as caught:
        kind(wrong)

    assert (is_transient(caught.value), has_event(caught.value).reason) == (False, "InvalidSelector")
