"""Naming a kind, in Python and in YAML."""

import pytest
import yaml

from kit import Kind, Object
from kit.pipeline import Pipeline, Resource, Source, Target, ViewStore
from kit.pipeline.sources.predicates import compiled
from kit.runtime import ConfigError
from tests.support.kinds import CONFIG_MAP, GLOBAL_THING, THING

DEPLOYMENT = Kind("apps/v1", "Deployment")
PLACEMENT = Kind("shop.views.local/v1alpha1", "Placement")


@pytest.fixture
def views():
    views = ViewStore()
    for operator, name in [("shop", "Placement"), ("shop", "Secret"), ("shop", "Twin"), ("bank", "Twin")]:
        views.kind(operator, name)
    return views


def test_each_way_of_naming_a_kind(any_world, views):
    rows = [
        (Resource(DEPLOYMENT), DEPLOYMENT),
        (Resource("Placement", "shop.views.local", "v9"), PLACEMENT),
        (Resource("Fresh", "new.views.local"), Kind("new.views.local/v1alpha1", "Fresh")),
        (Resource("Placement"), PLACEMENT),
        (Resource("Secret"), Kind("shop.views.local/v1alpha1", "Secret")),
        (Resource("Secret", ""), Kind("v1", "Secret")),
        (Resource("Twin", operator="bank"), Kind("bank.views.local/v1alpha1", "Twin")),
        (Resource("Secret", "core", "v1"), Kind("v1", "Secret")),
        (Resource("Thing"), THING),
        (Resource("Deployment", "apps", "v1"), DEPLOYMENT),
        (Resource("Deployment", "apps"), DEPLOYMENT),
        (Resource("HorizontalPodAutoscaler", "autoscaling"), Kind("autoscaling/v2", "HorizontalPodAutoscaler")),
    ]

    found = [Source(resource).bind(any_world.informers, views=views).gvk() for resource, _ in rows]

    assert found == [kind for _, kind in rows]


def test_an_operators_name_is_never_taken_for_a_native_kind(fake_world, views):
    with pytest.raises(ConfigError, match="the operator 'bank' has declared no view Secret"):
        Source(Resource("Secret", operator="bank")).bind(fake_world.informers, views=views).gvk()


def test_a_name_of_several_kinds_lists_them(real_world, views):
    with pytest.raises(ConfigError, match=r"Event \(v1\) or Event \(events.k8s.io/v1\); give its group"):
        Source("Event").bind(real_world.informers).gvk()
    with pytest.raises(ConfigError, match=r"Twin \(shop.views.local/v1alpha1\) or Twin \(bank"):
        Source("Twin").bind(real_world.informers, views=views).gvk()


def test_a_version_alone_is_kept(real_world):
    source = Source(Resource("HorizontalPodAutoscaler", version="v1")).bind(real_world.informers)

    assert source.gvk().api_version == "autoscaling/v1"


def test_printing():
    found = [Source(CONFIG_MAP), Target(DEPLOYMENT, ""), Target(PLACEMENT, "Patcher"), Resource("Pod")]

    assert [str(each) for each in found] == [
        "core/v1:ConfigMap",
        "apps/v1:Deployment<type:Updater>",
        "shop.views.local/v1alpha1:Placement<type:Patcher>",
        "?/?:Pod",
    ]


@pytest.mark.parametrize(
    ("source", "target", "message"),
    [
        (Source("Nothing"), Target(THING), "p: Nothing is neither a declared view nor a kind that the API server"),
        (Source(THING), Target(Resource("Pod", "apps")), "p: the API server serves no Pod in the group apps"),
        (Source(Kind("no.example/v1", "No")), Target(THING), r"p: the API server does not serve No \(no.example/v1\)"),
        (Source(GLOBAL_THING, namespace="a"), Target(THING), "GlobalThing .* is cluster-scoped, so it cannot have"),
        (Source(THING), Target(GLOBAL_THING, namespace="a"), "GlobalThing .* is cluster-scoped, so it cannot have"),
        (Source(Resource("Pod", version="v2")), Target(THING), "p: Pod at version v2 is neither"),
        (Source(THING), Target(THING, namespace="Bad_"), "Thing<type:Updater>: 'Bad_' is not a namespace's name"),
        (Source(THING, namespace="Not/one"), Target(THING), "'Not/one' is not a namespace's name"),
        (
            Source(CONFIG_MAP, field_selector="data.a=1"),
            Target(THING),
            "p: the API server rejects fieldSelector 'data.a=1' for core/v1:ConfigMap: .*data.a",
        ),
    ],
    ids=lambda each: "" if isinstance(each, Resource) else each[:30],
)
def test_what_only_the_server_can_refuse_is_an_error_at_start(any_world, source, target, message):
    pipeline = Pipeline("p", [source], lambda obj: None, target, informers=any_world.informers)
    assert any_world.calls() == []

    with pytest.raises(ConfigError, match=message):
        pipeline.run()


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: Source(""), "kind: expected a Kind or the name of one"),
        (lambda: Resource("Pod", "Not a group"), "'Not a group' and 'v1' are not a group and a version"),
        (lambda: Target(THING, "Replacer"), "an Updater or a Patcher, not 'Replacer'"),
        (lambda: Source(THING, label_selector="a in"), "label selector 'a in' cannot be read"),
        (lambda: ViewStore().kind("Shop", "A"), "the operator of the view A: 'Shop' must be"),
        (lambda: ViewStore().kind("shop", "A b"), "a word of letters and digits"),
    ],
)
def test_what_is_wrong_in_itself_is_an_error_at_construction(build, message):
    with pytest.raises(ValueError, match=message):
        build()


