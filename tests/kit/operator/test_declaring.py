"""What follows from a declaration, and the one line with which a wrong one fails."""

import asyncio
import copy
import dataclasses
import subprocess
import sys
from unittest import mock

import pytest
import yaml
from click.testing import CliRunner
from kubernetes.client import V1ConfigMap, V1PodSpec
from msgspec import Struct

from kit import Context, CustomResource, Kind, Manager, Operator, PermanentError, kinds
from kit.files import to_yaml
from kit.kinds import CONFIG_MAP, JOB, SECRET, SERVICE
from kit.objects import Access, Column, Rule, cluster_role
from kit.operator import Owns, Reads
from kit.runtime import InvalidError
from tests.support.kinds import ROOT
from tests.support.operators import FLEET, SITE, SiteSpec, SiteStatus, add, names, ready, run

ABSENT = Kind("absent.test/v1", "Absent")


def nothing(ctx):
    pass


def test_a_custom_resource_is_its_plain_kind():
    plain = Kind("operator.test/v1", "Site")

    assert ([plain].count(SITE), [SITE].count(plain), plain != SITE, {plain: 1}[SITE]) == (1, 1, False, 1)
    assert Kind("operator.test/v2", "Site") != SITE
    assert copy.deepcopy(SITE).crd == SITE.crd


def test_its_crd_gets_the_conditions_and_the_ready_and_age_columns():
    kind = CustomResource(
        "a.test/v1", "Policy", spec=SiteSpec, status=SiteStatus, columns=[Column("Text", ".spec.text")]
    )
    (version,) = kind.crd["spec"]["versions"]
    status = version["schema"]["openAPIV3Schema"]["properties"]["status"]["properties"]

    assert kind.crd.name == "policies.a.test"
    assert [each["name"] for each in version["additionalPrinterColumns"]] == ["Ready", "Text", "Age"]
    assert list(status) == ["pageCount", "note", "byRegion", "conditions", "observedGeneration"]
    assert status["conditions"]["x-kubernetes-list-map-keys"] == ["type"]


def test_an_existing_crd_is_found_among_the_objects_of_a_file(tmp_path):
    (path := tmp_path / "crds.yaml").write_text("---\n".join(map(to_yaml, [CONFIG_MAP.new("x"), FLEET.crd, SITE.crd])))

    assert CustomResource(SITE.api_version, SITE.name, spec=SiteSpec, crd=path).crd == SITE.crd


def test_a_crd_that_was_saved_from_a_cluster_is_printed_without_what_the_server_added(control_plane, tmp_path):
    (path := tmp_path / "crd.yaml").write_text(control_plane.kubectl("get", "crd", SITE.crd.name, "-o", "yaml"))

    crd = CustomResource(SITE.api_version, SITE.name, spec=SiteSpec, crd=path).crd

    assert (list(crd), crd.metadata) == (["apiVersion", "kind", "metadata", "spec"], {"name": SITE.crd.name})


def test_a_rule_about_the_whole_spec_is_enforced(real_world):
    rule = Rule("!self.paused || !has(self.pages)", "a paused site has no pages")
    real_world.install((kind := CustomResource("operator.test/v1", "Ruled", spec=SiteSpec, rules=[rule])).crd)

    real_world.create(kind, "fine", spec={"paused": True})
    with pytest.raises(InvalidError, match="a paused site has no pages"):
        real_world.create(kind, "wrong", spec={"paused": True, "pages": ["home"]})


def test_a_world_and_access_take_a_model_class_too(any_world):
    any_world.create(V1ConfigMap, "x", data={"a": "1"})
    any_world.patch(V1ConfigMap, "x", data={"a": "2"})

    assert any_world.list(V1ConfigMap) == [any_world.assert_has(V1ConfigMap, "x", data={"a": "2"})]
    assert rules(cluster_role("x", [Access(V1ConfigMap, "get")]))["configmaps"] == "get"


def rules(role):
    return {each["resources"][0]: " ".join(each["verbs"]) for each in role["rules"]}


def test_the_rights_follow_from_the_declarations():
    operator = Operator("rights")
    moose = Reads(CustomResource("odd.test/v1", "Moose", spec=SiteSpec, plural="moose"), optional=True)
    reads = [SECRET, SERVICE, Reads(Kind("odd.test/v1", "Index"), plural="indices"), moose]
    operator.controller(SITE, owns=[V1ConfigMap], reads=reads, access=[Access.logs()])(nothing)

    assert rules(operator.role) == {
        "configmaps": "get list watch create patch delete",
        "events": "create patch",
        "indices": "list watch",
        "moose": "list watch",
        "pods/log": "get",
        "secrets": "get list watch",
        "services": "list watch",
        "sites": "get list watch patch",
        "sites/finalizers": "update",
        "sites/status": "patch",
    }


def test_a_controller_that_only_reads_a_plain_kind_may_not_write_it():
    operator = Operator("rights")
    operator.controller(SECRET)(nothing)

    assert rules(operator.role) == {"events": "create patch", "secrets": "list watch"}


