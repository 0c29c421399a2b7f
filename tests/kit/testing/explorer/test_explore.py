"""What a user gives `explore`, and what comes back."""

import ast
import base64
import json
import logging
import re
import secrets

import pytest

from kit import ControllerHandler, ControllerKit, Kind
from kit.kinds import CONFIG_MAP, POD, SECRET
from kit.runtime import ApiError
from kit.testing import NotModelledError, explore
from tests.support.exploring import (
    APP,
    COUNT,
    TEXT,
    builder,
    crd_with,
    explored,
    headings,
    report_of,
)


def copy_spec(client, app):
    client.apply(CONFIG_MAP.new("a", data={"spec": str(sorted(app["spec"].items()))}), owner=app)


def three_bugs(client, app):
    """It ignores `other`, crashes on no replicas, and takes a failed write for a success."""
    logging.getLogger("apps").warning("syncing")
    share = 60 // app["spec"]["replicas"]
    try:
        client.apply(CONFIG_MAP.new("a", data={"share": str(share)}), owner=app)
    except ApiError:
        return


THREE = three_bugs, {"replicas": 2, "other": "x"}


@pytest.fixture(scope="module")
def report():
    return report_of(explored, *THREE)


def test_each_distinct_finding_is_reported_once_with_a_short_story(report):
    assert [re.sub(r":\d+", "", each) for each in headings(report)][:3] == [
        "crash: ZeroDivisionError at test_explore.py",
        "ignored: spec.other",
        "history: ConfigMap default/a",
    ]
    assert "Unlike the sample, App a starts with spec.replicas = 0.\n  1. user: creates App a\n\n" in report
    assert "  2. apps: patch configmaps a is refused with 500\n\n" in report


def test_the_waivers_that_a_report_quotes_silence_it(report):
    quoted = [each for found in re.findall(r"waive=(\[.*\])", report) for each in ast.literal_eval(found)]

    assert explored(*THREE, waive=quoted).runs >= 60
    assert headings(report_of(explored, *THREE, waive=quoted[1:])) == headings(report)[:1]


def test_a_report_names_a_waiver_that_has_matched_nothing():
    report = report_of(explored, *THREE, waive=["ignored:spec.ohter", "crash:spec.replicas"])

    assert "These waivers have matched nothing: ignored:spec.ohter\n" in report


def test_each_finding_can_be_replayed_alone_and_with_its_log(report, caplog):
    for heading, seed in zip(headings(report), re.findall(r"replay=(-?\d+)", report), strict=True):
        caplog.clear()

        assert heading in headings(report_of(explored, *THREE, replay=int(seed)))
        assert 0 < caplog.messages.count("syncing") < 10


def test_a_report_shows_no_data_of_a_secret():
    password = secrets.token_hex()

    def sync(client, app):
        client.apply(SECRET.new("a", stringData={"password": password + app["spec"]["note"]}), owner=app)

    report = report_of(explored, sync, {"note": "x"}, owned=())

    assert "Secret default/a: data.password is set here, and different when" in report
    assert password not in report
    assert base64.b64encode(password.encode()).decode()[:20] not in report


def test_a_report_shows_no_value_of_a_secret_that_the_controller_has_copied():
    password = secrets.token_hex(50)

    def sync(client, app):
        if not client.list(CONFIG_MAP):
            copied = base64.b64decode(client.get(SECRET, "login", namespace="default")["data"]["password"]).decode()
            client.apply(CONFIG_MAP.new("a", data={"url": f"db://app:{copied}@db", **app["spec"]}), owner=app)

    report = report_of(explored, sync, {"note": "x"}, SECRET.new("login", stringData={"password": password}))

    assert 'data.url is "db://app:[redacted]@db" here' in report
    assert password[:12] not in report


def test_a_waiver_for_the_samples_kind_does_not_hide_the_crash_of_a_field():
    assert headings(report_of(explored, *THREE, waive=["crash:App"]))[0].startswith("crash")


