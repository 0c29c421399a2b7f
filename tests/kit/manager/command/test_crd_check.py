"""`crds --check`, and what `crds` does with two CRDs of one name."""

import json

import pytest
import yaml
from click.testing import CliRunner

from controllers.sandbox import crds as sandbox_crds
from kit import Kind
from kit.manager import manifest_commands
from kit.objects import custom_resource_definition, deep_copy
from tests.support.crd_twins import crd_of, record, ruled, version
from tests.support.versions import SiteSpec, SiteSpecV1, site

TEXT, INT = {"type": "string"}, {"type": "integer"}
LIST = {"type": "array", "items": record(a=TEXT, b=TEXT)}
KEYED = LIST | {"x-kubernetes-list-type": "map", "x-kubernetes-list-map-keys": ["a"]}
PAIR = record(a=INT, b=INT | {"default": 2})
OPEN = {"type": "object", "x-kubernetes-preserve-unknown-fields": True}


def crds(*given, arguments=()):
    return CliRunner().invoke(manifest_commands("a", access=[], crds=given)[0], arguments, catch_exceptions=False)


@pytest.fixture
def check(tmp_path):
    def check(old, new, *flags):
        (tmp_path / "old.yaml").write_text(old if isinstance(old, str) else yaml.safe_dump(deep_copy(old)))
        return crds(new, arguments=["--check", str(tmp_path / "old.yaml"), *flags])

    return check


def with_field(schema, **fields):
    return crd_of("a.example", version("v1", record(spec=record(x=schema)), storage=True), **fields)


@pytest.mark.parametrize(
    ("old", "new", "said"),
    [
        (record(a=TEXT), record(), "x.a: the field is removed"),
        (record(), record(a=TEXT) | {"required": ["a"]}, "x.a: the field is now required"),
        (LIST, LIST | {"items": record(a=TEXT)}, "x[].b: the field is removed"),
        ({"type": "number"}, INT, "x: the type changes from number to integer"),
        ({"x-kubernetes-int-or-string": True}, TEXT, "x: the type changes from int-or-string to string"),
        (TEXT, TEXT | {"enum": ["a"]}, 'x: only these values are now allowed: "a"'),
        (TEXT | {"enum": ["a", "b"]}, TEXT | {"enum": ["a"]}, 'x: these values are no longer allowed: "b"'),
        (INT, INT | {"minimum": 0}, "x: minimum 0 is new"),
        (INT | {"maximum": 9}, INT | {"maximum": 8}, "x: maximum changes from 9 to 8"),
        (INT | {"maximum": 9}, INT | {"maximum": 9, "exclusiveMaximum": True}, "x: maximum changes from 9 to 9, and"),
        (INT | {"multipleOf": 2}, INT | {"multipleOf": 4}, "x: multipleOf changes"),
        (INT, INT | {"format": "int32"}, 'x: format "int32" is new'),
        (TEXT, TEXT | {"format": "uuid"}, 'x: format "uuid" is new'),
        (TEXT, TEXT | {"minLength": 1}, "x: minLength 1 is new"),
        (LIST | {"maxItems": 3}, LIST | {"maxItems": 2}, "x: maxItems changes"),
        (TEXT | {"pattern": "a"}, TEXT | {"pattern": "b"}, "x: pattern changes"),
        (TEXT | {"nullable": True}, TEXT, "x: null is no longer allowed"),
        (INT | {"default": 1}, INT | {"default": 2}, "x: the default changes from 1 to 2"),
        (INT | {"default": 1}, INT, "x: the default changes from 1 to none"),
        (PAIR | {"default": {"a": 5}}, PAIR | {"default": {"a": 6}}, "x: the default changes"),
        (PAIR | {"default": {}}, PAIR | {"default": {"b": 3}}, "x: the default changes"),
        (PAIR, PAIR | {"default": {}}, "x: the default changes from none to {}"),
        (LIST, KEYED, "x: x-kubernetes-list-type changes"),
        (KEYED, KEYED | {"x-kubernetes-list-map-keys": ["b"]}, "x: x-kubernetes-list-map-keys changes"),
        (record(), record() | {"x-kubernetes-map-type": "atomic"}, "x: x-kubernetes-map-type changes"),
        (OPEN, record(), "x.*: fields with other names were kept"),
        (OPEN, OPEN | record(a=INT), "x.a: the type changes from any to integer"),
        (record() | {"additionalProperties": TEXT}, record() | {"additionalProperties": INT}, "x.*: the type changes"),
        (INT, ruled(INT, "self == oldSelf"), "x: the rule 'self == oldSelf' is new"),
        (record(), record() | {"oneOf": [{"required": ["a"]}]}, "x: the conditions in oneOf have changed"),
    ],
)
def test_a_narrower_schema_fails(check, old, new, said):
    done = check(with_field(old), with_field(new))

    assert (done.exit_code, len(done.stdout.splitlines())) == (1, 2)
    assert f"cases.a.example: v1:spec.{said}" in done.stdout


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (record(), record(a=record(b=TEXT) | {"required": ["b"]})),
        (record(), record(a=TEXT | {"default": "a"}) | {"required": ["a"]}),
        (record(a=TEXT) | {"required": ["a"]}, record(a=TEXT | {"description": "Now optional."})),
        (record(a=TEXT), OPEN),
        (record(a=INT) | {"default": {"a": 5}}, PAIR | {"default": {"a": 5, "b": 2}}),
        (
            LIST | {"items": record(a=INT), "default": [{"a": 5}]},
            LIST | {"items": PAIR, "default": [{"a": 5, "b": 2}]},
        ),
        (INT, {"type": "number"}),
        (INT, {"x-kubernetes-int-or-string": True, "anyOf": [INT, TEXT]}),
        (INT | {"format": "int32"}, INT | {"format": "int64", "multipleOf": 1}),
        (INT | {"minimum": 0, "maximum": 9}, INT | {"format": "int32"}),
        (INT | {"minimum": 0, "exclusiveMinimum": True}, INT | {"minimum": 1.0}),
        (TEXT | {"enum": ["a"]}, TEXT | {"enum": ["b", "a"], "maxLength": 1}),
        (TEXT | {"pattern": "a", "maxLength": 1}, TEXT | {"minLength": 0, "nullable": True}),
        (LIST, LIST | {"x-kubernetes-list-type": "atomic"}),
        (ruled(INT, "self > 0", "self < 9"), ruled(INT, {"rule": "self  >\n0", "message": "too small"})),
    ],
)
def test_a_wider_schema_passes(check, old, new):
    done = check(with_field(old), with_field(new))

    assert (done.exit_code, done.stdout) == (0, "No change is breaking.\n")