def test_the_subcommands_print_the_crds_and_the_rights():
    operator = Operator("printer")
    operator.controller(SITE, reads=[FLEET])(nothing)

    crds, rbac = ([*yaml.safe_load_all(CliRunner().invoke(operator.command, [it]).stdout)] for it in ("crds", "rbac"))

    assert crds == [SITE.crd, FLEET.crd]
    assert operator.role in rbac


def test_two_controllers_share_an_operator_and_a_kind_of_child(any_world):
    operator = Operator("two")

    @operator.controller(FLEET, owns=[SITE, CONFIG_MAP])
    def fleet(ctx):
        ctx.apply(CONFIG_MAP.new("of-fleet", namespace=any_world.namespace))
        ctx.require("SiteReady", ctx.apply(SITE.new("a", namespace=any_world.namespace, spec={})))

    @operator.controller(SITE, owns=[CONFIG_MAP])
    def site(ctx):
        ctx.apply(CONFIG_MAP.new("of-site"))

    add(any_world, operator)
    any_world.create(FLEET, "a", spec={})
    any_world.settle()

    assert (names(any_world, CONFIG_MAP), ready(any_world, FLEET)[0]) == (["of-fleet", "of-site"], "True")
    assert [each.name for each in any_world.kits] == ["two/fleet", "two/site"]


def test_a_manager_takes_an_operators_kits(fake_world):
    operator, manager = Operator("managed"), Manager(fake_world.informers)
    for kind in (SITE, FLEET):
        operator.controller(kind)(nothing)

    manager.add(operator(manager.informers))

    assert {each.labels["controller"] for each in workers_samples(manager)} == {"managed/site", "managed/fleet"}
    with pytest.raises(TypeError, match=r"such as operator\(manager.informers\)"):
        manager.add(operator)


def workers_samples(manager):
    families = (each for each in manager.registry.collect() if each.name.endswith("max_concurrent_reconciles"))
    return [sample for family in families for sample in family.samples]


def test_who_uses_no_model_imports_none():
    program = (
        "import sys; from kit import Context, CustomResource, Operator; import kit.kinds, tests.support.operators as t;"
        "from kit.testing import FakeWorld; w = FakeWorld();"
        "t.run(w, lambda c: c.apply(kit.kinds.CONFIG_MAP.new('x')) and None, owns=[kit.kinds.CONFIG_MAP]);"
        "w.create(t.SITE, 'a', spec={}); w.settle();"
        "print(t.ready(w)[0], [each for each in ('kubernetes', 'pydantic', 'websocket') if each in sys.modules])"
    )

    assert subprocess.check_output([sys.executable, "-c", program], cwd=ROOT, text=True) == "True []\n"


def test_every_kind_of_kit_kinds_is_served_and_has_the_plural_that_rbac_derives(control_plane):
    client = control_plane.client()

    for name in kinds.__all__:
        kind = getattr(kinds, name)
        assert name.replace("_", "") == kind.name.upper()
        assert client.resource(kind).plural in rules(cluster_role("x", [Access.informer(kind)]))
    client.close()


class Required(Struct):
    phase: str


class SnakeCase(Struct):
    page_count: int = 0


class OwnConditions(Struct):
    conditions: list[str] = []


@dataclasses.dataclass(frozen=True)
class Frozen:
    phase: str = ""


def generator(ctx):
    yield


def declare(kind=SITE, function=nothing, **options):
    return Operator("wrong").controller(kind, **options)(function)


def twice():
    operator = Operator("wrong")
    for _ in range(2):
        operator.controller(SITE)(nothing)


def resource(api_version="a.test/v1", **options):
    return CustomResource(api_version, "Site", **{"spec": SiteSpec} | options)


NO_STATUS = SITE.crd
del NO_STATUS["spec"]["versions"][0]["subresources"]

WRONG_DECLARATIONS = {
    "as in 'widget-controller'": lambda: Operator("My Operator"),
    "as in outside=lambda": lambda: Operator("wrong", outside=object()),
    "import the module with its @operator.controller": lambda: Operator("wrong").command,
    "as in @operator.controller(WIDGET)": lambda: Operator("wrong").controller(nothing),
    "'configmaps' is not a kind; write": lambda: declare("configmaps"),
    "as in owns=[CONFIG_MAP]": lambda: declare(owns=CONFIG_MAP),
    "V1PodSpec does not stand for a kind": lambda: declare(reads=[V1PodSpec]),
    "in reads, write Reads(...)": lambda: declare(reads=[Owns(SECRET)]),
    "ConfigMap is in owns twice": lambda: declare(owns=[CONFIG_MAP, V1ConfigMap]),
    "cannot be read from": lambda: Reads(SECRET, label_selector="a b"),
    "as in access=[Access.exec()]": lambda: declare(access=[Access.exec]),
    "as in replaces_managers=['kopf']": lambda: declare(replaces_managers="kopf"),
    "must take one argument": lambda: declare(function=lambda spec, name: None),
    "must not yield": lambda: declare(function=generator),
    "join the two functions": twice,
    "write its apiVersion as example.com/v1": lambda: resource("v1"),
    "Required.phase needs a default": lambda: resource(status=Required),
    "remove the field, and use ctx.condition": lambda: resource(status=OwnConditions),
    "Frozen must not be frozen": lambda: resource(status=Frozen),
    "leave out plural": lambda: resource(SITE.api_version, crd=SITE.crd, plural="sites"),
    "serves Site (a.test/v1); it has Site (operator.test/v1)": lambda: resource(crd=SITE.crd),
    "the CRD has status.pageCount, but the type has page_count": lambda: resource(
        SITE.api_version, status=SnakeCase, crd=SITE.crd
    ),
    "must be a plain function": lambda: Operator("wrong", outside=asyncio.sleep),
    "has no status subresource; add": lambda: resource(SITE.api_version, status=SiteStatus, crd=NO_STATUS),
}


