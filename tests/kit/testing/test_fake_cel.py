"""The fake evaluates a CRD's CEL rules as the real API server does."""

import subprocess
import sys
import warnings

import pytest

from kit import Kind
from kit.runtime import InvalidError
from kit.runtime.facade import core_of
from kit.testing import wait_for
from kit.testing.fake.crd_rules import skipped_rules
from tests.support.crd_twins import CrdTwins, crd_of, record, ruled, version

pytestmark = pytest.mark.filterwarnings("error:the fake cluster skips")

INT, TEXT = {"type": "integer"}, {"type": "string", "maxLength": 40}
SAME = "self == oldSelf"
OK, REFUSED = True, False


def formatted(name):
    return TEXT | {"format": name}


def listed(items, kind="atomic"):
    keys = {"x-kubernetes-list-map-keys": ["name"]} if kind == "map" else {}
    return {"type": "array", "maxItems": 9, "items": items, "x-kubernetes-list-type": kind, **keys}


def mapped(values):
    return {"type": "object", "maxProperties": 9, "additionalProperties": values}


def named(size):
    return record(name=TEXT, size=size) | {"required": ["name"]}


def sizes(**by_name):
    return [{"name": name, "size": size} for name, size in by_name.items()]


POSITIVE = ruled(INT, "self > 0")
GROWING = {"rule": "self >= oldSelf.orValue(5) // at first, 5", "optionalOldSelf": True}
# A field's schema, and the values that one object is given in turn, each with the real server's verdict.
CASES = {
    "plain": (POSITIVE, [(0, REFUSED), (1, OK), (-1, REFUSED)]),
    "immutable": (ruled(TEXT, SAME), [("a", OK), ("b", REFUSED), (None, OK), ("b", OK)]),
    "quoted": (ruled(TEXT, "self != 'oldSelf'"), [("oldSelf", REFUSED), ("a", OK)]),
    "optionalOld": (ruled(INT, GROWING), [(4, REFUSED), (7, OK), (6, REFUSED), (8, OK)]),
    "mapList": (
        listed(named(ruled(INT, SAME)), "map"),
        [(sizes(a=1, b=2), OK), (sizes(c=3, b=2, a=1), OK), (sizes(a=1, b=3), REFUSED)],
    ),
    "wholeMapList": (
        ruled(listed(named(INT), "map"), SAME),
        [(sizes(a=1, b=2), OK), (sizes(b=2, a=1), OK), (sizes(a=2, b=1), REFUSED)],
    ),
    "set": (ruled(listed(INT, "set"), SAME), [([1, 2], OK), ([2, 1], OK), ([1], REFUSED)]),
    "setOrder": (ruled(listed(INT, "set"), "self[0] == 2"), [([2, 1], OK), ([1, 2], REFUSED)]),
    "list": (ruled(listed(INT), SAME), [([1, 2], OK), ([2, 1], REFUSED)]),
    "map": (mapped(ruled(INT, SAME)), [({"a.b": 1}, OK), ({"a.b": 2}, REFUSED), ({"c": 2}, OK)]),
    "keys": (ruled(mapped(INT), "self.all(key, key.matches('^a-'))"), [({"a-b": 1}, OK), ({"b": 1}, REFUSED)]),
    "escaped": (
        record("self.a__dash__b + self.__namespace__ == self.namespace * 2", **{"a-b": INT, "namespace": INT}),
        [({"a-b": 1, "namespace": 1}, OK), ({"a-b": 2, "namespace": 1}, REFUSED)],
    ),
    "null": (record("!has(self.a)", a=POSITIVE | {"nullable": True}), [({"a": None}, OK), ({"a": 1}, REFUSED)]),
    "default": (record("self.a < self.b", a=INT | {"default": 3}, b=INT), [({"b": 4}, OK), ({"b": 3}, REFUSED)]),
    "missing": (record("self.a > 0", a=INT), [({}, REFUSED), ({"a": 1}, OK)]),
    "absorbed": (record("self.a > 0 || self.?b.orValue(0) > 0", a=INT, b=INT), [({"b": 1}, OK), ({}, REFUSED)]),
    "index": (ruled(listed(INT), "6 / self[1] > 0"), [([1], REFUSED), ([1, 0], REFUSED), ([1, 2], OK)]),
    "number": (ruled({"type": "number"}, "self / 2.0 == 0.5"), [(1, OK), (1.5, REFUSED)]),
    "time": (
        ruled(formatted("date-time"), "self >= oldSelf"),
        [
            ("2026-01-01T12:00:00.5+02:00", OK),
            ("2026-01-01T10:00:00.25Z", REFUSED),
            ("2026-01-01T11:00:00Z", OK),
            ("noon", REFUSED),
        ],
    ),
    "date": (ruled(formatted("date"), "self.getFullYear() > 2000"), [("2026-01-01", OK), ("1999-01-01", REFUSED)]),
    "duration": (
        ruled(formatted("duration"), "self > duration('1m')"),
        [("1m1ms", OK), ("60s", REFUSED), ("2 days", OK), ("-1h", REFUSED)],
    ),
    "parsed": (ruled(TEXT, "duration(self) > duration('1s')"), [("2s", OK), ("1s", REFUSED), ("soon", REFUSED)]),
    "bytes": (ruled(formatted("byte"), "size(self) == 2"), [("YWI=", OK), ("YQ==", REFUSED)]),
    "either": (
        ruled({"x-kubernetes-int-or-string": True}, "type(self) == int ? self > 0 : self.endsWith('%')"),
        [(1, OK), ("5%", OK), (0, REFUSED), ("5", REFUSED)],
    ),
    "overload": (ruled({"x-kubernetes-int-or-string": True}, "self > 0"), [(1, OK), ("a", REFUSED)]),
    "strings": (ruled(TEXT, "size(self.split('/')[0].lowerAscii()) == 2"), [("éA/b", OK), ("abc", REFUSED)]),
    "sets": (
        ruled(listed(INT), "sets.contains(self, [1]) && self.all(i, v, v > i)"),
        [([1, 2], OK), ([1, 1], REFUSED)],
    ),
    "told": (
        record(
            {"rule": "self.a != 1", "message": "not one", "fieldPath": ".a", "reason": "FieldValueForbidden"},
            {"rule": "self.a != 2", "messageExpression": "'%d is bad'.format([self.a])", "fieldPath": ".m['x.y']"},
            {
                "rule": "self.a != 3",
                "messageExpression": "self.m['x']",
                "message": "no x",
                "reason": "FieldValueRequired",
            },
            {"rule": "self.a != 4", "reason": "FieldValueDuplicate"},
            a=INT,
            m=mapped(TEXT),
        ),
        [({"a": 0}, OK), *(({"a": each}, REFUSED) for each in (1, 2, 3, 4))],
    ),
    # The rules are checked beside a wrong pattern or bound, and not beside a wrong type, size or enum.
    "beside": (
        record(a=POSITIVE, b=TEXT | {"pattern": "^a", "minLength": 2}, c=INT | {"enum": [1]}),
        [
            ({"a": 1}, OK),
            *(({"a": 0} | it, REFUSED) for it in ({"b": "bb"}, {"b": "a"}, {"b": 1}, {"b": "a" * 41}, {"c": 2})),
        ],
    ),
}


