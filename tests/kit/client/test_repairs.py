"""Applies that the server refuses, or stores wrongly, because of what the object already holds."""

import pytest

from kit import Kind
from kit.objects.crd.definition import CRD
from kit.runtime import InvalidError
from tests.support.kinds import CONFIG_MAP
from tests.support.transports import about, intercept, status

SERVICE, DEPLOYMENT = Kind("v1", "Service"), Kind("apps/v1", "Deployment")
STATEFUL_SET, BUDGET = Kind("apps/v1", "StatefulSet"), Kind("policy/v1", "PodDisruptionBudget")
LEDGER = Kind("test.example/v1", "Ledger")

TEXT = {"type": "string"}
MAP = {"type": "object", "additionalProperties": TEXT}
ITEMS = {
    "type": "array",
    "x-kubernetes-list-type": "map",
    "x-kubernetes-list-map-keys": ["name"],
    "items": {"type": "object", "required": ["name"], "properties": {"name": TEXT, "errors": MAP}},
}
PART = {
    "type": "object",
    "properties": {
        "text": TEXT | {"maxLength": 5},
        "errors": MAP,
        "nullable": MAP | {"nullable": True},
        "byHost": {"type": "object", "additionalProperties": MAP},
        "struct": {"type": "object", "properties": {"text": TEXT, "errors": MAP}},
        "items": ITEMS,
        "needed": {"type": "object", "required": ["items"], "properties": {"items": ITEMS, "text": TEXT}},
        "selector": TEXT,
        "source": {"type": "object", "properties": {"name": TEXT, "selector": TEXT}},
        "free": {"type": "object", "x-kubernetes-preserve-unknown-fields": True},
    },
}
VERSION = {
    "name": "v1",
    "served": True,
    "storage": True,
    "subresources": {"status": {}},
    "schema": {"openAPIV3Schema": {"type": "object", "properties": {"spec": PART, "status": PART}}},
}
NAMES = {"kind": "Ledger", "plural": "ledgers"}
LEDGER_CRD = CRD.new(
    "ledgers.test.example", spec={"group": LEDGER.group, "scope": "Namespaced", "names": NAMES, "versions": [VERSION]}
)

EMPTYINGS = [
    ({"errors": {"db": "down"}}, {"errors": {}}),
    ({"errors": {"db": "down"}, "text": "a"}, {"errors": {}, "text": "b"}),
    ({"errors": {"db": "down"}}, {}),
    ({"nullable": {"db": "down"}}, {"nullable": {}}),
    ({"byHost": {"a.example/x": {"db": "down"}}}, {"byHost": {"a.example/x": {}}}),
    ({"struct": {"text": "a"}, "errors": {"a": "b"}}, {"struct": {}, "errors": {}}),
    ({"struct": {"errors": {"db": "down"}}}, {"struct": {"errors": {}}}),
    ({"items": [{"name": "a"}, {"name": "b", "errors": {"db": "down"}}]}, {"items": [{"name": "b", "errors": {}}]}),
    ({"items": [{"name": "a"}], "text": "a"}, {"items": [], "text": "a"}),
    ({"needed": {"items": [{"name": "a"}], "text": "a"}}, {"needed": {"items": [], "text": "a"}}),
    ({"free": {"inner": {"a": 1}}}, {"free": {"inner": {}}}),
    ({"free": {"a": 1}}, {"free": {}}),
]


def ledger(world, name="a", **fields):
    return world.new(LEDGER, name, **fields)


@pytest.mark.parametrize("part", ["spec", "status"])
def test_what_an_apply_empties_is_stored_empty_and_then_rests(world, part):
    world.install(LEDGER_CRD)
    subresource = "status" if part == "status" else None

    for number, (full, empty) in enumerate(EMPTYINGS):
        name = f"n{number}"
        world.create(LEDGER, name)
        stored = []
        for each in (full, empty, empty, full, empty):
            outcome = world.client.apply(ledger(world, name, **{part: each}), subresource=subresource)
            stored.append((outcome.operation, world.find(LEDGER, name).get(part)))

        operations = ["updated", "updated", "unchanged", "updated", "updated"]
        assert stored == list(zip(operations, (full, empty, empty, full, empty), strict=True))


def test_apply_status_can_empty_a_map(world):
    world.install(LEDGER_CRD)
    obj = world.create(LEDGER, "a")

    world.client.apply_status(obj, {"errors": {"db": "down"}})
    outcome = world.client.apply_status(obj, {"errors": {}})

    assert (outcome.operation, world.find(LEDGER, "a")["status"]) == ("updated", {"errors": {}})


