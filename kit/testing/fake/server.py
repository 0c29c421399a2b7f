"""The machinery behind `FakeCluster`: it routes each request to the fake's storage, and answers as a server does."""

import dataclasses
import threading
from typing import Any

from kit.client import Request, Response
from kit.client.core import APPLY_PATCH
from kit.objects import Object
from kit.objects.codec import Json, decode, encode
from kit.testing.calls import Call, parse_call
from kit.testing.clock import FakeClock
from kit.testing.fake.collector import Collector
from kit.testing.fake.kinds import Catalogue, namespace_kind
from kit.testing.fake.pods import PodAnswers
from kit.testing.fake.reads import FakeStream, Listing, list_page
from kit.testing.fake.refusals import NotModelledError, RefusedError, invalid, no_such_path
from kit.testing.fake.scale import read_scale, write_scale
from kit.testing.fake.storage import Storage, Stored
from kit.testing.fake.webhooks import RequestAdmission
from kit.testing.fake.writes import RequestTarget, Writes

_KNOWN_PARAMETERS = {"timeout", "fieldManager", "force", "labelSelector", "fieldSelector", "limit", "continue"}
_CRDS = "apiextensions.k8s.io/customresourcedefinitions"
_OF_WATCHES = _KNOWN_PARAMETERS | {"watch", "resourceVersion", "allowWatchBookmarks", "timeoutSeconds"}
# Other groups with this ending come from CRDs, as the Gateway API does, and are simply absent until they are installed.
_BUILT_IN_GROUPS = {
    f"{name}.k8s.io"
    for names in (
        "admissionregistration apiextensions apiregistration authentication authorization certificates coordination",
        "discovery events flowcontrol.apiserver internal.apiserver networking node rbac.authorization resource",
        "scheduling storage storagemigration",
    )
    for name in names.split()
}


