"""What the fake does with a create, an update, a patch, an apply and a delete."""

from collections import OrderedDict
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import Any, NamedTuple

from kit.client.caches import is_gone
from kit.objects import Object, timestamp
from kit.objects.codec import Json, encode, same
from kit.objects.object import join_key
from kit.runtime import Clock
from kit.runtime.api_errors import UNCONVERTIBLE
from kit.testing.fake import ownership
from kit.testing.fake.built_ins.admission import admitted, after_validation, has_admission_steps
from kit.testing.fake.conversions import version_views
from kit.testing.fake.decoding import UnreadableError, check_applicable, decoded, zero_of
from kit.testing.fake.grace_periods import grace_period, shortened
from kit.testing.fake.kinds import Served, namespace_kind
from kit.testing.fake.ownership import FieldManager, Owners, Paths
from kit.testing.fake.patching import patched
from kit.testing.fake.refusals import NotModelledError, RefusedError, bad_request, conflict, invalid
from kit.testing.fake.storage import DryRunStorage, Storage, Stored
from kit.testing.fake.validation import validate
from kit.testing.fake.webhooks import RequestAdmission

REMEMBERED = 2048
GC_FINALIZERS = {"Orphan": "orphan", "Foreground": "foregroundDeletion"}
_SET_BY_SERVER = {
    "uid",
    "resourceVersion",
    "generation",
    "creationTimestamp",
    "deletionTimestamp",
    "deletionGracePeriodSeconds",
    "managedFields",
}


class RequestTarget(NamedTuple):
    """What a request's path names."""

    served: Served
    namespace: str
    name: str
    subresource: str = ""
    admission: RequestAdmission | None = None  # if webhooks are to be asked


class Tracking(NamedTuple):
    """For a write whose ownership is settled on another `result` than the one that is stored."""

    result: Json
    claimed: Paths | None = None  # by an apply


def target_of(stored: Stored) -> RequestTarget:
    return RequestTarget(stored.served, stored.obj.namespace, stored.obj.name)


# From a write and all that its result depends on, to the object to store and the number of serials that it took.
# The write that was used longest ago comes first.
KnownWrites = OrderedDict[Hashable, tuple[Stored, int]]


@dataclass
class _Serials:
    """Numbers the names and UIDs that the server makes up."""

    last: int = 0

    def take(self) -> int:
        self.last += 1
        return self.last