def test_emptying_a_map_keeps_the_entries_of_others(world):
    world.install(LEDGER_CRD)
    world.client.apply(ledger(world, spec={"errors": {"ours": "1", "both": "1"}, "struct": {"text": "a"}}))
    world.user.apply(ledger(world, spec={"errors": {"both": "1"}}), field_manager="other")

    world.client.apply(ledger(world, spec={"errors": {}, "struct": {}}))

    assert world.find(LEDGER, "a")["spec"] == {"errors": {"both": "1"}, "struct": {}}


def test_an_apply_with_another_fault_empties_nothing(world):
    world.install(LEDGER_CRD)
    before = world.client.apply(ledger(world, spec={"errors": {"db": "down"}})).object

    with pytest.raises(InvalidError, match=r"spec\.text"):
        world.client.apply(ledger(world, spec={"errors": {}, "text": "far too long"}))

    assert world.find(LEDGER, "a") == before


def workload(kind=DEPLOYMENT, pod=None, container=None, **spec):
    containers = [{"name": "app", "image": "app:1", **(container or {})}]
    template = {"metadata": {"labels": {"app": "a"}}, "spec": {"containers": containers, **(pod or {})}}
    return kind.new("a", spec={"selector": {"matchLabels": {"app": "a"}}, "template": template, **spec})


def service(*ports, **spec):
    return SERVICE.new("a", spec={"ports": list(ports), **spec})


def set_at(pointer, value):
    return [{"op": "add", "path": pointer, "value": value}]


POD = "/spec/template/spec"
APP = f"{POD}/containers/0"
WEB = {"name": "web", "port": 80}
FROM_FIELD = {"name": "A", "valueFrom": {"fieldRef": {"apiVersion": "v1", "fieldPath": "metadata.name"}}}
FROM_SECRET = {"name": "A", "valueFrom": {"secretKeyRef": {"name": "s", "key": "k"}}}
LITERAL = {"name": "A", "value": "1"}
PROBED = workload(container={"livenessProbe": {"httpGet": {"port": 80}}})
EDITS = {
    "a port's number": (service(WEB), set_at("/spec/ports/0/port", 8081)),
    "a port's protocol": (service(WEB), set_at("/spec/ports/0/protocol", "UDP")),
    "a port without a name": (service({"port": 80}), set_at("/spec/ports/0/port", 8081)),
    "a port that loses its name": (service(WEB), set_at("/spec/ports", [{"port": 8080}])),
    "one port of two": (service(WEB, {"name": "b", "port": 81}), set_at("/spec/ports/0/port", 8081)),
    "a port with a node port": (service(WEB, type="NodePort"), set_at("/spec/ports/0/port", 8081)),
    "a container's port": (
        workload(container={"ports": [{"name": "web", "containerPort": 80}]}),
        set_at(f"{APP}/ports/0/containerPort", 81),
    ),
    "value to valueFrom": (workload(container={"env": [LITERAL]}), set_at(f"{APP}/env", [FROM_FIELD])),
    "valueFrom to value": (workload(container={"env": [FROM_FIELD]}), set_at(f"{APP}/env", [LITERAL])),
    "the source of a value": (workload(container={"env": [FROM_FIELD]}), set_at(f"{APP}/env", [FROM_SECRET])),
    "a probe, to a later member": (PROBED, set_at(f"{APP}/livenessProbe", {"tcpSocket": {"port": 80}})),
    "a probe, to an earlier member": (PROBED, set_at(f"{APP}/livenessProbe", {"exec": {"command": ["true"]}})),
    "a volume's source": (
        workload(pod={"volumes": [{"name": "v", "configMap": {"name": "c"}}]}),
        set_at(f"{POD}/volumes", [{"name": "v", "emptyDir": {}}]),
    ),
    "a budget's bound": (BUDGET.new("a", spec={"minAvailable": 1}), set_at("/spec", {"maxUnavailable": 1})),
    "the strategy": (workload(strategy={"type": "Recreate"}), set_at("/spec/strategy", {"type": "RollingUpdate"})),
}


@pytest.fixture
def owner(real):
    return real.create(CONFIG_MAP, "owner")


