"""Finds the changes to a CRD that would break its stored objects or its clients."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from kit.objects.codec import Json
from kit.objects.crd.conversion import WEBHOOK_PORT
from kit.objects.crd.definition import schema_of_version, stored_version
from kit.objects.crd.narrowing import narrowings
from kit.objects.crd.structural import Schema
from kit.objects.object import Object
from kit.objects.paths import FieldPath

_SERVICE = ("spec", "conversion", "webhook", "clientConfig", "service")


class CrdChange(NamedTuple):
    """`subject` is what has changed, such as `v1`, `v1:spec.size` or `scope`. `path` is its place in the old CRD.

    A change that is not `breaking` is safe only if something else has been done first.
    """

    subject: str
    path: FieldPath
    problem: str
    breaking: bool = True


def risky_changes(old: Object, new: Object) -> Iterator[CrdChange]:
    yield from _of_names(old["spec"], new["spec"])
    versions = {each["name"]: each for each in new["spec"]["versions"]}
    stored = {stored_version(old)["name"], *((old.get("status") or {}).get("storedVersions") or ())}
    for index, before in enumerate(old["spec"]["versions"]):
        name, path = before["name"], ("spec", "versions", index)
        if after := versions.get(name):
            yield from _of_version(before, after, path)
        elif name in stored:
            problem = "the version is removed, but objects may be stored in it; store another, and run `migrate`"
            yield CrdChange(name, path, problem)
        elif before["served"]:
            yield CrdChange(name, path, "the version is removed, but clients may use it; first set served=False")
        else:
            problem = "the version is removed; first run `migrate`, which takes it out of each object's managedFields"
            yield CrdChange(name, path, problem, breaking=False)
    yield from _of_conversion(old, new)
    yield from _of_service(conversion_service(old), conversion_service(new))


def conversion_service(crd: Mapping[str, Any]) -> Json:
    """The Service that the CRD's conversion calls. It is empty if there is none."""
    found: Json = dict(crd)
    for key in _SERVICE:
        found = found.get(key) or {}
    return found


def _of_service(old: Json, new: Json) -> Iterator[CrdChange]:
    """An empty namespace in `new` means that the namespace was not given."""
    if not (old and new):
        return
    before, after = ({"path": "/", "port": WEBHOOK_PORT} | each for each in (old, new))
    for key in ("namespace", "name", "port", "path"):
        if key == "namespace" and not after.get(key):
            problem = f"the namespace {before.get(key)} is not compared, because --namespace is not given"
            yield CrdChange("service", (*_SERVICE, key), problem, breaking=False)
        elif before.get(key) != after.get(key):
            problem = (
                f"the {key} changes from {before.get(key)} to {after.get(key)}, "
                "so every conversion fails until a Pod answers there"
            )
            yield CrdChange("service", (*_SERVICE, key), problem)


def _of_names(old: Json, new: Json) -> Iterator[CrdChange]:
    if old["scope"] != new["scope"]:
        problem = f"it changes from {old['scope']} to {new['scope']}, which the API server refuses"
        yield CrdChange("scope", ("spec", "scope"), problem)
    before, after = (
        {"singular": names["kind"].lower(), "listKind": f"{names['kind']}List"} | names
        for names in (old["names"], new["names"])
    )
    for name in ("kind", "plural", "singular", "listKind"):
        if before[name] != after[name]:
            yield CrdChange(name, ("spec", "names", name), f"it changes from {before[name]} to {after[name]}")
    for name in ("shortNames", "categories"):
        if gone := [each for each in before.get(name) or () if each not in (after.get(name) or ())]:
            yield CrdChange(name, ("spec", "names", name), f"kubectl would no longer know {', '.join(gone)}")


def _of_version(old: Json, new: Json, path: FieldPath) -> Iterator[CrdChange]:
    name = old["name"]
    if old["served"] and not new["served"]:
        yield CrdChange(name, (*path, "served"), "the version is no longer served, so its clients get a 404")
    before, after = (each.get("subresources") or {} for each in (old, new))
    schemas = [Schema(schema_of_version(each)) for each in (old, new)]
    for subresource in before:
        if subresource not in after:
            yield CrdChange(f"{name}:/{subresource}", (*path, "subresources"), "the subresource is removed")
        elif any(after[subresource].get(key) != value for key, value in (before[subresource] or {}).items()):
            yield CrdChange(f"{name}:/{subresource}", (*path, "subresources"), "the subresource has other paths")
    if "status" in after and "status" not in before and schemas[0].field("status"):
        problem = "the subresource is new, so a status that is written with the rest of the object is now ignored"
        yield CrdChange(f"{name}:/status", path, problem)
    for each in old.get("selectableFields") or ():
        if each not in (new.get("selectableFields") or ()):
            subject = f"{name}:{each['jsonPath'].lstrip('.')}"
            yield CrdChange(subject, (*path, "selectableFields"), "the field can no longer be in a field selector")
    for field, keys, problem in narrowings(schemas[0], schemas[1]):
        yield CrdChange(f"{name}:{field}" if field else name, (*path, "schema", "openAPIV3Schema", *keys), problem)


def _of_conversion(old: Object, new: Object) -> Iterator[CrdChange]:
    had_webhook, has_webhook = ((it["spec"].get("conversion") or {}).get("strategy") == "Webhook" for it in (old, new))
    before, after, path = stored_version(old), stored_version(new), ("spec", "conversion")
    if has_webhook and not had_webhook and before["name"] != after["name"]:
        problem = (
            f"{after['name']} is stored in the release that adds the conversion, so writes in {before['name']} fail "
            f"until a new Pod is ready; to avoid that, first make a release with storage_version={before['name']!r}"
        )
        yield CrdChange("conversion", path, problem, breaking=False)
    if has_webhook or (before["name"] == after["name"] and not had_webhook):
        return
    # Without a webhook, the API server changes only the apiVersion, and drops the fields that the schema lacks.
    kept = {each["name"] for each in new["spec"]["versions"] if each["served"]} | {before["name"]}
    for version in (each for each in old["spec"]["versions"] if each["name"] in kept - {after["name"]}):
        for field, _, problem in narrowings(Schema(schema_of_version(version)), Schema(schema_of_version(after))):
            problem = f"{version['name']} would be stored as {after['name']} without a conversion, and {problem}"
            yield CrdChange(f"{version['name']}:{field}", path, problem)