@pytest.fixture(scope="module")
def twins(control_plane):
    spec = record(**{name: schema for name, (schema, _) in CASES.items()})
    status = record(count=ruled(INT, "self >= oldSelf"))
    root = record("!self.metadata.name.startsWith('bad') && self.kind == 'Case'", spec=spec, status=status)
    return CrdTwins(control_plane, version("v1", root, storage=True))


def causes(call):
    """The blamed fields, each with its reason and its words if a rule is the cause."""

    def answer(side):
        try:
            call(side)
        except InvalidError as error:
            return sorted(map(_told, error.causes))
        return []

    return answer


def _told(cause):
    words = ("not one", "2 is bad", "no x", "failed rule", "no such key", "division by zero", "out of bounds")
    said = [each for each in words if each in cause["message"]]
    return [cause["field"], *said, *([cause["reason"]] if said or "Duplicate" in cause["message"] else [])]


def write(twins, name, **fields):
    def call(side):
        obj = side.new(twins.kind(), name, **fields)
        if not (found := side.list(twins.kind(), field_selector={"metadata.name": name})):
            return side.client.create(obj)
        return side.client.update(found[0] | fields, subresource="status" if "status" in fields else None)

    return twins.same(causes(call))


@pytest.mark.needs_kubernetes("1.34", "the version that the fake models")
@pytest.mark.parametrize("field", CASES)
def test_a_rule_has_the_real_servers_verdict_and_blames_the_same_field(twins, field):
    for value, is_accepted in CASES[field][1]:
        assert (write(twins, field.lower(), spec={field: value}) == []) == is_accepted, value


