"""The kinds that the fake serves: the built-in ones of its table, and those of its CRDs."""

import functools
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from importlib.resources import files
from typing import Any, cast

from kit.objects import Kind, Scale
from kit.objects.codec import Json, decode, encode
from kit.objects.crd.conversion import Conversion, conversion_of
from kit.objects.crd.structural import ANYTHING, Schema
from kit.operator.admission_function import AdmissionFunction
from kit.testing.fake.refusals import NotModelledError

# What OpenAPI does not tell. The conformance tests hold the common kinds to the real server.
_COUNTS_GENERATIONS = (
    "CronJob CustomResourceDefinition DaemonSet Deployment DeviceClass EndpointSlice FlowSchema Ingress IngressClass "
    "Job MutatingWebhookConfiguration NetworkPolicy Pod PodDisruptionBudget PodTemplate "
    "PriorityLevelConfiguration ReplicaSet ReplicationController ResourceSlice StatefulSet ValidatingAdmissionPolicy "
    "ValidatingAdmissionPolicyBinding ValidatingWebhookConfiguration"
)
_NEEDS_VERSION = (
    "APIService CSIDriver CSINode CSIStorageCapacity CustomResourceDefinition Lease MutatingWebhookConfiguration "
    "PodDisruptionBudget RuntimeClass ValidatingAdmissionPolicy ValidatingAdmissionPolicyBinding "
    "ValidatingWebhookConfiguration VolumeAttachment"
)
_UPDATE_CREATES = (
    "ClusterRole ClusterRoleBinding Endpoints Event Lease LimitRange Role RoleBinding RuntimeClass Service"
)
_SELECTABLE = {
    "Event": "involvedObject.kind involvedObject.namespace involvedObject.name involvedObject.uid reason type "
    "involvedObject.apiVersion involvedObject.resourceVersion involvedObject.fieldPath reportingComponent",
    "events.k8s.io/v1/events": "regarding.kind regarding.namespace regarding.name regarding.uid reason type "
    "regarding.apiVersion regarding.resourceVersion regarding.fieldPath reportingController",
    "Namespace": "status.phase",
    "Pod": "spec.nodeName spec.restartPolicy spec.schedulerName spec.serviceAccountName spec.hostNetwork status.phase "
    "status.podIP status.nominatedNodeName",
    "Secret": "type",
    "Service": "spec.clusterIP spec.type",
}


@dataclass(frozen=True, eq=False)
class Served:
    kind: Kind
    plural: str
    namespaced: bool
    schema: Schema
    subresources: frozenset[str]
    scale: Scale | None
    selectable: frozenset[str]
    custom: bool
    counts_generations: bool
    needs_version: bool  # an update with no resourceVersion is refused
    update_creates: bool
    name_rules: Schema = ANYTHING
    stored_as: "Served | None" = None  # the kind's storage version, if this is another version
    needs_webhook: bool = False  # to convert an object between the CRD's versions
    conversion: Conversion | None = None  # what that webhook does, if the CRD came with its functions
    schemas: Mapping[str, Schema] | None = None  # with a conversion: that of each API version, served or not

    @functools.cached_property
    def place(self) -> str:
        """Where its objects are stored. It outlives a new version of its CRD."""
        return self.stored_as.place if self.stored_as else f"{self.kind.group}/{self.plural}"

    @property
    def has_status(self) -> bool:
        return "status" in self.subresources


class Catalogue:
    def __init__(self) -> None:
        self.custom: dict[tuple[str, str], Served] = {}
        self.admission: list[AdmissionFunction] = []

    def admit_with(self, functions: Iterable[AdmissionFunction]) -> None:
        """A function that is already there, as that of a second replica is, is not added again."""
        self.admission = list(dict.fromkeys([*self.admission, *functions]))

    def include(self, other: "Catalogue") -> None:
        self.custom.update(other.custom)
        self.admit_with(other.admission)

    def install(self, crd: Mapping[str, Any]) -> None:
        versions, spec = _served_by(encode(crd)), crd["spec"]
        if conversion := conversion_of(crd):
            versions = _with_conversion(versions, spec, conversion)
        for key, earlier in list(self.custom.items()):
            if (earlier.kind.group, earlier.plural) == (spec["group"], spec["names"]["plural"]):
                del self.custom[key]
        for served in versions:
            self.custom[served.kind.api_version, served.plural] = served

    def find(self, api_version: str, plural: str) -> Served | None:
        return self.custom.get((api_version, plural)) or _built_in(f"{api_version}/{plural}")

    def is_namespaced(self, api_version: str, kind: str) -> bool | None:
        """`None` for a kind that discovery does not list."""
        return next((each["namespaced"] for each in self.resources(api_version) if each["kind"] == kind), None)

    def groups(self) -> list[Json]:
        """As `/apis` lists them."""
        built_in = (key.rpartition("/")[0] for key in _table()["resources"])
        versions: dict[str, list[Json]] = {}
        for version in dict.fromkeys([*built_in, *(version for version, _ in self.custom)]):
            group, _, name = version.rpartition("/")
            versions.setdefault(group, []).append({"groupVersion": version, "version": name})
        ranked = {group: sorted(listed, key=_rank) for group, listed in versions.items() if group}
        return [{"name": group, "versions": each, "preferredVersion": each[0]} for group, each in ranked.items()]

    def resources(self, api_version: str) -> list[Json]:
        """As discovery lists them. That includes built-in kinds that are not modelled, so that using one says so."""
        found = list(_built_in_resources(api_version))
        for (version, plural), each in self.custom.items():
            if version == api_version:
                found += _entries(plural, each.kind.name, each.namespaced, sorted(each.subresources))
        return found


