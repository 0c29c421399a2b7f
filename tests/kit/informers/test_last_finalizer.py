"""A cache hides an object just when our write has really deleted it. The watches are held back in all these tests."""

import pytest

from kit import InformerFactory, Kind
from kit.objects import custom_resource_definition
from kit.testing import ControlPlane, wait_for
from tests.support.kinds import CONFIG_MAP, ThingSpec

NAMESPACE, POD = Kind("v1", "Namespace"), Kind("v1", "Pod")
CRD = Kind("apiextensions.k8s.io/v1", "CustomResourceDefinition")
HOLD = "test.example/hold"
HELD = {"finalizers": [HOLD]}


def filled(informers, kind):
    informer = informers.informer(kind)
    informer.step()
    return informer


def presence(informer, obj):
    """Whether the cache has the object, and whether the server has it."""
    on_server = informer.factory.client.list(obj.kind, namespace=obj.namespace)
    return informer.get(obj.name, namespace=obj.namespace) is not None, obj.uid in [each.uid for each in on_server]


@pytest.fixture(scope="module")
def bare_plane(control_plane):
    """It has no namespace controller, so the tests decide when a Namespace is finalized."""
    with ControlPlane() as plane:
        yield plane


@pytest.mark.cluster
@pytest.mark.parametrize(
    "steps",
    [
        "hold delete finalize release",
        "hold delete release finalize",
        "hold delete finalize delete release",
        "delete finalize",
        "finalize delete get delete",
        "finalize delete label",
    ],
)
def test_a_namespace_leaves_the_cache_with_the_last_of_these_steps(bare_plane, steps):
    client, name = bare_plane.client(), steps.replace(" ", "-")
    namespace = client.create(NAMESPACE.new(name))
    informer = filled(InformerFactory(client), NAMESPACE)
    actions = {
        "hold": lambda: client.add_finalizer(namespace, HOLD),
        "release": lambda: client.remove_finalizer(namespace, HOLD),
        "delete": lambda: client.delete(namespace),
        "get": lambda: client.get(NAMESPACE, name),
        "label": lambda: client.patch(namespace, {"metadata": {"labels": {"a": "b"}}}),
        "finalize": lambda: client.update(client.get(NAMESPACE, name) | {"spec": {}}, subresource="finalize"),
    }

    seen = [(actions[step](), presence(informer, namespace))[1] for step in steps.split()]

    assert seen == [(True, True)] * (len(seen) - 1) + [(False, False)]


def test_an_apply_that_drops_a_namespaces_last_finalizer_is_an_update(world):
    client, name = world.client, f"{world.namespace}-held"
    namespace = client.apply(NAMESPACE.new(name, metadata=HELD)).object
    world.user.delete(namespace)
    wait_for(lambda: not world.user.get(NAMESPACE, name)["spec"])
    informer = filled(world.informers, NAMESPACE)

    assert client.apply(NAMESPACE.new(name)).operation == "updated"
    assert presence(informer, namespace) == (False, False)


def test_a_namespace_that_is_not_empty_yet_stays_in_the_cache(world):
    namespace = world.user.create(NAMESPACE.new(f"{world.namespace}-full", metadata=HELD))
    world.user.create(CONFIG_MAP.new("a", namespace=namespace.name, metadata=HELD))
    informer = filled(world.informers, NAMESPACE)

    world.client.delete(namespace)
    last = world.client.remove_finalizer(namespace, HOLD)

    assert (last["spec"], presence(informer, namespace)) == ({"finalizers": ["kubernetes"]}, (True, True))


def test_a_crd_leaves_the_cache_with_its_last_finalizer(real):
    crd = custom_resource_definition(Kind("held.example/v1", "Held"), plural="helds", spec=ThingSpec)
    real.install(crd | {"metadata": crd["metadata"] | HELD})
    crd = real.user.get(CRD, "helds.held.example")
    real.user.delete(crd)
    wait_for(lambda: real.user.get(CRD, crd.name).metadata["finalizers"] == [HOLD])
    informer = filled(real.informers, CRD)

    real.client.remove_finalizer(crd, HOLD)

    assert presence(informer, crd) == (False, False)


@pytest.mark.parametrize(("node", "stays"), [("a-node", True), (None, False)], ids=["grace period", "unscheduled"])
def test_a_pod_outlives_its_last_finalizer_only_during_a_grace_period(real, node, stays):
    pod = real.create(POD, "a", metadata=HELD, spec={"nodeName": node, "containers": [{"name": "a", "image": "a"}]})
    informer = filled(real.informers, POD)

    real.client.delete(pod)
    real.client.remove_finalizer(pod, HOLD)
    assert presence(informer, pod) == (stays, stays)

    real.client.delete(pod, grace_period=0)
    assert presence(informer, pod) == (False, False)