class FakeServer:
    def __init__(self, clock: FakeClock) -> None:
        self.lock = threading.RLock()
        self.catalogue = Catalogue()
        self.storage = Storage()
        self.writes = Writes(self.storage, clock)
        self.collector = Collector(self.storage, self.writes, self.catalogue)
        self.collects_at_once = True  # a simulation steps the collector itself
        self.calls: dict[str, list[Call]] = {}  # by user
        self.pods = PodAnswers()
        self.stand_ins: object = None  # of the workload controllers, once a test has turned them on
        self._clock = clock

    def serve(self, user: str, request: Request) -> Response:
        api_version, call = parse_call(request)
        if request.path == "/apis":
            return Response(200, encode({"kind": "APIGroupList", "groups": self.catalogue.groups()}))
        if not api_version:
            raise NotModelledError(f"the fake cluster has no {request.path}")
        if api_version == "v1" and self.pods.handles(call):
            return self._ask_pod(user, call, request)
        if call.resource == "pods/portforward":
            raise NotModelledError("the fake cluster forwards no ports; hand the controller a fake of what it talks to")
        known = _OF_WATCHES if call.verb == "watch" else _KNOWN_PARAMETERS
        if unknown := request.query.keys() - known - ({"dryRun"} if call.is_write else set()):
            raise NotModelledError(f"the fake cluster does not know {min(unknown)} on a {call.verb}")
        with self.lock:
            self.calls.setdefault(user, []).append(call)
            try:
                if not call.resource:
                    return Response(200, encode(self._discover(api_version)))
                target = self._target(api_version, call)
                if call.is_write and self.catalogue.admission:
                    admission = RequestAdmission(self.catalogue.admission, user, dry_run="dryRun" in request.query)
                    response = self._write(call.verb, target._replace(admission=admission), request)
                    return dataclasses.replace(response, headers=admission.headers)
                return (
                    self._write(call.verb, target, request) if call.is_write else self._read(call.verb, target, request)
                )
            except RefusedError as refusal:
                return Response(refusal.status["code"], encode(refusal.status))
            finally:
                while self.collects_at_once and self.collector.step():
                    pass

    def _ask_pod(self, user: str, call: Call, request: Request) -> Response:
        with self.lock:
            self.calls.setdefault(user, []).append(call)
            stored = self.writes.find(self._target("v1", call._replace(resource="pods")))
        # The test's function runs without the lock, since it may wait for another thread.
        return self.pods.answer(call, request, Object(decode(stored.shown())) if stored else None)

    def _discover(self, api_version: str) -> Json:
        resources, group = self.catalogue.resources(api_version), api_version.rpartition("/")[0]
        if not resources and ("." not in group or group in _BUILT_IN_GROUPS):
            raise NotModelledError(f"the fake cluster does not serve the built-in {api_version}; use a ControlPlane")
        return {"kind": "APIResourceList", "groupVersion": api_version, "resources": resources}

    def _target(self, api_version: str, call: Call) -> RequestTarget:
        plural, _, subresource = call.resource.partition("/")
        served = self.catalogue.find(api_version, plural)
        if served is None or (subresource and subresource not in served.subresources):
            raise no_such_path()
        if subresource not in ("", "status", "scale"):
            raise NotModelledError(f"the fake cluster cannot {call.verb} {call.resource}; use a ControlPlane")
        target = RequestTarget(served, call.namespace, call.name, subresource)
        if served.place == _CRDS:
            self._check_crd_call(call.verb, target)
        return target

    def _check_crd_call(self, verb: str, target: RequestTarget) -> None:
        """A CRD that a client creates is an object. One that the test has installed is not, so it cannot be read."""
        if verb.startswith("delete"):
            raise NotModelledError("the fake cluster cannot delete a CustomResourceDefinition; use a ControlPlane")
        installed = {f"{each.plural}.{each.kind.group}" for each in self.catalogue.custom.values()}
        unread = installed - {each.key for each in self.storage.snapshot(target.served, self.storage.version)}
        if (verb == "get" and target.name in unread) or (verb == "list" and unread):
            name = target.name or min(unread)
            raise NotModelledError(
                f"the fake cluster has no object for the installed CRD {name}; create it with a client"
            )

    def _read(self, verb: str, target: RequestTarget, request: Request) -> Response:
        if verb == "watch":
            stream = FakeStream(self.storage, Listing(target, request), request, self._clock, self.lock)
            return Response(200, stream=stream)
        if verb == "list":
            return Response(200, list_page(self.storage, Listing(target, request), request))
        stored, scale = self.writes.require(target), target.served.scale
        return Response(
            200, encode(read_scale(stored, scale)) if scale and target.subresource == "scale" else stored.shown()
        )

    def _write(self, verb: str, target: RequestTarget, request: Request) -> Response:
        body, manager = decode(request.body or b"{}"), request.query.get("fieldManager", "")
        writes = self.writes.dry_run() if _is_dry_run(verb, request, body) else self.writes
        if verb == "deletecollection":
            return self._delete_collection(writes, target, request, body)
        if target.served.scale and target.subresource == "scale":
            patch_type = request.content_type if verb == "patch" else None
            return Response(200, encode(write_scale(writes, target, target.served.scale, body, patch_type, manager)))
        before = self.writes.find(target)
        stored: Stored | None
        if verb == "create":
            stored = writes.create(target, body, manager)
        elif verb == "update":
            stored = writes.update(target, body, manager)
        elif verb == "delete":
            stored = writes.delete(target, body)
        elif request.content_type != APPLY_PATCH:
            stored = writes.patch(target, body, request.content_type, manager)
        elif request.query.get("force") == "true":
            stored = writes.apply(target, body, manager)
        else:
            raise NotModelledError("the fake cluster takes only forced applies")
        if stored and target.served.place == _CRDS and writes is self.writes:
            self.catalogue.install(stored.obj)
        if stored is None:
            details = {"uid": before and before.obj.uid}
            return Response(200, encode({"kind": "Status", "status": "Success", "details": details}))
        return Response(200 if before else 201, stored.shown())

    def _delete_collection(self, writes: Writes, target: RequestTarget, request: Request, options: Json) -> Response:
        if target.served is namespace_kind() or (target.served.namespaced and not target.namespace):
            raise RefusedError(405, "MethodNotAllowed", "the server does not allow this method on the resource")
        listed = list_page(self.storage, Listing(target, request), request)
        for each in map(Object, decode(listed)["items"]):
            writes.delete(target._replace(name=each.name), options)
        return Response(200, listed)


def _is_dry_run(verb: str, request: Request, body: Any) -> bool:
    if verb.startswith("delete") and request.body:  # the server then reads no options from the query
        values = body.get("dryRun") or []
    else:
        values = [request.query["dryRun"]] if "dryRun" in request.query else []
    if any(each != "All" for each in values):
        raise invalid(("dryRun", 'Unsupported value: the only one is "All"'))
    return bool(values)


class FakeTransport:
    def __init__(self, server: FakeServer, user: str) -> None:
        self._server = server
        self._user = user

    def request(self, request: Request) -> Response:
        return self._server.serve(self._user, request)

    def stream(self, request: Request) -> Response:
        return self._server.serve(self._user, request)

    def close(self) -> None:
        pass