class Writes:
    def __init__(self, storage: Storage, clock: Clock) -> None:
        self.known: KnownWrites | None = None  # the runs of one simulation share this, since they repeat most writes
        self._storage = storage
        self._clock = clock
        self._serials = _Serials()

    def dry_run(self) -> "Writes":
        """The same writes, which store nothing. The names and UIDs that they make up are not used again."""
        writes = Writes(DryRunStorage(self._storage), self._clock)
        writes._serials = self._serials
        return writes

    def find(self, target: RequestTarget) -> Stored | None:
        return self._storage.get(target.served, join_key(target.namespace, target.name))

    def require(self, target: RequestTarget) -> Stored:
        if found := self.find(target):
            return found
        raise _not_found(target)

    def create(self, target: RequestTarget, body: Json, manager: str) -> Stored:
        stored = self._result_of(self._created, target, None, body, manager)
        if self._storage.get(target.served, join_key(target.namespace, stored.obj.name)):
            raise RefusedError(409, "AlreadyExists", f'{target.served.plural} "{stored.obj.name}" already exists')
        return self._storage.put(stored)

    def update(self, target: RequestTarget, body: Json, manager: str) -> Stored:
        return self._commit(target, self._result_of(self._updated, target, self.find(target), body, manager))

    def patch(self, target: RequestTarget, patch: Any, content_type: str, manager: str) -> Stored:
        old = self.require(target)
        return self._commit(target, self._result_of(self._patched, target, old, patch, content_type, manager))

    def apply(self, target: RequestTarget, body: Json, manager: str) -> Stored:
        old = self.require(target) if target.subresource else self.find(target)
        return self._commit(target, self._result_of(self._applied, target, old, body, manager))

    def delete(self, target: RequestTarget, options: Json) -> Stored | None:
        """The object, if finalizers or a grace period keep it."""
        if unknown := options.keys() - {"preconditions", "propagationPolicy", "gracePeriodSeconds", "dryRun"}:
            raise NotModelledError(f"the fake cluster does not know {min(unknown)} on a delete")
        if options.get("propagationPolicy") not in (None, "Background", *GC_FINALIZERS):
            raise invalid(("propagationPolicy", "Unsupported value: it is Foreground, Background or Orphan"))
        old = self.require(target)
        for name, wanted in (options.get("preconditions") or {}).items():
            if wanted not in (None, old.obj.metadata[name]):
                raise conflict(f"the {name} in the precondition ({wanted}) does not match ({old.obj.metadata[name]})")
        finalizers = earlier = old.obj.metadata.get("finalizers", [])
        if policy := options.get("propagationPolicy"):
            finalizers = [each for each in finalizers if each not in GC_FINALIZERS.values()]
            finalizers += [GC_FINALIZERS[policy]] if policy in GC_FINALIZERS else []
        grace = grace_period(old.obj, options.get("gracePeriodSeconds")) if target.served.place == "/pods" else 0
        if not finalizers and not grace and target.served is not namespace_kind():
            self._storage.remove(old)
            return None
        marks: Json = {} if set(finalizers) == set(earlier) else {"finalizers": finalizers}
        if old.obj.deleting:
            marks |= shortened(old.obj, grace)
        else:
            marks["deletionTimestamp"] = timestamp(self._clock.time() + grace)
            if target.served is namespace_kind():
                # The collector removes the finalizer in its spec once the namespace is empty.
                old = Stored(old.served, Object(old.obj, status={"phase": "Terminating"}), old.owners)
            else:
                marks["deletionGracePeriodSeconds"] = grace
            marks |= {"generation": old.obj.generation + 1} if old.obj.generation else {}
        return self._storage.put(old.with_metadata(**marks)) if marks else old

    def store(
        self,
        target: RequestTarget,
        old: Stored | None,
        new: Object,
        writer: FieldManager,
        tracking: Tracking | None = None,
    ) -> Stored:
        """`new` has been decoded."""
        return self._commit(target, self._prepared(target, old, new, writer, tracking))

    def _commit(self, target: RequestTarget, stored: Stored) -> Stored:
        current = self.find(target)
        if current and stored.owners == current.owners and same(stored.obj, current.obj):
            return current
        if is_gone(stored.obj):
            self._storage.remove(stored)
            return stored
        return self._storage.put(stored)

    def _result_of(
        self, prepare: Callable[..., Stored], target: RequestTarget, old: Stored | None, *request: Any
    ) -> Stored:
        """Call `prepare`, unless the result of the same write to the very same stored object is known."""
        known, served, serial = self.known, target.served, self._serials.last
        # Users' functions are always called, and the admission of some built-in kinds reads other objects.
        if known is None or target.admission or served.conversion or has_admission_steps(served):
            return prepare(target, old, *request)
        key = prepare.__name__, target, old or (serial, self._clock.time()), encode(request)
        if found := known.get(key):
            if old is None:
                self._require_open_namespace(target)
            known.move_to_end(key)
            self._serials.last += found[1]
            return found[0]
        stored = prepare(target, old, *request)
        known[key] = stored, self._serials.last - serial
        if len(known) > REMEMBERED:
            known.popitem(last=False)
        return stored

    def _created(self, target: RequestTarget, old: None, body: Json, manager: str) -> Stored:
        new = _read(body, target)
        prefix = new.metadata.get("generateName")
        target = target._replace(name=new.name or (f"{prefix[:58]}{self._serials.take():05x}" if prefix else ""))
        stored = self._prepared(target, old, new, FieldManager(manager, "Update"))
        if new.resource_version:
            raise RefusedError(500, "", "resourceVersion should not be set on objects to be created")
        return stored

    def _updated(self, target: RequestTarget, old: Stored | None, body: Json, manager: str) -> Stored:
        new, served = _read(body, target), target.served
        if old is None and (target.subresource or not served.update_creates):
            raise _not_found(target)
        if new.uid not in ("", old and old.obj.uid):
            raise conflict(f"Precondition failed: the UID is not {new.uid}")
        if old and served.needs_version and not new.resource_version:
            raise invalid(("metadata.resourceVersion", "must be specified for an update"))
        return self._prepared(target, old, new, FieldManager(manager, "Update", target.subresource))

    def _patched(self, target: RequestTarget, old: Stored, patch: Any, content_type: str, manager: str) -> Stored:
        try:
            new = decoded(patched(old.obj, patch, content_type, target.served), target.served)
        except UnreadableError as error:
            raise invalid(("patch", str(error))) from None
        _check_identity(new, target)
        return self._prepared(target, old, new, FieldManager(manager, "Update", target.subresource))

    def _applied(self, target: RequestTarget, old: Stored | None, body: Json, manager: str) -> Stored:
        schema, writer = target.served.schema, FieldManager(manager, "Apply", target.subresource)
        if "managedFields" in Object(body).metadata:
            raise bad_request("metadata.managedFields must be nil")
        check_applicable(body, schema)
        _check_identity(Object(body), target)
        claimed = ownership.claims(_tracked(target, {}, body), schema)
        if old is not None:
            if not old.owners:
                first = FieldManager("before-first-apply", "Update", target.subresource)
                found = old.obj if old.served.custom else _tracked(target, zero_of(schema), old.obj)
                everything = ownership.after_write({}, first, zero_of(schema), found, schema, None)
                old = Stored(old.served, old.obj, everything)
            body = _pruned(ownership.merged(old.obj, body, schema), old, writer, claimed)
            old = Stored(old.served, old.obj, ownership.with_applier(old.owners, writer))
        elif uid := Object(body).uid:
            raise conflict(f"uid mismatch: the provided object specified UID {uid}, and none was found")
        try:
            new = decoded(body, target.served, applied=True)
            return self._prepared(target, old, new, writer, Tracking(body, claimed))
        except UnreadableError as error:
            raise RefusedError(500, "", f"{UNCONVERTIBLE}: {error}") from None

    def _prepared(
        self,
        target: RequestTarget,
        old: Stored | None,
        given: Object,
        writer: FieldManager,
        tracking: Tracking | None = None,
    ) -> Stored:
        served, before = target.served, old.obj if old else Object()
        if old and given.resource_version not in ("", before.resource_version):
            raise conflict("the object has been modified; please apply your changes to the latest version")
        # Of a write to a custom resource's status, no metadata counts but the version.
        if old and given.uid not in ("", before.uid) and not (served.custom and target.subresource == "status"):
            raise invalid(("metadata.uid", "field is immutable"))
        if old is None:
            self._require_open_namespace(target)
        admission, stored = None if target.subresource else target.admission, old.obj if old else None
        written = _writable(target, before, _mutated(admission, target, given, stored) if admission else given)
        if served.custom and "status" in served.schema.defaults and "status" not in written:
            written = written | {"status": decoded({}, served)["status"]}
        elif old is None and served.has_status and not served.custom:
            written = written | {"status": (given if served.kind.name == "Node" else decoded({}, served))["status"]}
        metadata = {name: value for name, value in written["metadata"].items() if name not in _SET_BY_SERVER}
        metadata |= {name: value for name, value in before.metadata.items() if name in _SET_BY_SERVER}
        metadata["name"] = target.name
        metadata.pop("namespace", None)
        if served.namespaced:
            metadata["namespace"] = target.namespace
        if old is None:
            serial = self._serials.take()
            metadata["uid"] = f"{serial * 0x9E3779B1 % 2**32:08x}-0000-4000-8000-{serial:012x}"  # each end is distinct
            metadata["creationTimestamp"] = timestamp(self._clock.time())
        new = Object(written, apiVersion=served.kind.api_version, kind=served.kind.name, metadata=metadata)
        if not served.custom and target.subresource != "status":
            new.update(admitted(new, before if old else None, self._storage))
        validate(new, before if old else None, served)
        if not served.custom:
            new.update(after_validation(new, before if old else None, self._storage))
        if served.counts_generations and (old is None or not same(_counted(served, before), _counted(served, new))):
            new.metadata["generation"] = before.generation + 1
        if admission:
            admission.validate(served, new, stored)
        owners = _earlier_owners(old, given, writer)
        result, claimed = tracking or Tracking(given)
        if old and not owners and claimed is None:
            return Stored(served, new, {})  # the server tracks no update of an object that has no manager
        start = before if old else zero_of(served.schema)
        tracked = _tracked(target, start, result)
        owners = ownership.after_write(owners, writer, start, tracked, served.schema, claimed, version_views(served))
        return Stored(served, new, owners)

    def _require_open_namespace(self, target: RequestTarget) -> None:
        found = self._storage.get(namespace_kind(), target.namespace)
        if found and found.obj.deleting:
            raise RefusedError(403, "Forbidden", f"the namespace {target.namespace} is being terminated")
        # A test need not create its namespaces, but one that has been deleted is known to be absent.
        if not found and target.namespace in self._storage.removed_namespaces:
            raise RefusedError(404, "NotFound", f'namespaces "{target.namespace}" not found')


