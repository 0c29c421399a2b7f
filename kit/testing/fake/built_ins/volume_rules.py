"""What the server refuses in volumes, their mounts, and claims."""

from collections.abc import Collection
from fractions import Fraction

from kit.objects import Object
from kit.objects.codec import Json
from kit.objects.quantities import amount_of
from kit.testing.fake.built_ins import field_errors as check
from kit.testing.fake.built_ins.field_errors import InvalidField, Problems, forbidden, items, required, wrong

# The common sources, in the order in which the server looks at them, each with the fields that it needs.
_SOURCES = {
    "emptyDir": (),
    "hostPath": ("path",),
    "secret": ("secretName",),
    "nfs": ("server", "path"),
    "persistentVolumeClaim": ("claimName",),
    "downwardAPI": (),
    "configMap": ("name",),
    "projected": (),
    "csi": ("driver",),
    "ephemeral": ("volumeClaimTemplate",),
}
_ACCESS_MODES = ("ReadOnlyMany", "ReadWriteMany", "ReadWriteOnce", "ReadWriteOncePod")


def of_volumes(path: str, pod_spec: Json) -> tuple[list[InvalidField], set[str]]:
    """The problems, and the names of the volumes that have none. Only those can be mounted."""
    problems: list[InvalidField] = []
    names: set[str] = set()
    for at, volume in items(path, pod_spec, "volumes"):
        found = [*_of_source(at, volume), *check.present(at, volume, "name")]
        found += check.dns_label(f"{at}.name", volume["name"] or None)
        if volume["name"] in names:
            found.append(check.duplicate(f"{at}.name", volume["name"]))
        if not found:
            names.add(volume["name"])
        problems += found
    return problems, names


def _of_source(path: str, volume: Json) -> Problems:
    kinds = [name for name in _SOURCES if name in volume] + sorted(volume.keys() - _SOURCES.keys() - {"name"})
    yield from check.only_one(path, volume, kinds, "volume")
    at, source = f"{path}.{kinds[0]}", volume[kinds[0]]
    yield from check.present(at, source, *_SOURCES.get(kinds[0], ()))
    if not 0 <= source.get("defaultMode", 0) <= 0o777:
        yield wrong(
            f"{at}.defaultMode", source["defaultMode"], "must be a number between 0 and 0777 (octal), both inclusive"
        )
    if kinds[0] in ("secret", "configMap"):
        for inner, item in items(at, source, "items"):
            yield from check.present(inner, item, "key", "path")
            yield from _of_relative_path(f"{inner}.path", item["path"])
    if "volumeClaimTemplate" in source:
        yield from of_claim_spec(f"{at}.volumeClaimTemplate.spec", source["volumeClaimTemplate"]["spec"])


def _of_relative_path(path: str, value: str) -> Problems:
    if value.startswith("/"):
        yield wrong(path, value, "must be a relative path")
    if ".." in value.split("/"):
        yield wrong(path, value, "must not contain '..'")


def of_mounts(path: str, container: Json, volumes: Collection[str]) -> Problems:
    taken = set()
    for at, mount in items(path, container, "volumeMounts"):
        yield from check.present(at, mount, "name", "mountPath")
        if mount["name"] not in volumes:
            yield f"{at}.name", f'Not found: "{mount["name"]}"'
        if mount["mountPath"] in taken:
            yield wrong(f"{at}.mountPath", mount["mountPath"], "must be unique")
        taken.add(mount["mountPath"])
        yield from _of_relative_path(f"{path}.volumeMounts.subPath", mount.get("subPath", ""))


def of_claim_spec(path: str, spec: Json) -> Problems:
    modes = spec.get("accessModes", ())
    if not modes:
        yield required(f"{path}.accessModes", "at least 1 access mode is required")
    for mode in modes:
        yield from check.one_of(f"{path}.accessModes", mode, *_ACCESS_MODES)
    if "ReadWriteOncePod" in modes and set(modes) & set(_ACCESS_MODES[:3]):
        yield forbidden(f"{path}.accessModes", "may not use ReadWriteOncePod with other access modes")
    yield from check.selector(f"{path}.selector", spec.get("selector"))
    size = spec["resources"].get("requests", {}).get("storage")
    if size is None:
        yield required(f"{path}.resources[storage]")
    elif amount_of(size) <= 0:
        yield wrong(f"{path}.resources[storage]", size, "must be greater than zero")
    yield from check.subdomain(f"{path}.storageClassName", spec.get("storageClassName") or None)
    yield from check.one_of(f"{path}.volumeMode", spec["volumeMode"], "Block", "Filesystem")


def requested_size(claim: Object) -> Fraction:
    return amount_of(claim["spec"]["resources"].get("requests", {}).get("storage", "0"))


def of_claim_update(new: Object, old: Object) -> Problems:
    size, earlier = requested_size(new), requested_size(old)
    is_bound = old["status"]["phase"] == "Bound"
    free = [name for name in ("volumeName", "storageClassName") if name not in old["spec"]]
    free += ["volumeAttributesClassName"] if is_bound else []

    def frozen(claim: Object) -> Json:
        resources = claim["spec"]["resources"]
        requests = resources["requests"] | {"storage": None} if "requests" in resources else None
        return {**claim["spec"], **dict.fromkeys(free), "resources": resources | {"requests": requests}}

    if frozen(new) != frozen(old) or (size != earlier and not is_bound):
        rule = (
            "spec is immutable after creation except resources.requests and volumeAttributesClassName for bound claims"
        )
        yield forbidden("spec", rule)
    if size < earlier and size <= amount_of(old["status"].get("capacity", {}).get("storage", "0")):
        yield forbidden("spec.resources.requests.storage", "field can not be less than status.capacity")
    yield from check.unchanged("", new["spec"], old["spec"], "volumeMode")