def test_a_pipelines_own_arguments_are_checked(fake_world):
    def build(name="p", sources=(Source(THING),), target=Target(THING)):  # noqa: B008
        return Pipeline(name, sources, print, target, informers=fake_world.informers)

    for wrong, message in [
        ({"name": "a b"}, "the name 'a b' must be"),
        ({"sources": []}, "at least one Source"),
        ({"sources": Source(THING)}, "sources takes a list of Sources"),
        ({"sources": [THING]}, "sources takes a list of Sources"),
        ({"target": THING}, "come a function and a Target"),
        ({"target": Target(PLACEMENT)}, "is a view, so its ViewStore must be given"),
    ]:
        with pytest.raises((ValueError, TypeError), match=message):
            build(**wrong)


def test_from_yaml(fake_world):
    config = yaml.safe_load("""
        source:
          apiVersion: v1
          kind: ConfigMap
          namespace: default
          labelSelector: {matchExpressions: [{key: a, operator: Exists}]}
          fieldSelector: metadata.name!=c
          predicate: {Or: [LabelChanged, {Not: [AnnotationChanged]}]}
        target: {group: test.example, kind: Thing, type: Updater, namespace: null}
    """)
    source, target = Source.from_mapping(config["source"]), Target.from_mapping(config["target"])
    for name, labels in {"a": {"a": ""}, "b": {}, "c": {"a": ""}}.items():
        fake_world.create(CONFIG_MAP, name, metadata={"labels": labels})

    fake_world.add(lambda it: Pipeline("p", [source], lambda obj: obj | {"spec": {}}, target, informers=it))
    fake_world.settle()

    assert [each.name for each in fake_world.list(THING)] == ["a"]


@pytest.mark.parametrize(
    ("mapping", "message"),
    [
        (["Pod"], "a Source is a map with a kind, not a list"),
        ({}, "kind: expected a Kind or the name of one"),
        ({"kind": 3}, "kind: expected a string, not a int"),
        ({"kind": "Pod", "labelselector": "a"}, "no key 'labelselector'; did you mean labelSelector"),
        ({"kind": "Pod", "type": "Patcher"}, "no key 'type'; the keys are kind, "),
        ({"kind": "Pod", "apiVersion": "v1", "group": ""}, "give either it or them"),
        ({"kind": "Pod", "labelSelector": ["a"]}, "labelSelector: expected a string or a map, not a list"),
        ({"kind": "Pod", "labelSelector": {"a": 1}}, "the value 1 of label a must be a string"),
        ({"kind": "Pod", "labelSelector": {1: "a"}}, "label selector: .*str"),
        ({"kind": "Pod", "labelSelector": {"matchLabels": ["a"]}}, "label selector: .*matchLabels"),
        ({"kind": "Pod", "labelSelector": {"matchExpressions": ["a"]}}, r"label selector: .*matchExpressions\[0\]"),
        (
            {"kind": "Pod", "labelSelector": {"matchExpressions": [{"key": "a", "operator": "In", "values": "bc"}]}},
            r"label selector: .*matchExpressions\[0\].values",
        ),
        ({"kind": "Pod", "fieldSelector": {"spec": {"nodeName": "a"}}}, "field selector: spec needs one plain value"),
        ({"kind": "Pod", "predicate": "Changed"}, "predicate: 'Changed' is not one of GenerationChanged, "),
        ({"kind": "Pod", "predicate": {}}, "exactly one key .* but has 0"),
        ({"kind": "Pod", "predicate": {"And": [], "Or": []}}, "exactly one key .* but has 2"),
        ({"kind": "Pod", "predicate": {"Xor": []}}, "the operator 'Xor' is not And, Or or Not"),
        ({"kind": "Pod", "predicate": {"And": []}}, "And takes a list of at least one"),
        ({"kind": "Pod", "predicate": {"Not": "LabelChanged"}}, "Not takes a list of exactly one"),
        ({"kind": "Pod", "predicate": {"Not": ["LabelChanged"] * 2}}, "Not takes a list of exactly one"),
        ({"kind": "Pod", "predicate": {"Or": ["LabelChanged", {"Not": [7]}]}}, r"predicate.Or\[1\].Not\[0\]: 7 is"),
        (yaml.safe_load("{kind: Pod, predicate: &a {Not: [*a]}}"), "nested more than 50 deep"),
    ],
    ids=lambda each: each[:30] if isinstance(each, str) else "",
)
def test_a_wrong_mapping_is_told_by_its_key(mapping, message):
    with pytest.raises(ValueError, match=message):
        Source.from_mapping(mapping)


UPDATES = {
    "resync": {},
    "spec": {"generation": 2, "resourceVersion": "2"},
    "label": {"labels": {"a": "1"}, "resourceVersion": "2"},
    "annotation": {"annotations": {"a": "1"}, "resourceVersion": "2"},
    "emptied": {"labels": {}, "annotations": {}, "resourceVersion": "2"},
}


@pytest.mark.parametrize(
    ("predicate", "passing"),
    [
        ("GenerationChanged", "spec"),
        ("ResourceVersionChanged", "spec label annotation emptied"),
        ("LabelChanged", "label"),
        ("AnnotationChanged", "annotation"),
        ({"Or": ["LabelChanged", "GenerationChanged"]}, "spec label"),
        ({"And": ["ResourceVersionChanged", {"Not": ["LabelChanged"]}]}, "spec annotation emptied"),
        ({"Not": [lambda old, new: "labels" in new.metadata]}, "resync spec annotation"),
    ],
)
def test_which_updates_a_predicate_passes(predicate, passing):
    old = Object(metadata={"generation": 1, "resourceVersion": "1"})

    found = [name for name, edit in UPDATES.items() if compiled(predicate)(old, Object(metadata=old.metadata | edit))]

    assert found == passing.split()