@pytest.mark.parametrize("advice", WRONG_DECLARATIONS)
def test_a_wrong_declaration_fails_at_once_in_one_line(advice):
    with pytest.raises((TypeError, ValueError)) as caught:
        WRONG_DECLARATIONS[advice]()

    assert advice in str(caught.value)
    assert "\n" not in str(caught.value)


WRONG_USES = {
    "does not own Service (v1); add it to owns=[...]": lambda ctx: ctx.apply(SERVICE.new("x")),
    "does not own Secret (v1)": lambda ctx: ctx.children(SECRET),
    "add it to reads=[...], or use ctx.children": lambda ctx: ctx.get(CONFIG_MAP, "x"),
    "does not read Service (v1); add it to reads=[...]": lambda ctx: ctx.list(SERVICE),
    "'secrets' is not a kind": lambda ctx: ctx.get("secrets", "x"),
    "as in Owns(kind, optional=True)": lambda ctx: ctx.is_served(SERVICE),
    "only `if ctx.is_served(kind)`": lambda ctx: ctx.apply(ABSENT.new("x")),
    "takes one object, such as": lambda ctx: ctx.apply([CONFIG_MAP.new("x")]),
    "apply a new object with only": lambda ctx: ctx.apply(ctx.apply(CONFIG_MAP.new("x"))),
    "applied twice": lambda ctx: [ctx.apply(CONFIG_MAP.new("x", data={"a": text})) for text in "12"],
    "recreate is 'keep-dependents' or": lambda ctx: ctx.apply(CONFIG_MAP.new("x"), recreate=True),
    "needs labels that match batch": lambda ctx: ctx.apply(JOB.new("x")),
    "remove spec.ttlSecondsAfterFinished": lambda ctx: ctx.apply(
        JOB.new("x", metadata={"labels": {"batch": ""}}, spec={"ttlSecondsAfterFinished": 0})
    ),
    "the kit sets Ready itself": lambda ctx: ctx.require("Ready", True),
    "one word in UpperCamelCase": lambda ctx: ctx.require("the server is up", True),
    "takes True, False or None": lambda ctx: ctx.condition("Up", "False"),
    "pass a bool, or call it for each object": lambda ctx: ctx.require("Up", ctx.children(CONFIG_MAP)),
    "write `await` before it": lambda ctx: ctx.require("Up", asyncio.Future(loop=mock.Mock())),
    "takes a number of seconds": lambda ctx: ctx.requeue_after("5m"),
    "add access=[Access.exec()]": lambda ctx: ctx.exec("x", ["true"]),
    "add access=[Access.logs()]": lambda ctx: ctx.logs("x"),
    "pass Operator(name, outside=": lambda ctx: ctx.outside,
    "must return None; set ctx.status": lambda ctx: {"phase": "Done"},
}


@pytest.mark.parametrize("advice", WRONG_USES)
def test_a_wrong_use_fails_the_test_and_shows_in_ready_in_one_line(fake_world, caplog, advice):
    owns = [CONFIG_MAP, Owns(JOB, label_selector="batch"), Owns(ABSENT, optional=True)]
    run(fake_world, WRONG_USES[advice], owns=owns, reads=[SECRET])
    fake_world.create(SITE, "a", spec={})

    with pytest.raises(PermanentError) as caught:
        fake_world.settle()

    assert advice in str(caught.value)
    assert ready(fake_world) == ("False", "SyncFailed", str(caught.value))
    assert "Traceback" not in caplog.text


def test_a_kind_without_a_status_type_says_how_to_declare_one(fake_world):
    run(fake_world, lambda ctx: ctx.status, FLEET)
    fake_world.create(FLEET, "a", spec={})

    with pytest.raises(PermanentError, match=r"CustomResource\(..., status=YourStatus\)"):
        fake_world.settle()


def test_a_context_cannot_be_used_after_its_sync(fake_world):
    kept: list[Context] = []
    run(fake_world, kept.append, owns=[CONFIG_MAP])
    fake_world.create(SITE, "a", spec={})
    fake_world.settle()

    with pytest.raises(PermanentError, match="after its function had ended"):
        kept[0].apply(CONFIG_MAP.new("late"))
