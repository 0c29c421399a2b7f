"""What the server refuses in a Service, once its addresses and ports have been allocated."""

import ipaddress

from kit.objects import Object
from kit.objects.codec import Json
from kit.testing.fake.built_ins import field_errors as check
from kit.testing.fake.built_ins.defaults import is_reachable_from_outside
from kit.testing.fake.built_ins.field_errors import Problems, forbidden, items, required, wrong


def needs_health_check(spec: Json) -> bool:
    return spec["type"] == "LoadBalancer" and spec.get("externalTrafficPolicy") == "Local"


def of_service_spec(path: str, spec: Json) -> Problems:
    kind, is_headless = spec["type"], spec.get("clusterIPs") == ["None"]
    yield from check.one_of(f"{path}.type", kind, "ClusterIP", "ExternalName", "LoadBalancer", "NodePort")
    if "ports" not in spec and not is_headless and kind != "ExternalName":
        yield required(f"{path}.ports")
    if is_headless and kind in ("LoadBalancer", "NodePort"):
        yield wrong(f"{path}.clusterIPs[0]", "None", f"may not be set to 'None' for {kind} services")
    if kind == "ExternalName":
        name = spec.get("externalName", "").removesuffix(".")
        yield from check.subdomain(f"{path}.externalName", name) if name else [required(f"{path}.externalName")]
    yield from _of_ports(path, spec)
    yield from check.labels(f"{path}.selector", spec.get("selector"))
    yield from check.one_of(f"{path}.sessionAffinity", spec["sessionAffinity"], "ClientIP", "None")
    for at, address in items(path, spec, "externalIPs"):
        yield from _of_address(at, address)
    yield from _of_traffic(path, spec)


def of_service(new: Object, _old: Object | None) -> Problems:
    """This also refuses a spec that has not changed, since the server may have added `clusterIPs` after validation."""
    if new["spec"]["type"] == "ExternalName":
        for name in filter(new["spec"].__contains__, ("clusterIPs", "ipFamilies", "ipFamilyPolicy")):
            yield forbidden(f"spec.{name}", "may not be set for ExternalName services")


def _of_ports(path: str, spec: Json) -> Problems:
    names, numbers, node_ports = set(), set(), set()
    for at, port in items(path, spec, "ports"):
        if "name" in port:
            yield from check.dns_label(f"{at}.name", port["name"])
            if port["name"] in names:
                yield check.duplicate(f"{at}.name", port["name"])
            names.add(port["name"])
        elif len(spec["ports"]) > 1:
            yield required(f"{at}.name")
        yield from check.port(f"{at}.port", port["port"])
        yield from check.port(f"{at}.targetPort", port["targetPort"])
        yield from check.protocol(at, port)
        if (port["protocol"], port["port"]) in numbers:
            yield check.duplicate(at, {name: port[name] for name in ("protocol", "port")})
        numbers.add((port["protocol"], port["port"]))
        if "nodePort" in port:
            if spec["type"] == "ClusterIP":
                yield forbidden(f"{at}.nodePort", "may not be used when `type` is 'ClusterIP'")
            if (port["protocol"], port["nodePort"]) in node_ports:
                yield check.duplicate(f"{at}.nodePort", port["nodePort"])
            node_ports.add((port["protocol"], port["nodePort"]))


def _of_traffic(path: str, spec: Json) -> Problems:
    if spec["type"] != "LoadBalancer":
        for name in filter(spec.__contains__, ("allocateLoadBalancerNodePorts", "loadBalancerClass")):
            yield forbidden(f"{path}.{name}", "may only be used when `type` is 'LoadBalancer'")
        if "loadBalancerSourceRanges" in spec:
            yield forbidden(f"{path}.LoadBalancerSourceRanges", "may only be used when `type` is 'LoadBalancer'")
    at, policy = f"{path}.externalTrafficPolicy", spec.get("externalTrafficPolicy")
    if is_reachable_from_outside(spec):
        yield from check.one_of(at, policy, "Cluster", "Local")
    elif policy:
        yield wrong(at, policy, "may only be set for externally-accessible services")
    if "healthCheckNodePort" in spec and not needs_health_check(spec):
        rule = "may only be set when `type` is 'LoadBalancer' and `externalTrafficPolicy` is 'Local'"
        yield wrong(f"{path}.healthCheckNodePort", spec["healthCheckNodePort"], rule)
    yield from check.one_of(f"{path}.internalTrafficPolicy", spec.get("internalTrafficPolicy"), "Cluster", "Local")


def _of_address(path: str, address: str) -> Problems:
    try:
        ipaddress.ip_address(address)
    except ValueError:
        yield wrong(path, address, "must be a valid IP address")


def of_cluster_ips(spec: Json) -> Problems:
    """The server checks these before it allocates anything."""
    addresses = spec.get("clusterIPs", [])
    if "clusterIP" in spec and addresses[:1] != [spec["clusterIP"]]:
        yield wrong("spec.clusterIPs", addresses, "first value must match `clusterIP`")
    elif "clusterIP" not in spec and addresses:
        yield wrong("spec.clusterIPs", addresses, "must be empty when `clusterIP` is not specified")
    for at, family in items("spec", spec, "ipFamilies"):
        yield from check.one_of(at, family, "IPv4", "IPv6")
    policies = ("PreferDualStack", "RequireDualStack", "SingleStack")
    yield from check.one_of("spec.ipFamilyPolicy", spec.get("ipFamilyPolicy"), *policies)
    for at, address in items("spec", spec, "clusterIPs") if addresses != ["None"] else ():
        yield from _of_address(at, address)
    if spec.get("ipFamilies", [])[:1] == ["IPv6"] and "." in spec.get("clusterIP", ""):
        yield wrong("spec.clusterIPs[0]", spec["clusterIP"], "expected an IPv6 value as indicated by `ipFamilies[0]`")


def of_service_update(new: Object, old: Object) -> Problems:
    spec, earlier = new["spec"], old["spec"]
    if "ExternalName" not in (spec["type"], earlier["type"]) and spec["clusterIPs"][0] != earlier["clusterIPs"][0]:
        yield wrong("spec.clusterIPs[0]", spec["clusterIPs"], "may not change once set")
    if spec["type"] == earlier["type"] == "LoadBalancer" and spec.get("loadBalancerClass") != earlier.get(
        "loadBalancerClass"
    ):
        yield wrong("spec.loadBalancerClass", spec.get("loadBalancerClass"), "may not change once set")
    is_checked = needs_health_check(spec) and needs_health_check(earlier)
    if is_checked and spec["healthCheckNodePort"] != earlier["healthCheckNodePort"]:
        yield forbidden("spec.healthCheckNodePort", "field is immutable")
