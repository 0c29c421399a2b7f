"""A Service's address and node ports: how the server allocates them, keeps them on an update, and takes them back.

The server picks at random. The fake derives each from the Service's name, so that runs which create their Services in
different orders end with the same objects. The cluster has IPv4 only.
"""

import ipaddress
import zlib
from collections.abc import Callable, Container, Iterable

from kit.objects import Object
from kit.objects.codec import Json
from kit.testing.fake.built_ins.defaults import is_reachable_from_outside
from kit.testing.fake.built_ins.field_errors import InvalidField, items, wrong
from kit.testing.fake.built_ins.service_rules import needs_health_check, of_cluster_ips
from kit.testing.fake.refusals import RefusedError, invalid, subject_of

_NETWORK = ipaddress.ip_network("10.0.0.0/16")
_NODE_PORTS = range(30000, 32768)
# Like the server, the fake leaves the start of each range to Services that ask for a fixed value.
_DYNAMIC_HOSTS, _DYNAMIC_PORTS = range(257, 65535), _NODE_PORTS[86:]
_WITH_NODE_PORTS = ("NodePort", "LoadBalancer")


def allocated(new: Object, old: Object | None, services: Iterable[Object]) -> Json:
    """The spec of `new` as it is validated. `services` are all the stored ones."""
    spec = dict(new["spec"])
    if "ports" in spec:
        spec["ports"] = [dict(each) for each in spec["ports"]]
    earlier = old["spec"] if old else {}
    if old:
        _keep_allocated(spec, earlier)
    _align_cluster_ips(spec, earlier)
    allocator = Allocator(new, spec, earlier, [each["spec"] for each in services])
    if spec["type"] != "ExternalName":
        allocator.choose_families()
        if old is None or earlier["type"] == "ExternalName":
            allocator.take_address()
    if spec["type"] in _WITH_NODE_PORTS:
        allocator.take_node_ports()
    if old:
        _drop_what_the_type_lacks(spec, earlier)
    if spec["type"] == "ExternalName" and spec.get("internalTrafficPolicy") in ("Cluster", "Local"):
        del spec["internalTrafficPolicy"]
    return spec


def _node_ports(spec: Json) -> set[int]:
    return {each["nodePort"] for each in spec.get("ports", ()) if "nodePort" in each}


def _gets_node_ports(spec: Json) -> bool:
    is_balanced = spec["type"] == "LoadBalancer" and spec["allocateLoadBalancerNodePorts"]
    return bool(is_balanced or spec["type"] == "NodePort")


def _keep_allocated(spec: Json, earlier: Json) -> None:
    if "ExternalName" not in (spec["type"], earlier["type"]):
        for name in ("clusterIP", "clusterIPs"):
            spec.setdefault(name, earlier[name])
    if _gets_node_ports(spec) and _gets_node_ports(earlier):
        asked_for = _node_ports(spec)
        by_name = {each.get("name"): each.get("nodePort") for each in earlier["ports"]}
        for port in spec.get("ports", ()):
            if (number := by_name.get(port.get("name"))) and number not in asked_for:
                port.setdefault("nodePort", number)
    if needs_health_check(spec) and needs_health_check(earlier):
        spec.setdefault("healthCheckNodePort", earlier["healthCheckNodePort"])


def _align_cluster_ips(spec: Json, earlier: Json) -> None:
    """A client may know only `clusterIP`, so `clusterIPs` follows it."""
    if spec.get("clusterIP") == earlier.get("clusterIP"):
        if "clusterIPs" in earlier:
            spec.setdefault("clusterIPs", earlier["clusterIPs"])
    elif spec.get("clusterIPs") == earlier.get("clusterIPs"):
        spec.pop("clusterIPs", None)
        if "clusterIP" in spec:
            spec["clusterIPs"] = [spec["clusterIP"]]


def _drop_what_the_type_lacks(spec: Json, earlier: Json) -> None:
    """After a change of type, the server removes the fields that no longer fit, unless the same write changes them."""

    def drop(fits: Callable[[Json], bool], *names: str) -> None:
        if fits(earlier) and not fits(spec) and all(spec.get(name) == earlier.get(name) for name in names):
            for name in names:
                spec.pop(name, None)

    for names in (("clusterIP", "clusterIPs"), ("ipFamilies",), ("ipFamilyPolicy",)):
        drop(lambda each: each["type"] != "ExternalName", *names)
    for name in ("allocateLoadBalancerNodePorts", "loadBalancerClass"):
        drop(lambda each: each["type"] == "LoadBalancer", name)
    drop(needs_health_check, "healthCheckNodePort")
    drop(is_reachable_from_outside, "externalTrafficPolicy")
    has_lost_ports = earlier["type"] in _WITH_NODE_PORTS and spec["type"] not in _WITH_NODE_PORTS
    if has_lost_ports and _node_ports(spec) <= _node_ports(earlier):
        for port in spec.get("ports", ()):
            port.pop("nodePort", None)


