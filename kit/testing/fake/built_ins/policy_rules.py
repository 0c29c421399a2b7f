"""What the server refuses in PodDisruptionBudgets, HorizontalPodAutoscalers, Ingresses and NetworkPolicies."""

from kit.objects.codec import Json
from kit.testing.fake.built_ins import field_errors as check
from kit.testing.fake.built_ins.field_errors import Problems, forbidden, items, required, wrong


def of_budget_spec(path: str, spec: Json) -> Problems:
    if "minAvailable" in spec and "maxUnavailable" in spec:
        yield wrong(path, spec, "minAvailable and maxUnavailable cannot be both set")
    for name in ("minAvailable", "maxUnavailable"):
        yield from check.count_or_percentage(f"{path}.{name}", spec.get(name))
    yield from check.selector(f"{path}.selector", spec.get("selector"))


def of_autoscaler_spec(path: str, spec: Json) -> Problems:
    if spec["minReplicas"] < 1:
        yield wrong(f"{path}.minReplicas", spec["minReplicas"], "must be greater than or equal to 1")
    if spec["maxReplicas"] < 1:
        yield wrong(f"{path}.maxReplicas", spec["maxReplicas"], "must be greater than 0")
    if spec["maxReplicas"] < spec["minReplicas"]:
        yield wrong(f"{path}.maxReplicas", spec["maxReplicas"], "must be greater than or equal to `minReplicas`")
    yield from check.present(f"{path}.scaleTargetRef", spec["scaleTargetRef"], "kind", "name")
    kinds = {each["type"] for each in spec.get("metrics", ())}
    if spec["minReplicas"] == 0 and not kinds & {"Object", "External"}:
        yield forbidden(
            f"{path}.metrics", "must specify at least one Object or External metric to support scaling to zero replicas"
        )


def of_ingress_spec(path: str, spec: Json) -> Problems:
    if "defaultBackend" in spec:
        yield from _of_backend(f"{path}.defaultBackend", spec["defaultBackend"])
    elif "rules" not in spec:
        yield wrong(path, None, "either `defaultBackend` or `rules` must be specified")
    for outer, rule in items(path, spec, "rules"):
        if not rule.get("host", "*").startswith("*"):
            yield from check.subdomain(f"{outer}.host", rule["host"])
        if "http" in rule:
            yield from check.present(f"{outer}.http", rule["http"], "paths")
        for at, each in items(f"{outer}.http", rule.get("http", {}), "paths"):
            if not each.get("pathType"):
                yield required(f"{at}.pathType", "pathType must be specified")
                continue
            yield from check.one_of(f"{at}.pathType", each["pathType"], "Exact", "ImplementationSpecific", "Prefix")
            url = each.get("path", "")
            if not url.startswith("/") and (url or each["pathType"] != "ImplementationSpecific"):
                yield wrong(f"{at}.path", url, "must be an absolute path")
            yield from _of_backend(f"{at}.backend", each["backend"])


def _of_backend(path: str, backend: Json) -> Problems:
    if not backend:
        yield wrong(path, "", "resource or service backend is required")
    elif service := backend.get("service"):
        port = service["port"]
        if not service["name"]:
            yield required(f"{path}.service.name")
        if len(port) > 1:
            yield wrong(path, "", "cannot set both port name & port number")
        elif not port:
            yield required(path, "port name or number is required")
        else:
            [(name, value)] = port.items()
            yield from check.port(f"{path}.service.port.{name}", value)


def of_network_policy_spec(path: str, spec: Json) -> Problems:
    yield from check.selector(f"{path}.podSelector", spec["podSelector"])
    for at, kind in items(path, spec, "policyTypes"):
        yield from check.one_of(at, kind, "Ingress", "Egress")
    for direction, peers in (("ingress", "from"), ("egress", "to")):
        for outer, rule in items(path, spec, direction):
            for at, port in items(outer, rule, "ports"):
                yield from check.one_of(f"{at}.protocol", port["protocol"], "TCP", "UDP", "SCTP")
                yield from check.port(f"{at}.port", port.get("port"))
            for at, peer in items(outer, rule, peers):
                if not peer:
                    yield required(at, "must specify a peer")
                elif "ipBlock" in peer and len(peer) > 1:
                    yield forbidden(at, "may not specify both ipBlock and another peer")
                for name in ("podSelector", "namespaceSelector"):
                    yield from check.selector(f"{at}.{name}", peer.get(name))
