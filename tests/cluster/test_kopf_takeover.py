"""A real kopf operator runs and stops, and an `Operator` takes over its objects."""

import os

from msgspec import Struct

from kit import CustomResource, Operator
from kit.kinds import CONFIG_MAP, DEPLOYMENT, SERVICE
from kit.testing import wait_for
from tests.support.kinds import ROOT
from tests.support.operators import add, names, ready
from tests.support.restarts import writes_of_a_restart
from tests.support.worlds import EVERYTHING

KOPF_FINALIZER = "kopf.zalando.org/KopfFinalizerMarker"
# The server names a manager after the request's User-Agent: kopf's own, or the official client's.
KOPF_MANAGERS = ["kopf", "OpenAPI-Generator"]
CHILDREN = [(CONFIG_MAP, "a"), (SERVICE, "a"), (DEPLOYMENT, "a-web"), (DEPLOYMENT, "a-worker")]


class ShopSpec(Struct):
    text: str


SHOP = CustomResource("takeover.test/v1", "Shop", spec=ShopSpec)


def kopf_crd():
    """kopf stores its handlers' results in the status, so its CRDs allow any field there."""
    crd = SHOP.crd
    fields = crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]
    fields["status"]["x-kubernetes-preserve-unknown-fields"] = True
    return crd


def successor(finalized):
    operator = Operator("shop-controller")

    @operator.controller(
        CustomResource("takeover.test/v1", "Shop", spec=ShopSpec, crd=kopf_crd()),
        owns=[CONFIG_MAP, SERVICE, DEPLOYMENT],
        replaces_managers=KOPF_MANAGERS,
        replaces_finalizers=[KOPF_FINALIZER],
    )
    def shop(ctx):
        name = ctx.obj.name
        ctx.apply(CONFIG_MAP.new(name, data={"text": ctx.spec.text}))
        ctx.apply(SERVICE.new(name, spec={"selector": {"app": f"{name}-web"}, "ports": [{"name": "http", "port": 80}]}))
        for each in (f"{name}-web", f"{name}-worker"):
            container = {"name": "app", "image": "shop:1", "env": [{"name": "CACHE", "value": "on"}]}
            template = {"metadata": {"labels": {"app": each}}, "spec": {"containers": [container]}}
            ctx.apply(DEPLOYMENT.new(each, spec={"selector": {"matchLabels": {"app": each}}, "template": template}))

    shop.finalizer(lambda ctx: finalized.append(ctx.obj.name))
    return operator


def managers(obj):
    return {each["manager"] for each in obj.metadata["managedFields"]}


def test_an_operator_takes_over_from_kopf(real_world, spawn):
    world, finalized = real_world, []
    world.install(kopf_crd())
    kubeconfig = world.plane.service_account(f"kopf-{world.namespace}", role=EVERYTHING)
    arguments = ["--standalone", f"--namespace={world.namespace}", ROOT / "tests/support/kopf_operator.py"]
    kopf = spawn("-m", "kopf", "run", *arguments, env=os.environ | {"KUBECONFIG": str(kubeconfig)})
    for name in ("a", "gone"):
        world.create(SHOP, name, spec={"text": "hello"})
    kopf.until_logged("Creation is processed", times=2)
    wait_for(lambda: all(each.get("status") for each in world.list(SHOP)), "kopf to write its statuses")
    assert kopf.terminate() == 0

    # No operator runs now.
    world.patch(CONFIG_MAP, "a", data={"theirs": "kept"})
    world.patch(DEPLOYMENT, "a-web", spec={"replicas": 3})
    world.delete(SHOP, "gone")
    assert [each.metadata["finalizers"] for each in world.list(SHOP)] == [[KOPF_FINALIZER]] * 2
    before = [world.find(*each) for each in CHILDREN]
    assert managers(before[1]) == {"OpenAPI-Generator"}

    add(world, successor(finalized))
    world.settle()

    settings, service, web, worker = after = [world.find(*each) for each in CHILDREN]
    assert [each.uid for each in after] == [each.uid for each in before]
    assert set().union(*map(managers, after)) == {"shop-controller", "user"}
    assert settings["data"] == {"text": "hello", "theirs": "kept"}
    assert service["spec"] == before[1]["spec"] | {"ports": before[1]["spec"]["ports"][:1]}
    assert worker["spec"]["template"]["spec"]["containers"][0]["env"] == [{"name": "CACHE", "value": "on"}]
    assert (web.generation, web["spec"]) == (before[2].generation, before[2]["spec"])

    finalizers = ["shop-controller.controller-kit/finalizer"]
    world.assert_has(SHOP, "a", metadata={"finalizers": finalizers}, status={"create": {"children": 4}})
    assert (ready(world, SHOP)[0], finalized, names(world, SHOP)) == ("True", ["gone"], ["a"])
    assert writes_of_a_restart(world) == []

    world.delete(SHOP, "a")
    world.settle()
    assert (finalized, names(world, SHOP)) == (["gone", "a"], [])
    wait_for(lambda: not any(names(world, kind) for kind, _ in CHILDREN), "the garbage collector", timeout=120)