@pytest.mark.cluster
@pytest.mark.parametrize("edit", EDITS)
def test_an_edit_that_clashes_is_undone_with_a_warning(real, owner, edit, caplog):
    obj, patch = EDITS[edit]
    before = real.client.apply(obj, owner=owner).object
    edited = real.user.patch(before, patch, type="json", field_manager="kubectl-edit")

    after = real.client.apply(obj, owner=owner).object

    assert after["spec"] == before["spec"]
    assert after.generation in (0, edited.generation + 1)  # in one step, so a workload rolls once
    assert "which kubectl-edit set, because it clashes" in caplog.text
    assert real.client.apply(obj, owner=owner).operation == "unchanged"


@pytest.mark.cluster
def test_what_does_not_clash_stays_and_our_own_entry_can_still_be_removed(real, owner):
    made = real.client.apply(service(WEB), owner=owner).object
    ports = [WEB | {"port": 8081}, {"name": "debug", "port": 9}]
    real.user.patch(made, {"spec": {"ports": ports, "sessionAffinity": "ClientIP"}}, field_manager="kubectl-edit")

    repaired = real.client.apply(service(WEB), owner=owner).object["spec"]
    moved = real.client.apply(service({"name": "tls", "port": 443}), owner=owner).object["spec"]

    assert (sorted(each["port"] for each in repaired["ports"]), repaired["sessionAffinity"]) == ([9, 80], "ClientIP")
    assert sorted(each["port"] for each in moved["ports"]) == [9, 443]


@pytest.mark.cluster
def test_a_probes_other_settings_stay(real, owner):
    made = real.client.apply(PROBED, owner=owner).object
    probe = {"exec": {"command": ["true"]}, "periodSeconds": 77}
    real.user.patch(made, set_at(f"{APP}/livenessProbe", probe), type="json")

    stored = real.client.apply(PROBED, owner=owner).object["spec"]["template"]["spec"]["containers"][0]["livenessProbe"]

    assert ("exec" in stored, stored["httpGet"]["port"], stored["periodSeconds"]) == (False, 80, 77)


@pytest.mark.cluster
@pytest.mark.parametrize("is_owned", [True, False], ids=["of an owned object", "that is set to None"])
@pytest.mark.parametrize(
    ("kind", "field", "type"), [(DEPLOYMENT, "strategy", "Recreate"), (STATEFUL_SET, "updateStrategy", "OnDelete")]
)
def test_a_default_that_clashes_is_removed_without_a_warning(real, owner, kind, field, type, is_owned, caplog):
    def apply(**spec):
        obj = workload(kind, **spec)
        obj.metadata["namespace"] = real.namespace
        return real.client.apply(obj, owner=owner if is_owned else None).object

    apply()

    changed = apply(**{field: {"type": type} | ({} if is_owned else {"rollingUpdate": None})})

    assert (changed["spec"][field], caplog.text) == ({"type": type}, "")


@pytest.mark.cluster
@pytest.mark.parametrize("edit", ["a port's number", "the strategy"])
def test_nothing_is_removed_from_an_object_without_an_owner(real, edit):
    obj, patch = EDITS[edit]
    obj = real.new(obj.kind, obj.name, spec=obj["spec"])
    edited = real.user.patch(real.client.apply(obj).object, patch, type="json")

    with pytest.raises(InvalidError):
        real.client.apply(obj)

    assert real.find(obj.kind, obj.name) == edited


@pytest.mark.cluster
def test_a_field_that_is_in_no_union_is_not_removed(real, owner):
    made = real.client.apply(workload(), owner=owner).object
    edited = real.user.patch(made, set_at(f"{APP}/resources", {"requests": {"cpu": "2"}}), type="json")

    with pytest.raises(InvalidError, match="must be less than or equal to cpu limit"):
        real.client.apply(workload(container={"resources": {"limits": {"cpu": "1"}}}), owner=owner)

    assert real.find(DEPLOYMENT, "a") == edited


@pytest.mark.cluster
def test_a_repair_that_is_cut_short_changes_no_value_and_the_next_apply_ends_it(real, owner, mocker):
    made = real.client.apply(service(WEB), owner=owner).object
    edited = real.user.patch(made, set_at("/spec/ports/0/port", 8081), type="json")
    passed_on = [lambda request, send: send(request)] * 3  # the refused apply, the dry run and the takeover
    intercept(mocker, real.client, about("services", "PATCH"), *passed_on, status(503))

    with pytest.raises(Exception, match="HTTP 503"):
        real.client.apply(service(WEB), owner=owner)

    assert real.find(SERVICE, "a")["spec"] == edited["spec"]
    assert real.client.apply(service(WEB), owner=owner).object["spec"] == made["spec"]


