"""What the server refuses in a Pod, and in the template of one."""

from kit.objects import Object
from kit.objects.codec import Json
from kit.testing.fake.built_ins import field_errors as check
from kit.testing.fake.built_ins.container_rules import of_container, of_init_container, of_probes_and_hooks, of_user_ids
from kit.testing.fake.built_ins.field_errors import Problems, forbidden, items, required, wrong
from kit.testing.fake.built_ins.volume_rules import of_volumes

CONTAINER_LISTS = ("containers", "initContainers")
_REQUIRED, _PREFERRED = (f"{each}DuringSchedulingIgnoredDuringExecution" for each in ("required", "preferred"))
_FROZEN = (
    "pod updates may not change fields other than `spec.containers[*].image`,`spec.initContainers[*].image`,"
    "`spec.activeDeadlineSeconds`,`spec.tolerations` (only additions to existing tolerations),"
    "`spec.terminationGracePeriodSeconds` (allow it to be set to 1 if it was previously negative)"
)


def of_template(path: str, template: Json) -> Problems:
    yield from check.labels(f"{path}.labels", template["metadata"].get("labels"))
    yield from check.annotations(f"{path}.annotations", template["metadata"].get("annotations"))
    yield from _of_spec(f"{path}.spec", template["spec"])


def of_pod_spec(path: str, spec: Json) -> Problems:
    yield from _of_spec(path, spec)
    for name in CONTAINER_LISTS:
        for at, container in items(path, spec, name):
            if (image := container.get("image", "")) != image.strip():
                yield wrong(f"{at}.image", image, "must not have leading or trailing whitespace")


def _of_spec(path: str, spec: Json) -> Problems:
    yield from _of_containers(path, spec)
    yield from _of_host_ports(path, spec)
    yield from check.one_of(f"{path}.restartPolicy", spec["restartPolicy"], "Always", "OnFailure", "Never")
    policies = ("ClusterFirstWithHostNet", "ClusterFirst", "Default", "None")
    yield from check.one_of(f"{path}.dnsPolicy", spec["dnsPolicy"], *policies)
    if spec["dnsPolicy"] == "None" and "dnsConfig" not in spec:
        yield required(f"{path}.dnsConfig", "must provide `dnsConfig` when `dnsPolicy` is None")
    yield from check.labels(f"{path}.nodeSelector", spec.get("nodeSelector"))
    yield from of_user_ids(f"{path}.securityContext", spec["securityContext"])
    for name in ("serviceAccountName", "nodeName", "priorityClassName"):
        yield from check.subdomain(f"{path}.{name}", spec.get(name))
    for name in ("hostname", "subdomain"):
        yield from check.dns_label(f"{path}.{name}", spec.get(name))
    yield from check.between(f"{path}.activeDeadlineSeconds", spec.get("activeDeadlineSeconds"), 1, 2**31 - 1)
    for at, toleration in items(path, spec, "tolerations"):
        yield from _of_toleration(at, toleration)
    for at, constraint in items(path, spec, "topologySpreadConstraints"):
        yield from _of_spread(at, constraint)
    for name, affinity in spec.get("affinity", {}).items():
        yield from (_of_node_affinity if name == "nodeAffinity" else _of_pod_affinity)(
            f"{path}.affinity.{name}", affinity
        )


def _of_containers(path: str, spec: Json) -> Problems:
    problems, volumes = of_volumes(path, spec)
    yield from problems
    yield from check.present(path, spec, "containers")
    names = set()
    for kind in CONTAINER_LISTS:
        for at, container in items(path, spec, kind):
            yield from of_container(at, container, volumes)
            yield from (of_probes_and_hooks if kind == "containers" else of_init_container)(at, container)
            if container["name"] in names:
                yield check.duplicate(f"{at}.name", container["name"])
            names.add(container["name"])
            if kind == "containers" and "restartPolicy" in container:
                yield forbidden(f"{at}.restartPolicy", "may not be set for non-init containers")


def _of_host_ports(path: str, spec: Json) -> Problems:
    taken = set()
    for outer, container in items(path, spec, "containers"):
        for at, port in items(outer, container, "ports"):
            if "hostPort" not in port:
                continue
            address = f"{port['protocol']}/{port.get('hostIP', '')}/{port['hostPort']}"
            if address in taken:
                yield check.duplicate(f"{at}.hostPort", address)
            taken.add(address)
            if spec.get("hostNetwork") and port["hostPort"] != port["containerPort"]:
                yield wrong(f"{at}.hostPort", port["hostPort"], "must match `containerPort` when `hostNetwork` is true")