def test_a_rule_at_the_root_sees_the_name_and_a_status_has_its_rules(twins):
    assert write(twins, "bad", spec={}) == [["<nil>", "failed rule", "FieldValueInvalid"]]
    assert write(twins, "good", spec={}) == write(twins, "good", status={"count": 2}) == []
    assert write(twins, "good", status={"count": 1}) == [["status.count", "failed rule", "FieldValueInvalid"]]


def test_a_stricter_crd_excuses_only_the_values_that_an_update_leaves_alone(control_plane):
    def schema(number, text, *rules):
        fields = {"a": number, "b": INT, "text": text, "list": listed(number), "keyed": listed(named(number), "map")}
        return version("v1", record(*rules, spec=record(**fields)), storage=True)

    twins = CrdTwins(control_plane, schema(INT, TEXT))
    spec = {"a": 0, "text": "no address", "list": [0], "keyed": sizes(a=0)}
    assert write(twins, "a", spec=spec) == write(twins, "whole", spec={}) == []
    twins.install(schema(POSITIVE, formatted("ipv4"), "self.metadata.name != 'whole'"))
    probe = twins.real.new(twins.kind(), "probe", spec={"a": 0})
    wait_for(lambda: causes(lambda side: side.client.create(probe, dry_run=True))(twins.real), "the stricter CRD")

    for change, blamed in [
        ({"b": 1}, []),
        ({"keyed": sizes(b=1, a=0)}, []),
        ({"a": -1}, ["spec.a"]),
        ({"list": [0, 1]}, ["spec.list[0]"]),
        ({"keyed": sizes(a=0, b=0)}, ["spec.keyed[1].size"]),
        ({"text": "other"}, ["<nil>", "spec.text"]),
    ]:
        assert [each[0] for each in write(twins, "a", spec=spec | change)] == blamed
    assert [each[0] for each in write(twins, "whole", spec={})] == ["<nil>"]


@pytest.mark.parametrize(
    ("name", "schema", "rule", "value", "cause"),
    [
        ("function", TEXT, "quantity(self).isInteger()", "1Gi", "lacks quantity"),
        ("overload", listed(TEXT), "self.indexOf('a') == 0", ["a"], "No matching overloads"),
        ("union", listed(INT, "set"), "size(self + [1]) == 1", [1], "cannot add to a set"),
        ("literal", listed(INT, "set"), "self == [2, 1]", [1, 2], "compare one with a list"),
        ("long", listed(INT) | {"maxItems": 110}, "self.all(a, self.exists_one(b, a == b))", [*range(110)], "gave up"),
        ("nul", TEXT, "size(self) == 3", "a\0b", "NUL"),
    ],
    ids=["function", "overload", "union", "literal", "long", "nul"],
)
def test_a_rule_that_cannot_be_evaluated_is_skipped_with_one_warning(fake, name, schema, rule, value, cause):
    group = f"{name}.skipped.example"
    fake.install(crd_of(group, version("v1", record(spec=record(a=ruled(schema, rule), b=POSITIVE)), storage=True)))
    kind = Kind(f"{group}/v1", "Case")

    with warnings.catch_warnings(record=True, action="always") as caught:
        fake.create(kind, "first", spec={"a": value})
        with pytest.raises(InvalidError, match=r"invalid: spec\.b: Invalid value: failed rule: self > 0 \("):
            fake.create(kind, "second", spec={"a": value, "b": 0})

    [warning] = caught
    assert all(each in str(warning.message) for each in (f"cases.{group}", "at spec.a", rule, cause))
    served = core_of(fake.cluster).catalogue.find(kind.api_version, "cases")
    assert [each[:2] for each in skipped_rules(served)] == [("spec.a", rule)]


def test_without_the_library_each_rule_is_skipped_with_a_warning():
    crd = crd_of("a.example", version("v1", record(spec=POSITIVE), storage=True))
    program = f"""
import sys
sys.modules["cel_expr_python"] = None
from kit import Kind
from kit.testing import FakeCluster
FakeCluster({dict(crd)}).client().create(Kind("a.example/v1", "Case").new("a", namespace="default", spec=0))
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True)

    assert "cel-expr-python is missing" in done.stderr
