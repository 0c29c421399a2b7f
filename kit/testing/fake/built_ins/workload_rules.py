"""What the server refuses in Deployments, ReplicaSets, StatefulSets and DaemonSets."""

import re

from kit.objects import LabelSelector, Object
from kit.objects.codec import Json
from kit.testing.fake.built_ins import field_errors as check
from kit.testing.fake.built_ins.field_errors import Problems, forbidden, items, required, wrong
from kit.testing.fake.built_ins.pod_rules import of_template
from kit.testing.fake.built_ins.volume_rules import of_claim_spec

_FREE_IN_STATEFUL_SET = (
    *("replicas", "ordinals", "template", "updateStrategy", "revisionHistoryLimit"),
    *("persistentVolumeClaimRetentionPolicy", "minReadySeconds"),
)


def is_readable(selector: Json | None) -> bool:
    return not any(check.selector("", selector))


def of_template_labels(path: str, spec: Json) -> Problems:
    """A selector that is missing matches nothing."""
    selector, labels = spec.get("selector"), spec["template"]["metadata"].get("labels")
    if is_readable(selector) and (selector is None or not LabelSelector(selector).matches(labels or {})):
        yield wrong(f"{path}.template.metadata.labels", labels, "`selector` does not match template `labels`")


def _of_selector(path: str, spec: Json, noun: str) -> Problems:
    if spec["selector"] is None:
        yield required(f"{path}.selector")
    elif not spec["selector"]:
        yield wrong(f"{path}.selector", {}, f"empty selector is invalid for {noun}")
    yield from check.selector(f"{path}.selector", spec["selector"])


def _of_long_running(path: str, spec: Json, kind: str) -> Problems:
    pod = spec["template"]["spec"]
    yield from check.one_of(f"{path}.template.spec.restartPolicy", pod["restartPolicy"], "Always")
    if "activeDeadlineSeconds" in pod:
        yield forbidden(
            f"{path}.template.spec.activeDeadlineSeconds", f"activeDeadlineSeconds in {kind} is not Supported"
        )


def of_replica_set_spec(path: str, spec: Json) -> Problems:
    yield from check.not_negative(path, spec, "replicas", "minReadySeconds")
    yield from _of_selector(path, spec, "deployment")
    if not is_readable(spec["selector"]):
        yield wrong(f"{path}.selector", spec["selector"], "invalid label selector")
        return
    yield from of_template_labels(path, spec)
    yield from of_template(f"{path}.template", spec["template"])
    yield from _of_long_running(path, spec, "ReplicaSet")


def _is_zero(value: int | str) -> bool:
    return not re.fullmatch("-?0*[1-9][0-9]*%?", str(value))


def of_deployment_spec(path: str, spec: Json) -> Problems:
    yield from of_replica_set_spec(path, spec)
    yield from check.not_negative(path, spec, "revisionHistoryLimit", "progressDeadlineSeconds")
    if (deadline := spec["progressDeadlineSeconds"]) <= spec.get("minReadySeconds", 0):
        yield wrong(f"{path}.progressDeadlineSeconds", deadline, "must be greater than minReadySeconds")
    strategy, at = spec["strategy"], f"{path}.strategy.rollingUpdate"
    if strategy["type"] == "RollingUpdate":
        unavailable, surge = (strategy["rollingUpdate"][name] for name in ("maxUnavailable", "maxSurge"))
        yield from check.count_or_percentage(f"{at}.maxUnavailable", unavailable)
        yield from check.count_or_percentage(f"{at}.maxSurge", surge, at_most_all=False)
        if _is_zero(unavailable) and _is_zero(surge):
            yield wrong(f"{at}.maxUnavailable", unavailable, "may not be 0 when `maxSurge` is 0")
    elif strategy["type"] != "Recreate":
        yield check.unsupported(f"{path}.strategy", strategy, ("Recreate", "RollingUpdate"))
    elif "rollingUpdate" in strategy:
        yield forbidden(at, "may not be specified when strategy `type` is 'Recreate'")