@pytest.mark.cluster
def test_an_entry_that_only_lacks_a_name_as_ours_does_stays(real, owner):
    obj = workload(container={"ports": [{"name": "web", "containerPort": 80}, {"containerPort": 9000}]})
    made = real.client.apply(obj, owner=owner).object
    edits = set_at(f"{APP}/ports/0/containerPort", 81) + set_at(f"{APP}/ports/-", {"containerPort": 7000})
    real.user.patch(made, edits, type="json")

    (app,) = real.client.apply(obj, owner=owner).object["spec"]["template"]["spec"]["containers"]

    assert sorted(each["containerPort"] for each in app["ports"]) == [80, 7000, 9000]


@pytest.mark.cluster
@pytest.mark.parametrize(
    ("edit", "wrong", "cause"),
    [
        (
            set_at("/spec/strategy/rollingUpdate/maxSurge", 7),
            workload(strategy={"type": "Recreate"}, replicas=-1),
            "replicas",
        ),
        (
            set_at(f"{POD}/containers/-", {"name": "debug", "image": "app:1"}),
            workload(pod={"containers": [{"name": "app", "image": "app:1"}, {"name": "new"}]}),
            "image",
        ),
    ],
)
def test_an_apply_that_is_wrong_in_itself_takes_nothing_over(real, owner, edit, wrong, cause):
    edited = real.user.patch(real.client.apply(workload(), owner=owner).object, edit, type="json")

    with pytest.raises(InvalidError, match=cause):
        real.client.apply(wrong, owner=owner)

    assert real.find(DEPLOYMENT, "a") == edited


@pytest.fixture
def ruled(real):
    """Makes objects of a kind that is like Ledger, and has CEL rules."""
    crd, kind = LEDGER_CRD.copy(), Kind("test.example/v1", "Ruled")
    crd["metadata"]["name"], crd["spec"]["names"] = "ruleds.test.example", {"kind": "Ruled", "plural": "ruleds"}
    spec = crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["spec"]
    spec["x-kubernetes-validations"] = [
        {"rule": "!has(self.text) || (self.text == 'down') == (size(self.errors) > 0)"},
        {"rule": "!has(self.text) || self.text != 'wrong'", "message": "not that"},
    ]
    spec["properties"]["source"]["x-kubernetes-validations"] = [
        {"rule": "has(self.name) != has(self.selector)", "message": "exactly one of name or selector must be set"}
    ]
    real.install(crd)
    return lambda **spec: real.new(kind, "a", spec=spec)


@pytest.mark.cluster
def test_a_crds_union_is_repaired_and_a_namesake_beside_it_stays(real, owner, ruled):
    made = real.client.apply(ruled(source={"name": "a"}), owner=owner).object
    real.user.patch(made, {"spec": {"selector": "theirs", "source": {"name": None, "selector": "b"}}})

    stored = real.client.apply(ruled(source={"name": "a"}, errors={}), owner=owner).object

    assert stored["spec"] == {"selector": "theirs", "source": {"name": "a"}, "errors": {}}


@pytest.mark.cluster
def test_a_map_is_emptied_together_with_a_field_that_a_rule_ties_to_it_or_not_at_all(real, ruled):
    before = real.client.apply(ruled(text="down", errors={"db": "down"})).object

    with pytest.raises(InvalidError, match="not that"):
        real.client.apply(ruled(text="wrong", errors={}))
    assert real.find(before.kind, "a") == before

    assert real.client.apply(ruled(text="up", errors={})).object["spec"] == {"text": "up", "errors": {}}


def test_a_null_that_a_conflict_has_left_is_replaced(world, mocker):
    world.install(LEDGER_CRD)
    world.client.apply(ledger(world, spec={"nullable": {"db": "down"}}))
    intercept(mocker, world.client, about("ledgers", "PATCH"), lambda request, send: send(request), status(409))

    assert world.client.apply(ledger(world, spec={"nullable": {}})).object["spec"] == {"nullable": {}}


def test_without_the_right_to_get_the_refusal_is_raised_as_it_is(fake, mocker):
    fake.informers.informer(CONFIG_MAP)
    fake.create(CONFIG_MAP, "a")
    fake.settle()
    intercept(mocker, fake.client, about("configmaps/a", "GET"), status(403))

    with pytest.raises(InvalidError):
        fake.client.apply(fake.new(CONFIG_MAP, "a", metadata={"labels": {"a": "not valid"}}))
