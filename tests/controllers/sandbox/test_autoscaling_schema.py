import contextlib

import pytest

from controllers.sandbox import crds
from controllers.sandbox.handler import sandbox_kit
from kit.files import to_yaml
from kit.runtime import InvalidError
from kit.testing import wait_for
from tests.support.sandbox import Sandboxes, env, member

UP = {
    "mode": "Default",
    "cooldownSeconds": 30,
    "idleThresholdSeconds": 30,
    "idleZeroQuietWindowSeconds": 300,
    "saturationCooldownSeconds": 60,
}
DOWN = {"idleTimeoutSeconds": 300, "stabilizationSeconds": 60, "protectionWindowSeconds": 10}


def scaling(**fields):
    return {"groups": [{"name": "g"} | fields]}


def test_the_policies_get_their_defaults_and_keep_unknown_fields(world):
    stored = Sandboxes(world).add_env(autoscaling=scaling(scaleUpPolicy={"cooldownSeconds": 0, "later": {"a": 1}}))

    policies = {"scaleUpPolicy": UP | {"cooldownSeconds": 0, "later": {"a": 1}}, "scaleDownPolicy": DOWN}
    assert stored["spec"]["autoscaling"] == scaling(enabled=False, minReplicas=0, **policies)


def test_a_new_value_of_a_wrong_type_or_range_is_refused(world):
    wrong = [("cooldownSeconds", each) for each in ("30", "", -1, 1.5, 2**31, True, {})] + [("mode", "x"), ("mode", 1)]

    for name, value in wrong:
        with pytest.raises(InvalidError, match=rf"scaleUpPolicy\.{name}"):
            Sandboxes(world).add_env(autoscaling=scaling(scaleUpPolicy={name: value}))
    with pytest.raises(InvalidError, match="maxReplicas"):
        Sandboxes(world).add_env(autoscaling=scaling(maxReplicas=-1))


def crd_without_policy_schemas():
    crd = crds()[1]
    schema = crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]
    for name in ("spec", "autoscaling", "groups"):
        schema = schema["properties"][name]
    group = schema["items"]["properties"]
    group["minReplicas"].pop("minimum")
    for name in ("scaleUpPolicy", "scaleDownPolicy"):
        group[name] = {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
    return crd


@pytest.mark.cluster
def test_an_env_that_was_stored_with_wrong_types_opens_syncs_and_can_be_applied(real):
    wrong = {"cooldownSeconds": "30", "idleThresholdSeconds": 1.5, "mode": False}
    boxes, autoscaling = Sandboxes(real), scaling(minReplicas=-1, scaleUpPolicy=wrong)

    def apply(replicas, autoscaling):
        given = env(member(replicas=replicas), namespace=real.namespace, template=boxes.template_name)
        given["spec"] |= {"autoscaling": autoscaling, "overrides": {"updateStrategy": {"maxUnavailable": "lots"}}}
        real.plane.kubectl("apply", "--server-side", "-f-", input=to_yaml(given))

    def policy():
        return boxes.env()["spec"]["autoscaling"]["groups"][0]["scaleUpPolicy"]

    def is_stored():
        with contextlib.suppress(RuntimeError):  # the API server takes a moment to use a changed CRD
            apply(1, autoscaling)
        return boxes.env()

    try:
        real.install(crd_without_policy_schemas())
        wait_for(is_stored)
    finally:
        real.install(*crds())
    wait_for(lambda: policy() == UP | wrong)
    boxes.add_template()
    real.start(sandbox_kit(real.informers))
    boxes.until()

    apply(2, autoscaling)
    wait_for(lambda: boxes.spec()["replicas"] == 2)
    apply(2, scaling(scaleUpPolicy={"cooldownSeconds": 5}))

    assert (policy(), boxes.spec()["maxUnavailable"]) == (UP | {"cooldownSeconds": 5}, "lots")
