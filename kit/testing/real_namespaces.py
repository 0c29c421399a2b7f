"""The namespaces of one test on a real API server that other tests share."""

import dataclasses
import functools
import secrets
from collections.abc import Iterator
from contextlib import suppress

from kit.client import Client, Request, Response
from kit.client.core import fetch
from kit.kinds import PERSISTENT_VOLUME_CLAIM, POD
from kit.objects import Kind, Object
from kit.objects.codec import Json, decode, encode
from kit.objects.object import finalizers_of
from kit.runtime import ApiError, ConflictError, KindNotServedError, NotFoundError
from kit.testing.calls import Call
from kit.testing.fake.built_ins.admission import CLAIM_PROTECTION
from kit.testing.fake.collector import is_in_use
from kit.testing.interceptor import Interceptor, Send
from kit.testing.waiting import wait_for

NAMESPACE = Kind("v1", "Namespace")
FINALIZER = "controller-kit/real-world"
WORKLOAD_CONTROLLERS = "controller-kit-workloads"  # the name of their process, their account and its bindings


class RealNamespaces:
    """It tells the test's objects from all others, and does the namespace controller's work for the test's namespaces.

    The real namespace controller waits 5 s before it begins. It also empties a namespace by name, so it could delete
    the objects of the next test that uses the name. It ignores a namespace with no `spec.finalizers`, so those are
    replaced with an ordinary finalizer of ours just before the deletion.
    """

    def __init__(self, admin: Client) -> None:
        self._admin = Client(Interceptor(admin.transport, _without_warnings))
        own = self._admin.create(NAMESPACE.new(f"test-{secrets.token_hex(4)}"))
        self.own = own.name
        self.names = [self.own]  # also those that have been deleted, whose last events may still be on their way
        self._uids = {own.uid}

    def add(self, namespace: Object) -> None:
        self._uids.add(namespace.uid)
        if namespace.name not in self.names:
            self.names.append(namespace.name)

    def is_foreign(self, name: str) -> bool:
        """Whether this namespace exists, and the test has not made it."""
        return name not in self.names and fetch(self._admin, NAMESPACE.new(name)) is not None

    def shows(self, resource: str, obj: Json) -> bool:
        """Whether the controller may see this object of that resource."""
        namespace = obj["metadata"].get("name" if resource == "namespaces" else "namespace")
        return not namespace or namespace in self.names

    def delete(self, name: str, request: Request, send: Send) -> Response:
        """Send this DELETE of a Namespace. If that is one of the test's, empty it too."""
        options = decode(request.body or b"{}")
        is_dry_run = "dryRun" in request.query or options.get("dryRun")
        if not is_dry_run and (before := self._find(name)) is not None and not before.deleting:
            held = self._finalize(before, [*_others(before), FINALIZER])
            if (options.get("preconditions") or {}).get("resourceVersion") == before.resource_version:
                options["preconditions"]["resourceVersion"] = held.resource_version
                request = dataclasses.replace(request, body=encode(options))
        response = send(request)
        self._collect(name)
        return response

    def collect(self) -> bool:
        """Empty each deleted namespace, and remove it once it is empty. Returns whether that changed anything."""
        return any([self._collect(name) for name in self.names])  # noqa: C419 (each gets its turn)

    def release_claims(self) -> bool:
        """Let each deleted claim go that no Pod uses. Returns whether that changed anything."""
        claims = (each for name in self.names for each in self._admin.list(PERSISTENT_VOLUME_CLAIM, namespace=name))
        held = [each for each in claims if each.deleting and CLAIM_PROTECTION in finalizers_of(each)]
        unused = [each for each in held if not is_in_use(each, self._admin.list(POD, namespace=each.namespace))]
        for claim in unused:
            with suppress(NotFoundError):
                self._admin.remove_finalizer(claim, CLAIM_PROTECTION)
        return bool(unused)

    def remove_all(self) -> None:
        """Free the names for the next test, whatever finalizers are left. The world's own name is never used again."""
        for name in self.names[1:]:
            wait_for(functools.partial(self._try_to_remove, name), f"the namespace {name} to be removed")

    def _collect(self, name: str) -> bool:
        if (namespace := self._find(name)) is None or not namespace.deleting:
            return False
        contents = self._contents(name)
        # The workload controllers keep their rights to the end, because they have finalizers to remove.
        due = [obj for obj in contents if obj.name != WORKLOAD_CONTROLLERS] or contents
        pending = [obj for obj in due if not obj.deleting or obj.metadata.get("deletionGracePeriodSeconds")]
        for obj in pending:
            self._admin.delete(obj, grace_period=0)
        is_held = FINALIZER in finalizers_of(namespace) or namespace["spec"].get("finalizers")
        if not is_held or (contents and self._contents(name)):
            return bool(pending)
        with suppress(ConflictError, NotFoundError):  # the next call looks again
            self._finalize(namespace, _others(namespace))
        return True

    def _try_to_remove(self, name: str) -> bool:
        if (namespace := self._find(name)) is None:
            return True
        with suppress(ConflictError, NotFoundError):  # the garbage collector may be deleting it too
            if not namespace.deleting:
                self._admin.delete(self._finalize(namespace, [FINALIZER]))
            elif contents := self._contents(name):
                for obj in contents:
                    remove(self._admin, obj)
            else:
                self._finalize(namespace, [])
        return False

    def _find(self, name: str) -> Object | None:
        """`None` also if the name now belongs to a Namespace that someone else has made."""
        found = fetch(self._admin, NAMESPACE.new(name))
        return found if found is not None and found.uid in self._uids else None

    def _finalize(self, namespace: Object, finalizers: list[str]) -> Object:
        """Clear its `spec.finalizers`, and give it these ordinary ones."""
        body = namespace | {"metadata": namespace.metadata | {"finalizers": finalizers}, "spec": {"finalizers": []}}
        return Object(decode(self._admin.request("PUT", f"/api/v1/namespaces/{namespace.name}/finalize", body=body)))

    def _contents(self, name: str) -> list[Object]:
        """All kinds are searched, because the test may have made objects in other ways than through its world."""
        found: dict[str, Object] = {}  # by UID, since two groups serve the same Events
        for kind in self._namespaced_kinds():
            with suppress(NotFoundError, KindNotServedError):  # its CRD has just been deleted
                found |= {obj.uid: obj for obj in self._admin.list(kind, namespace=name, metadata_only=True)}
        return list(found.values())

    def _namespaced_kinds(self) -> Iterator[Kind]:
        groups = decode(self._admin.request("GET", "/apis"))["groups"]
        for path in ("/api/v1", *(f"/apis/{each['groupVersion']}" for group in groups for each in group["versions"])):
            try:
                served = decode(self._admin.request("GET", path))
            except ApiError as error:
                if error.status not in (404, 503):  # a CRD has just been deleted, or an aggregated API is down
                    raise
                continue
            for each in served["resources"]:
                if each["namespaced"] and "/" not in each["name"] and {"list", "delete"} <= set(each["verbs"]):
                    yield Kind(served["groupVersion"], each["kind"])


def remove(admin: Client, obj: Object) -> None:
    """Delete the object of this name at once, whatever its finalizers are."""
    with suppress(NotFoundError, KindNotServedError):
        admin.patch(obj, {"metadata": {"finalizers": None}})
        admin.delete(obj.kind.new(obj.name, namespace=obj.namespace), grace_period=0)


def _others(namespace: Object) -> list[str]:
    """Its finalizers apart from ours."""
    return [each for each in finalizers_of(namespace) if each != FINALIZER]


def _without_warnings(call: Call, request: Request, send: Send) -> Response:
    """A search of all kinds includes deprecated ones, and the warnings about those do not belong in the test's log."""
    response = send(request)
    return dataclasses.replace(response, headers={k: v for k, v in response.headers.items() if k != "warning"})