V1, V2 = (version(name, record(spec=record(**{name: TEXT}))) for name in ("v1", "v2"))
STORED, UNSERVED, WEBHOOK = {"storage": True}, {"served": False}, {"conversion": {"strategy": "Webhook"}}
NAMES = {"kind": "Case", "plural": "cases"}
SCALED = {"subresources": {"status": {}, "scale": {"specReplicasPath": ".spec.a"}}}


def case(*versions, **fields):
    return crd_of("a.example", *(versions or [V1 | STORED]), **fields)


@pytest.mark.parametrize(
    ("old", "new", "status", "said"),
    [
        (case(), case(V2 | STORED), 1, "v1: the version is removed, but objects may be stored in it"),
        (case(V1, V2 | STORED), case(V2 | STORED), 1, "v1: the version is removed, but clients may use it"),
        (case(V1, V2 | STORED), case(V1 | UNSERVED, V2 | STORED), 1, "v1: the version is no longer served"),
        (case(V1 | UNSERVED, V2 | STORED), case(V2 | STORED), 0, "v1: the version is removed; first run `migrate`"),
        (
            case(V1 | UNSERVED, V2 | STORED) | {"status": {"storedVersions": ["v1", "v2"]}},
            case(V2 | STORED),
            1,
            "objects may be stored in it",
        ),
        (case(), case(V1, V2 | STORED), 1, "v1:spec.v1: v1 would be stored as v2 without a conversion"),
        (case(V1, V2 | STORED, **WEBHOOK), case(V1, V2 | STORED), 1, "without a conversion"),
        (case(), case(V1, V2 | STORED, **WEBHOOK), 0, "first make a release with storage_version='v1'"),
        (case(), case(scope="Cluster"), 1, "scope: it changes from Namespaced to Cluster"),
        (case(), case(names=NAMES | {"kind": "Box"}), 1, "kind: it changes from Case to Box"),
        (case(names=NAMES | {"shortNames": ["c"]}), case(), 1, "shortNames: kubectl would no longer know c"),
        (case(), case() | {"metadata": {"name": "boxes.a.example"}}, 1, "no longer has this CRD"),
        (case(V1 | STORED | SCALED), case(), 1, "v1:/scale: the subresource is removed"),
        (case(V1 | STORED | {"selectableFields": [{"jsonPath": ".spec.v1"}]}), case(), 1, "a field selector"),
        (
            case(),
            case(version("v1", record(spec=record(v1=TEXT), metadata=record(name=TEXT | {"maxLength": 9})))),
            1,
            "v1:metadata.name: maxLength 9 is new",
        ),
    ],
)
def test_changes_outside_the_spec(check, old, new, status, said):
    done = check(old, new)

    assert (done.exit_code, said in done.stdout) == (status, True), done.stdout