def _of_toleration(path: str, toleration: Json) -> Problems:
    operator, effect = toleration.get("operator"), toleration.get("effect")
    if "key" in toleration:
        yield from check.labels(f"{path}.key", {toleration["key"]: ""})
    elif operator != "Exists":
        rule = 'operator must be Exists when `key` is empty, which means "match all values and all keys"'
        yield wrong(f"{path}.operator", operator or "", rule)
    if "tolerationSeconds" in toleration and effect != "NoExecute":
        yield wrong(f"{path}.effect", effect or "", "effect must be 'NoExecute' when `tolerationSeconds` is set")
    if operator == "Exists" and "value" in toleration:
        yield wrong(f"{path}.operator", toleration["value"], "value must be empty when `operator` is 'Exists'")
    yield from check.one_of(f"{path}.operator", operator, "Equal", "Exists")
    yield from check.one_of(f"{path}.effect", effect, "NoSchedule", "PreferNoSchedule", "NoExecute")


def _of_spread(path: str, constraint: Json) -> Problems:
    if constraint["maxSkew"] <= 0:
        yield wrong(f"{path}.maxSkew", constraint["maxSkew"], "must be greater than zero")
    if not constraint["topologyKey"]:
        yield required(f"{path}.topologyKey", "can not be empty")
    action = constraint["whenUnsatisfiable"]
    yield from check.one_of(f"{path}.whenUnsatisfiable", action, "DoNotSchedule", "ScheduleAnyway")


def _of_weight(path: str, preference: Json) -> Problems:
    if not 1 <= preference["weight"] <= 100:
        yield wrong(f"{path}.weight", preference["weight"], "must be in the range 1-100")


def _of_node_affinity(path: str, affinity: Json) -> Problems:
    terms = list(items(f"{path}.{_REQUIRED}", affinity.get(_REQUIRED, {}), "nodeSelectorTerms"))
    if _REQUIRED in affinity and not terms:
        yield required(f"{path}.{_REQUIRED}.nodeSelectorTerms", "must have at least one node selector term")
    for at, preference in items(path, affinity, _PREFERRED):
        yield from _of_weight(at, preference)
        terms.append((f"{at}.preference", preference["preference"]))
    for outer, term in terms:
        for at, each in items(outer, term, "matchExpressions"):
            if each["operator"] in ("In", "NotIn", "Exists", "DoesNotExist"):
                yield from check.operator_values(at, each, takes_values=each["operator"].endswith("In"))
            elif each["operator"] not in ("Gt", "Lt"):
                yield wrong(f"{at}.operator", each["operator"], "not a valid selector operator")


def _of_pod_affinity(path: str, affinity: Json) -> Problems:
    terms = list(items(path, affinity, _REQUIRED))
    for at, preference in items(path, affinity, _PREFERRED):
        yield from _of_weight(at, preference)
        terms.append((f"{at}.podAffinityTerm", preference["podAffinityTerm"]))
    for at, term in terms:
        yield from check.selector(f"{at}.labelSelector", term.get("labelSelector"))
        if not term["topologyKey"]:
            yield required(f"{at}.topologyKey", "can not be empty")
        yield from check.labels(f"{at}.topologyKey", {term["topologyKey"]: ""})


def of_pod_update(new: Object, old: Object) -> Problems:
    spec, earlier = new["spec"], old["spec"]
    for name in CONTAINER_LISTS:
        if len(spec.get(name) or ()) != len(earlier.get(name, ())):
            yield forbidden(f"spec.{name}", "pod updates may not add or remove containers")
            return
    deadline, earlier_deadline = spec.get("activeDeadlineSeconds"), earlier.get("activeDeadlineSeconds")
    if earlier_deadline and deadline is None:
        yield wrong("spec.activeDeadlineSeconds", None, "must not update from a positive integer to nil value")
    elif earlier_deadline and deadline > earlier_deadline:
        yield wrong("spec.activeDeadlineSeconds", deadline, "must be less than or equal to previous value")
        return
    tolerations = [each | {"tolerationSeconds": None} for each in spec.get("tolerations", ())]
    if any(each | {"tolerationSeconds": None} not in tolerations for each in earlier.get("tolerations", ())):
        yield forbidden("spec.tolerations", "existing toleration can not be modified except its tolerationSeconds")
    free = ["activeDeadlineSeconds", "tolerations", "schedulingGates"]
    free += ["nodeSelector", "affinity"] if "schedulingGates" in earlier else []

    def frozen(spec: Json) -> Json:
        lists = {name: [each | {"image": None} for each in spec.get(name, ())] for name in CONTAINER_LISTS}
        return spec | lists | dict.fromkeys(free)

    if frozen(spec) != frozen(earlier):
        yield forbidden("spec", _FROZEN)