def _not_found(target: RequestTarget) -> RefusedError:
    return RefusedError(404, "NotFound", f'{target.served.plural} "{target.name}" not found')


def _pruned(merged: Json, old: Stored, applier: FieldManager, claimed: Paths) -> Json:
    """Remove what the applier has stopped applying. It may have applied that in another API version."""
    before = next((each for each in old.owners if each._replace(api_version="") == applier), applier)
    earlier, views = old.owners.get(before, frozenset()), version_views(old.served)
    others = {owner: paths for owner, paths in old.owners.items() if owner != before} | {applier: claimed}
    if earlier <= claimed and not (views and before.api_version):
        return merged
    if before.api_version not in views:
        return ownership.without(merged, old.served.schema, earlier, frozenset().union(*others.values()))
    owned = [
        (views[version], frozenset().union(*(paths for each, paths in others.items() if each.api_version == version)))
        for version in dict.fromkeys([before.api_version, *(each.api_version for each in others)])
        if version in views
    ]
    return views[""].show(ownership.without_in_versions(merged, views[before.api_version], earlier, owned))


def _mutated(admission: RequestAdmission, target: RequestTarget, given: Object, stored: Object | None) -> Object:
    """Field ownership is settled on `given`, so no manager owns what a mutating function adds."""
    kind, place = target.served.kind, {"namespace": target.namespace} if target.served.namespaced else {}
    sent = Object(given, apiVersion=kind.api_version, kind=kind.name, metadata=given.metadata | place)
    return admission.mutated(target.served, sent, stored)