def test_a_finding_has_its_line_and_can_be_allowed(check):
    old, new = yaml.safe_dump(deep_copy(with_field(TEXT))), with_field(INT)
    line = 1 + [each.strip() for each in old.splitlines()].index("x:")

    assert f"old.yaml, line {line}: " in check(old, new).stdout
    assert [check(old, new, "--allow", each).exit_code for each in ("v1:spec.x", "v1:spec")] == [0, 1]
    assert [check(old, new, "--allow", each).stderr for each in ("v1:spec.x", "v1:spec.y")] == [
        "",
        "--allow v1:spec.y matches no change, so it has no effect.\n",
    ]
    assert "--allow needs --check" in crds(new, arguments=["--allow=v1"]).stderr


def test_a_file_may_be_a_list_or_several_documents_with_other_objects(check):
    objects = deep_copy([Kind("v1", "Namespace").new("a"), with_field(TEXT)])

    for text in (json.dumps({"apiVersion": "v1", "kind": "List", "items": objects}), yaml.safe_dump_all(objects)):
        assert [check(text, with_field(each)).exit_code for each in (TEXT, INT)] == [0, 1]


def test_a_dropped_api_group_fails_and_the_other_groups_of_a_cluster_are_named(check):
    other = deep_copy(crd_of("other.example", V1 | STORED))

    printed = check(yaml.safe_dump_all([deep_copy(case()), other]), case())
    other["metadata"]["uid"] = "1"
    live = check(yaml.safe_dump_all([deep_copy(case()), other]), case())

    assert (printed.exit_code, "cases.other.example: the controller no longer has" in printed.stdout) == (1, True)
    assert (live.exit_code, live.stderr.endswith("none in their API groups: cases.other.example\n")) == (0, True)


def test_the_namespace_of_a_conversion_is_never_guessed_and_is_compared(check):
    crd = site().crd
    forgotten, old = crds(crd), crds(crd, arguments=["-n", "sites"]).stdout
    same, moved, unknown = (check(old, crd, *flags) for flags in (["-n", "sites"], ["-n", "other"], []))

    assert (forgotten.exit_code, forgotten.stdout, "pass --namespace" in forgotten.stderr) == (2, "", True)
    assert same.stdout == "No change is breaking.\n"
    assert (moved.exit_code, "service: the namespace changes from sites to other" in moved.stdout) == (1, True)
    assert (unknown.exit_code, "the namespace sites is not compared" in unknown.stdout) == (0, True)
    assert "the name changes from b-webhook to a-webhook" in check(old.replace("a-webhook", "b-webhook"), crd).stdout


@pytest.mark.parametrize(
    ("old", "said"),
    [
        ("", "there is no CustomResourceDefinition of a.example to compare with"),
        (crd_of("other.example"), "there is no CustomResourceDefinition of a.example"),
        ("a: [", "old.yaml, line"),
        (case() | {"apiVersion": "apiextensions.k8s.io/v1beta1"}, "only a CRD of apiextensions.k8s.io/v1"),
        (case(conversion={"webhook": {"clientConfig": {"service": 3}}}), "service: Expected `object`"),
        (case() | {"spec": None}, "cases.a.example: spec: Expected `object`"),
        (case() | {"spec": case()["spec"] | {"versions": []}}, "spec.versions is empty"),
        (with_field(INT | {"maximum": "9"}), "properties.x.maximum: Expected `float`, got `str`"),
        (with_field({"type": "array", "items": record(a=3)}), "x.items.properties.a: Expected `object`"),
    ],
)
def test_a_file_that_cannot_be_compared_is_no_pass(check, old, said):
    done = check(old, case())

    assert (done.exit_code, done.stdout, said in done.stderr) == (2, "", True), done.stderr


@pytest.mark.cluster
def test_crds_are_compatible_with_what_the_api_server_makes_of_them(control_plane, check):
    for crd in [*sandbox_crds(), site("checked.test.example").crd]:
        control_plane.install(crd)
        live = control_plane.kubectl("get", "crd", crd.name, "-o", "yaml", "--show-managed-fields")

        assert check(live, crd).stdout == "No change is breaking.\n"


def test_two_different_crds_of_one_name_are_refused():
    old, new = (
        custom_resource_definition(Kind(f"a.example/{name}", "Site"), plural="sites", spec=spec)
        for name, spec in (("v1", SiteSpecV1), ("v2", SiteSpec))
    )

    done = crds(old, new)

    assert (done.exit_code, done.stdout, "two different CRDs named sites.a.example" in done.stderr) == (1, "", True)
    assert crds(old, old).stdout == crds(old).stdout