def _free(seed: str, choices: range, taken: Container[int]) -> int:
    start = zlib.crc32(seed.encode())
    for step in range(len(choices)):
        if (choice := choices[(start + step) % len(choices)]) not in taken:
            return choice
    raise RefusedError(500, "InternalError", "failed to allocate: range is full")


class Allocator:
    """Fills in `spec` for one write. `earlier` is the stored spec, and is empty on a create."""

    def __init__(self, service: Object, spec: Json, earlier: Json, stored: list[Json]) -> None:
        self._service = service
        self._spec = spec
        self._earlier = earlier
        self._stored = stored
        self._taken_ports = {each.get("healthCheckNodePort", 0) for each in stored}.union(*map(_node_ports, stored))

    def _refuse(self, *problems: InvalidField) -> None:
        if problems:
            raise invalid(*problems, subject=subject_of(self._service))

    def choose_families(self) -> None:
        spec, earlier = self._spec, self._earlier
        is_manual = spec.get("clusterIP") == "None" and "selector" not in spec
        default = earlier.get("ipFamilyPolicy", "RequireDualStack" if is_manual else "SingleStack")
        policy = spec.setdefault("ipFamilyPolicy", default)
        self._refuse(*of_cluster_ips(spec))
        families = spec.get("ipFamilies", ["IPv4"])
        if policy == "SingleStack" and families == earlier.get("ipFamilies"):
            families = families[:1]
        if policy == "SingleStack" and len(families) > 1:
            rule = "must be 'RequireDualStack' or 'PreferDualStack' when multiple IP families are specified"
            self._refuse(wrong("spec.ipFamilyPolicy", policy, rule))
        if is_manual and policy != "SingleStack":
            families = list(dict.fromkeys([*families, "IPv4", "IPv6"]))
        spec["ipFamilies"] = families
        if is_manual:
            return
        problems = []
        if policy == "RequireDualStack":
            problems.append(
                wrong("spec.ipFamilyPolicy", policy, "this cluster is not configured for dual-stack services")
            )
        others = ((at, each) for at, each in items("spec", spec, "ipFamilies") if each != "IPv4")
        self._refuse(*problems, *(wrong(at, each, "not configured on this cluster") for at, each in others))

    def take_address(self) -> None:
        spec, start = self._spec, int(_NETWORK.network_address)
        addresses = {each["clusterIP"] for each in self._stored if each["type"] != "ExternalName"} - {"None"}
        taken = {int(ipaddress.ip_address(each)) - start for each in addresses} | {1}  # the API server has the first
        if "clusterIP" not in spec:
            spec["clusterIP"] = str(_NETWORK[_free(self._service.key, _DYNAMIC_HOSTS, taken)])
            spec["clusterIPs"] = [spec["clusterIP"]]
        elif spec["clusterIP"] != "None":
            address = ipaddress.ip_address(spec["clusterIP"])
            if address not in _NETWORK:
                problem = "the provided network does not match the current range"
            elif int(address) - start in taken:
                problem = "provided IP is already allocated"
            else:
                return
            self._refuse(wrong("spec.clusterIPs", spec["clusterIPs"], f"failed to allocate IP {address}: {problem}"))

    def take_node_ports(self) -> None:
        spec = self._spec
        ours, seen = _node_ports(self._earlier), set()
        by_port: dict[int, int] = {}  # on a create, entries with the same port share a node port
        for at, port in items("spec", spec, "ports"):
            if "nodePort" not in port and not _gets_node_ports(spec):
                continue
            if self._earlier:
                if port.get("nodePort") not in ours:
                    port["nodePort"] = self._take_port(f"{at}.nodePort", port.get("nodePort"), port["port"])
                    ours.add(port["nodePort"])
                if (port["protocol"], port["nodePort"]) in seen:
                    raise RefusedError(500, "", f"duplicate nodePort: {port['nodePort']}")
                seen.add((port["protocol"], port["nodePort"]))
            elif port["port"] not in by_port:
                asked = (
                    each["nodePort"] for each in spec["ports"] if each["port"] == port["port"] and "nodePort" in each
                )
                port["nodePort"] = by_port[port["port"]] = self._take_port(
                    f"{at}.nodePort", next(asked, None), port["port"]
                )
            elif port.setdefault("nodePort", by_port[port["port"]]) != by_port[port["port"]]:
                self._take_port(f"{at}.nodePort", port["nodePort"], port["port"])
        if needs_health_check(spec) and "healthCheckNodePort" not in self._earlier:
            spec["healthCheckNodePort"] = self._take_port(
                "spec.healthCheckNodePort", spec.get("healthCheckNodePort"), 0
            )

    def _take_port(self, path: str, wanted: int | None, service_port: int) -> int:
        if wanted is None:
            wanted = _free(f"{self._service.key}:{service_port}", _DYNAMIC_PORTS, self._taken_ports)
        elif wanted not in _NODE_PORTS:
            rule = "provided port is not in the valid range. The range of valid ports is 30000-32767"
            self._refuse(wrong(path, wanted, rule))
        elif wanted in self._taken_ports:
            self._refuse(wrong(path, wanted, "provided port is already allocated"))
        self._taken_ports.add(wanted)
        return wanted