def _read(body: Json, target: RequestTarget) -> Object:
    try:
        new = decoded(body, target.served)
    except UnreadableError as error:
        raise bad_request(str(error)) from None
    _check_identity(new, target)
    return new


def _check_identity(obj: Object, target: RequestTarget) -> None:
    if target.name and obj.name != target.name:
        raise bad_request(f"the name of the object ({obj.name}) does not match the name on the URL ({target.name})")
    if target.served.namespaced and obj.namespace not in ("", target.namespace):
        raise bad_request("the namespace of the provided object does not match the namespace sent on the request")


def _earlier_owners(old: Stored | None, given: Object, writer: FieldManager) -> Owners:
    """A body's own `managedFields` replace the stored ones."""
    entries = given.metadata.get("managedFields")
    if entries and not writer.subresource:
        return ownership.owners_from(entries, given.get("apiVersion", ""))
    return old.owners if old else {}


def _writable(target: RequestTarget, old: Json, body: Json) -> Json:
    """With a status subresource, each of the two paths writes only its own part."""
    if not target.served.has_status:
        return body
    return _with_field("status", old, body) if target.subresource == "status" else _with_field("status", body, old)


def _tracked(target: RequestTarget, old: Json, body: Json) -> Json:
    """What counts for ownership. For a custom resource's status, that includes the metadata that is then ignored."""
    if target.subresource == "status" and target.served.custom:
        return _with_field("spec", body, old)
    return _writable(target, old, body)


def _with_field(name: str, rest: Json, source: Json) -> Json:
    return {key: value for key, value in rest.items() if key != name} | ({name: source[name]} if name in source else {})


def _counted(served: Served, obj: Object) -> Json:
    """The part whose changes raise the generation."""
    ignored = ("metadata", "status") if served.has_status else ("metadata",)
    counted = {name: value for name, value in obj.items() if name not in ignored}
    return counted | ({"metadata": obj.annotations} if served.place == "apps/deployments" else {})