@pytest.mark.parametrize(
    ("schema", "varied"),
    [
        (TEXT | {"pattern": "^[[:alpha:]]+$"}, []),
        ({"enum": [{"a": "b"}, "c"], "x-kubernetes-preserve-unknown-fields": True}, ["spec.field"]),
        (
            {
                "type": "object",
                "properties": {"a": TEXT, "b": TEXT},
                "oneOf": [{"required": ["a"]}, {"required": ["b"]}],
            },
            ["spec.field", "spec.field.a"],
        ),
    ],
    ids=["a pattern that only Go reads", "an enum of objects", "one of two fields"],
)
def test_an_odd_schema_is_varied_or_listed(schema, varied):
    result = explored(copy_spec, {}, optional={"field": schema})

    assert [each for each in result.varied if each != "spec"] == varied
    assert ("spec.field" in result.not_varied) == (not varied)


def values_tried(schema, sample=None, **options):
    seen = []

    def sync(client, app):
        seen.append(app["spec"].get("field"))
        copy_spec(client, app)

    explored(sync, {} if sample is None else {"field": sample}, optional={"field": schema}, budget=50, **options)
    return {str(each) for each in seen} - {str(sample)}


@pytest.mark.parametrize(
    ("schema", "sample", "expected"),
    [
        (TEXT, "1Gi", ["2Gi", None]),
        (TEXT, "db:1", ["db:2", None]),
        (TEXT | {"minLength": 1, "maxLength": 4}, "ab", ["ab2", "a", "ab2a", None]),
        (TEXT | {"enum": ["a", "b", "c"], "default": "a"}, "a", ["b", "c"]),
        (TEXT | {"format": "ipv4"}, None, ["192.0.2.1", "192.0.2.2"]),
        (TEXT | {"pattern": "^eu-(west)$"}, None, ["eu-west"]),
        (TEXT | {"pattern": "^x-", "example": "x-1"}, None, ["x-1", "x-2"]),
        (COUNT | {"maximum": 1000}, 2, [0, 1, 3, 5, None]),
        (COUNT | {"minimum": 7}, None, [7, 8]),
        ({"type": "array", "items": TEXT}, ["a1"], [["a1", "a2"], [], ["a2"], None]),
    ],
    ids=str,
)
def test_values_come_from_the_schema_and_the_sample(schema, sample, expected):
    assert values_tried(schema, sample) == set(map(str, expected))


def test_the_users_values_replace_those_that_are_made_up():
    assert values_tried(TEXT, "fast", values={"spec.field": ["safe"]}) == {"safe", "None"}


def test_a_change_that_the_crd_refuses_is_skipped_and_what_is_not_covered_is_listed():
    fixed = TEXT | {"x-kubernetes-validations": [{"rule": "self == oldSelf"}]}
    url = TEXT | {"x-kubernetes-validations": [{"rule": "isURL(self)"}]}
    free = {"type": "object", "x-kubernetes-preserve-unknown-fields": True}

    def sync(client, app):
        client.apply(CONFIG_MAP.new("a", data={"spec": str(app["spec"].get("url"))}), owner=app)
        client.apply(CONFIG_MAP.new("first", data={"fixed": app["spec"]["fixed"]}), owner=app, create_only=True)

    crd = crd_with({"fixed": fixed, "url": url, "free": free}, ["fixed"])
    with pytest.warns(UserWarning, match="isURL"):
        result = explore(builder(sync), APP.new("a", spec={"fixed": "x"}), crds=[crd], budget=50)

    assert (result.varied, list(result.not_varied)) == (["spec.fixed", "spec.url"], ["spec.free"])
    assert "Not covered: The fake cannot evaluate the CEL rule 'isURL(self)' at spec.url of App" in str(result)


def test_a_budget_that_does_not_reach_every_field_is_loud():
    with pytest.warns(UserWarning, match="has not finished with every field; raise budget="):
        result = explored(copy_spec, {"note": "x"}, budget=2)

    assert result.not_covered == ["The budget ran out before the last scenario. Raise budget= to run them all."]


def test_samples_and_their_crd_can_come_from_a_file(tmp_path):
    (path := tmp_path / "all.yaml").write_text(
        f"{json.dumps(crd_with({'note': TEXT}))}\n---\n{json.dumps(APP.new('a', spec={'note': 'x'}))}"
    )

    assert explore(builder(copy_spec), path, budget=30).varied == ["spec.note"]