def _rank(listed: Json) -> tuple[int, int, int, str]:
    """Stable versions come first, then beta and alpha ones, each with the newest first. Other names come last."""
    if found := re.fullmatch(r"v(\d+)(?:(beta|alpha)(\d+))?", listed["version"]):
        return (None, "beta", "alpha").index(found[2]), -int(found[1]), -int(found[3] or 0), ""
    return 3, 0, 0, listed["version"]


def _entries(plural: str, kind: str, namespaced: bool, subresources: list[str]) -> list[Json]:
    names = [plural, *(f"{plural}/{each}" for each in subresources)]
    return [{"name": name, "kind": kind, "namespaced": namespaced} for name in names]


@functools.cache
def _table() -> Json:
    table: Json = decode((files(__package__) / "built_in.json").read_bytes())
    return table


@functools.lru_cache(256)
def _built_in_resources(api_version: str) -> tuple[Json, ...]:
    found = []
    for key, each in _table()["resources"].items():
        version, _, plural = key.rpartition("/")
        if version == api_version:
            found += _entries(plural, each["kind"], each["namespaced"], each["subresources"])
    return tuple(found)


def _shaped(shape: str | Json) -> Schema:
    if isinstance(shape, str):
        return _named(shape)
    return Schema({**_named(shape["like"]).source, **shape} if "like" in shape else shape, _shaped)


@functools.cache
def _named(name: str) -> Schema:
    if name == "any":
        return ANYTHING
    shape = _table()["types"].get(name, {"type": name})
    return _shaped(shape if isinstance(shape, str) else shape | {"title": name})


@functools.cache
def _built_in(key: str) -> Served | None:
    entry = _table()["resources"].get(key)
    if entry is None:
        return None
    api_version, _, plural = key.rpartition("/")
    name = entry["kind"]
    if "schema" not in entry:
        raise NotModelledError(f"the fake cluster does not serve {plural}; use a ControlPlane")
    return Served(
        Kind(api_version, name),
        plural,
        entry["namespaced"],
        _named(entry["schema"]),
        frozenset(entry["subresources"]),
        Scale(".spec.replicas", ".status.replicas", ".spec.selector") if "scale" in entry["subresources"] else None,
        frozenset((_SELECTABLE.get(key) or _SELECTABLE.get(name, "")).split()),
        custom=False,
        counts_generations=name in _COUNTS_GENERATIONS.split(),
        needs_version=name in _NEEDS_VERSION.split(),
        update_creates=name in _UPDATE_CREATES.split(),
        stored_as=_built_in("v1/events") if key == "events.k8s.io/v1/events" else None,
    )


@functools.cache
def namespace_kind() -> Served:
    return built_in_kind("v1/namespaces")


def built_in_kind(key: str) -> Served:
    """`key` is an API version and a plural, such as `apps/v1/deployments`."""
    return cast(Served, _built_in(key))


def metadata_schema() -> Schema:
    return _named("meta.v1.ObjectMeta")


@functools.lru_cache(256)
def _served_by(encoded_crd: bytes) -> tuple[Served, ...]:
    crd = decode(encoded_crd)
    try:
        spec = crd["spec"]
        served = [version for version in spec["versions"] if version["served"]]
        # A CRD with one version need not say that it is the storage version.
        marked = [version for version in spec["versions"] if version.get("storage")] or served
        if len(marked) != 1:
            name = crd["metadata"]["name"]
            raise ValueError(f"the CustomResourceDefinition {name} must have exactly one version with storage: true")
        stored = _custom(spec, marked[0])
        return tuple(stored if each is marked[0] else replace(_custom(spec, each), stored_as=stored) for each in served)
    except KeyError as missing:
        raise ValueError(
            f"the CustomResourceDefinition {crd.get('metadata', {}).get('name')} has no {missing}"
        ) from None


def _with_conversion(versions: tuple[Served, ...], spec: Json, conversion: Conversion) -> tuple[Served, ...]:
    schemas = {it.kind.api_version: it.schema for it in (_custom(spec, each) for each in spec["versions"])}
    plain = versions[0].stored_as or versions[0]
    stored = replace(plain, conversion=conversion, schemas=schemas)
    return tuple(
        stored if each is plain else replace(each, conversion=conversion, schemas=schemas, stored_as=stored)
        for each in versions
    )


def _custom(spec: Json, version: Json) -> Served:
    schema = Schema(version["schema"]["openAPIV3Schema"])
    name_rules = schema.fields.get("metadata", ANYTHING).fields.get("name", ANYTHING)
    schema.fields |= {"apiVersion": _named("string"), "kind": _named("string"), "metadata": metadata_schema()}
    subresources = version.get("subresources") or {}
    paths = subresources.get("scale")
    return Served(
        Kind(f"{spec['group']}/{version['name']}", spec["names"]["kind"]),
        spec["names"]["plural"],
        spec["scope"] == "Namespaced",
        schema,
        frozenset(subresources),
        paths and Scale(paths["specReplicasPath"], paths["statusReplicasPath"], paths.get("labelSelectorPath")),
        frozenset(each["jsonPath"].lstrip(".") for each in version.get("selectableFields") or ()),
        custom=True,
        counts_generations=True,
        needs_version=True,
        update_creates=False,
        name_rules=name_rules,
        needs_webhook=(spec.get("conversion") or {}).get("strategy") == "Webhook",
    )
