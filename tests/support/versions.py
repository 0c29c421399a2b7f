"""Kinds with two versions. In a Site, v1 has `host` and `legacy`, and v2 has `hosts` and `tls` instead.

A Disk has defaults for all fields of v2, so that a lost spec would still look valid.
"""

from typing import Any

from msgspec import Struct

from kit import CustomResource, Kind, Object
from kit.objects import Scale
from kit.objects.crd.conversion import conversion_of
from kit.operator import Version


class PortV1(Struct):
    name: str
    port: int


class SiteSpecV1(Struct, rename="camel"):
    host: str
    size: int = 1
    legacy: str | None = None
    ports: list[PortV1] | None = None


class SiteStatusV1(Struct):
    address: str | None = None


class Tls(Struct, rename="camel"):
    secret_name: str
    strict: bool | None = None


class PortV2(Struct):
    name: str
    port: int
    protocol: str | None = None


class SiteSpec(Struct, rename="camel"):
    hosts: list[str]
    replicas: int = 1
    tls: Tls | None = None
    ports: list[PortV2] | None = None


class SiteStatus(Struct):
    url: str | None = None
    visits: int | None = None


def to_v2(spec: SiteSpecV1) -> SiteSpec:
    if spec.host == "broken":
        raise ValueError("that host has no place in v2")
    ports = None if spec.ports is None else [PortV2(each.name, each.port) for each in spec.ports]
    return SiteSpec(hosts=[spec.host] if spec.host else [], replicas=spec.size, ports=ports)


def to_v1(spec: SiteSpec) -> SiteSpecV1:
    ports = None if spec.ports is None else [PortV1(each.name, each.port) for each in spec.ports]
    return SiteSpecV1(host=spec.hosts[0] if spec.hosts else "", size=spec.replicas, ports=ports)


def status_to_v2(status: SiteStatusV1) -> SiteStatus:
    if status.address == "broken":
        raise ValueError("that address has no place in v2")
    return SiteStatus(url=status.address)


def site(group: str = "versions.example.com", *, storage_version: str | None = None, **options: Any) -> CustomResource:
    old = Version(
        "v1",
        spec=SiteSpecV1,
        to_hub=to_v2,
        from_hub=to_v1,
        status=SiteStatusV1,
        status_to_hub=status_to_v2,
        status_from_hub=lambda status: SiteStatusV1(address=status.url),
        **options,
    )
    return CustomResource(
        f"{group}/v2", "Site", spec=SiteSpec, status=SiteStatus, versions=[old], storage_version=storage_version
    )


class DiskSpecV1(Struct):
    size: str = "1"
    image: str | None = None
    replicas: int = 1


class DiskSpec(Struct):
    size: int = 1
    image: str | None = None
    replicas: int = 1
    tier: str | None = None


def disk_to_v2(old: DiskSpecV1) -> DiskSpec:
    return DiskSpec(int(old.size), old.image, old.replicas)


def disk(group: str = "disks.example.com", *, to_hub: Any = disk_to_v2, **options: Any) -> CustomResource:
    def from_hub(new: DiskSpec) -> DiskSpecV1:
        return DiskSpecV1(str(new.size), new.image, new.replicas)

    options |= {"scale": Scale(".spec.replicas", ".status.visits"), "status": SiteStatus}
    old = Version("v1", spec=DiskSpecV1, to_hub=to_hub, from_hub=from_hub)
    return CustomResource(f"{group}/v2", "Disk", spec=DiskSpec, versions=[old], **options)


def converted(kind: CustomResource, obj: Object, version: str) -> Object:
    return conversion_of(kind.crd).convert(obj, f"{kind.group}/{version}")


def in_v1(kind: Kind) -> Kind:
    return Kind(f"{kind.group}/v1", kind.name)