def of_daemon_set_spec(path: str, spec: Json) -> Problems:
    if spec["selector"] is not None:
        yield from _of_selector(path, spec, "daemonset")
    yield from of_template_labels(path, spec)
    yield from of_template(f"{path}.template", spec["template"])
    yield from _of_long_running(path, spec, "DaemonSet")
    yield from check.not_negative(path, spec, "minReadySeconds", "revisionHistoryLimit")
    strategy, at = spec["updateStrategy"], f"{path}.updateStrategy.rollingUpdate"
    if strategy["type"] == "RollingUpdate":
        unavailable, surge = (strategy["rollingUpdate"][name] for name in ("maxUnavailable", "maxSurge"))
        yield from check.count_or_percentage(f"{at}.maxUnavailable", unavailable)
        yield from check.count_or_percentage(f"{at}.maxSurge", surge)
        if _is_zero(unavailable) and _is_zero(surge):
            yield required(f"{at}.maxUnavailable", "cannot be 0 when maxSurge is 0")
        elif not _is_zero(unavailable) and not _is_zero(surge):
            yield wrong(f"{at}.maxSurge", surge, "may not be set when maxUnavailable is non-zero")
    elif strategy["type"] != "OnDelete":
        yield check.unsupported(f"{path}.updateStrategy", strategy, ("RollingUpdate", "OnDelete"))


def of_stateful_set_spec(path: str, spec: Json) -> Problems:
    if spec["podManagementPolicy"] not in ("OrderedReady", "Parallel"):
        yield wrong(f"{path}.podManagementPolicy", spec["podManagementPolicy"], "must be 'OrderedReady' or 'Parallel'")
    strategy, at = spec["updateStrategy"], f"{path}.updateStrategy"
    if strategy["type"] == "RollingUpdate":
        yield from check.not_negative(f"{at}.rollingUpdate", strategy.get("rollingUpdate", {}), "partition")
    elif strategy["type"] != "OnDelete":
        yield wrong(at, strategy, "must be 'RollingUpdate' or 'OnDelete'")
    elif "rollingUpdate" in strategy:
        yield wrong(f"{at}.rollingUpdate", strategy["rollingUpdate"], "only allowed for updateStrategy 'RollingUpdate'")
    for name, policy in spec["persistentVolumeClaimRetentionPolicy"].items():
        yield from check.one_of(f"{path}.persistentVolumeClaimRetentionPolicy.{name}", policy, "Retain", "Delete")
    yield from check.not_negative(path, spec, "replicas", "minReadySeconds")
    yield from check.not_negative(f"{path}.ordinals", spec.get("ordinals", {}), "start")
    yield from _of_selector(path, spec, "statefulset")
    yield from _of_long_running(path, spec, "StatefulSet")
    if not is_readable(spec["selector"]):
        yield wrong(f"{path}.selector", spec["selector"], "")
        return
    yield from of_template_labels(path, spec)
    yield from of_template(f"{path}.template", _as_the_controller_uses_it(spec))


def _as_the_controller_uses_it(spec: Json) -> Json:
    """The template with a volume for each claim, and without the host name, which the controller sets."""
    names = dict.fromkeys(each["metadata"].get("name", "") for each in spec.get("volumeClaimTemplates", ()))
    pod = spec["template"]["spec"]
    volumes = [{"name": name, "persistentVolumeClaim": {"claimName": name}} for name in names]
    volumes += [each for each in pod.get("volumes", ()) if each["name"] not in names]
    return {**spec["template"], "spec": pod | {"volumes": volumes, "hostname": None, "subdomain": None}}


def of_stateful_set(new: Object, old: Object | None) -> Problems:
    spec, free = new["spec"], dict.fromkeys(_FREE_IN_STATEFUL_SET)
    if old is None:
        yield from check.dns_label("spec.serviceName", spec["serviceName"] or None)
        for at, claim in items("spec", spec, "volumeClaimTemplates"):
            yield from of_claim_spec(f"{at}.spec", claim["spec"])
    elif spec | free != old["spec"] | free:
        *others, last = (f"'{name}'" for name in free)
        rule = f"updates to statefulset spec for fields other than {', '.join(others)} and {last} are forbidden"
        yield forbidden("spec", rule)


def of_selector_update(new: Object, old: Object) -> Problems:
    return check.unchanged("spec", new["spec"], old["spec"], "selector")