def test_a_controller_of_a_built_in_kind_gets_its_samples_values_changed():
    class Handler(ControllerHandler):
        agent_name, kind = "copier", CONFIG_MAP

        def __init__(self, client):
            self.client = client

        def sync(self, config):
            if not config.deleting:
                self.client.apply(SECRET.new(config.name, stringData=config["data"]), owner=config)

    def build(informers):
        return ControllerKit(Handler(informers.client), informers.client, informers.informer(CONFIG_MAP), [SECRET])

    assert explore(build, CONFIG_MAP.new("a", data={"v": "1"}), budget=30).varied == ["data.v"]


def test_a_crash_on_a_guessed_answer_says_how_to_give_one():
    def sync(client, app):
        client.apply(POD.new("a", spec={"containers": [{"name": "main", "image": app["spec"]["image"]}]}), owner=app)
        int(client.exec(POD.new("a", namespace="default"), ["count"]).stdout)

    assert "To give answers, pass on_exec=" in report_of(explored, sync, {"image": "a:1"}, owned=[POD])
    assert explored(sync, {"image": "a:1"}, owned=[POD], on_exec=lambda pod, command: "3")


def test_what_the_fake_does_not_model_is_not_blamed_on_the_controller():
    with pytest.raises(NotModelledError):
        explored(lambda client, app: client.request("GET", "/version"), {"note": "x"})


SAMPLE = APP.new("a", spec={"note": "x"})


@pytest.mark.parametrize(
    ("samples", "options", "problem"),
    [
        ([], {}, "none of the samples is of a kind that the controller syncs; add one of App"),
        ([[SAMPLE]], {}, "give each sample as an argument of its own"),
        ([SAMPLE, SAMPLE], {}, "App default/a is among the samples twice"),
        ([APP.new("a", spec={"note": 1})], {}, "would refuse the sample App a: .*spec.note"),
        ([APP.new("a", spec={"noet": "x"})], {}, "has the field spec.noet, which its CRD does not know"),
        (
            [Kind("other.example/v1", "Other").new("a")],
            {},
            "Other a has the apiVersion other.example/v1.*served: App.*crds=",
        ),
        ([SAMPLE], {"waive": ["ignore:spec.note"]}, "did you mean ignored"),
        ([SAMPLE], {"waive": ["drift"]}, "needs a path or a kind"),
        ([SAMPLE], {"waive": "drift:Job"}, "waive takes a list"),
        ([SAMPLE], {"values": {"spec.noet": ["y"]}}, "spec.noet, which is not in the spec of any sample"),
        ([SAMPLE], {"values": {"spec.note": "y"}}, "takes a list"),
        ([SAMPLE], {"values": {"spec.note": [1]}}, "has 1, which the CRD refuses"),
        ([SAMPLE], {"budget": 0}, "a whole number above 0"),
        ([SAMPLE], {"replay": "3"}, "replay takes the number"),
        ([SAMPLE], {"replay": 0, "budget": 20}, "replay=0 has no finding"),
    ],
    ids=lambda each: each if isinstance(each, str) else "",
)
def test_a_wrong_call_is_refused_with_its_cause(samples, options, problem):
    with pytest.raises((TypeError, ValueError), match=problem):
        explore(builder(copy_spec), *samples, crds=[crd_with({"note": TEXT})], **options)


@pytest.mark.cluster
def test_the_real_server_refuses_what_the_fake_does_not_validate(control_plane):
    quota = Kind("v1", "ResourceQuota")

    def sync(client, app):
        name = "no-such-resource" if app["spec"]["strict"] else "pods"
        client.apply(quota.new("a", spec={"hard": {name: "9"}}), owner=app)

    options = {"owned": [quota], "budget": 30}
    assert explored(sync, {"strict": False}, **options)

    report = report_of(explored, sync, {"strict": False}, real=control_plane, **options)

    assert headings(report) == ["refused: patch resourcequotas a"]
    assert "starts with spec.strict = true.\n  1. user: creates App a\n\nOn the real API server: " in report
