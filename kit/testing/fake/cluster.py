"""The fake cluster, and the transport that routes requests into it."""

import threading
from collections.abc import Mapping
from typing import Any

from events import Event
from kit.client import Client, Request, Response
from kit.client.core import APPLY_PATCH
from kit.objects import Object
from kit.objects.codec import Json, decode, encode
from kit.testing.calls import Call, parse_call
from kit.testing.clock import FakeClock
from kit.testing.fake.collector import Collector
from kit.testing.fake.kinds import Catalogue
from kit.testing.fake.reads import FakeStream, Listing, list_page
from kit.testing.fake.refusals import NotModelledError, RefusedError, no_such_path
from kit.testing.fake.scale import read_scale, write_scale
from kit.testing.fake.storage import Storage, Stored
from kit.testing.fake.writes import Addressed, Writes

_KNOWN_PARAMETERS = {"timeout", "fieldManager", "force", "labelSelector", "fieldSelector", "limit", "continue"}
_OF_WATCHES = _KNOWN_PARAMETERS | {"watch", "resourceVersion", "allowWatchBookmarks", "timeoutSeconds"}


class FakeCluster:
    """Serves the common built-in kinds and the kinds of the given CRDs, on a `FakeClock`."""

    def __init__(self, *crds: Mapping[str, Any], clock: FakeClock | None = None) -> None:
        self.clock = clock or FakeClock()
        self._lock = threading.RLock()
        self._catalogue = Catalogue()
        self._storage = Storage()
        self._writes = Writes(self._storage, self.clock)
        self._collector = Collector(self._storage, self._writes, self._catalogue)
        self._collects_at_once = True  # a simulation steps the collector itself
        self._calls: dict[str, list[Call]] = {}
        self.install(*crds)

    def install(self, *crds: Mapping[str, Any]) -> None:
        """Serve the kinds of these CustomResourceDefinitions too."""
        for crd in crds:
            self._catalogue.install(crd)

    def client(self, user: str = "admin") -> Client:
        """A new one. `user` only keeps its `calls` apart from others'."""
        return Client(_FakeTransport(self, user), clock=self.clock)

    def calls(self, user: str) -> list[Call]:
        """Each request that the clients of `user` have made."""
        return list(self._calls.get(user, ()))

    def events(self, obj: Object | None = None) -> list[Event]:
        """The stored Events, oldest first: all, or those about `obj`."""
        with self._lock:
            stored = [each.obj for each in self._storage.by_uid.values() if each.is_event]
        return [event_of(each) for each in stored if obj is None or each["involvedObject"].get("uid") == obj.uid]

    def compact(self) -> None:
        """Forget the history: a watch or a paged list that is behind gets 410."""
        with self._lock:
            self._storage.compact()

    def _serve(self, user: str, request: Request) -> Response:
        api_version, call = parse_call(request)
        if request.path == "/apis":
            return Response(200, encode({"kind": "APIGroupList", "groups": self._catalogue.groups()}))
        if not api_version:
            raise NotModelledError(f"the fake cluster has no {request.path}")
        if unknown := request.query.keys() - (_OF_WATCHES if call.verb == "watch" else _KNOWN_PARAMETERS):
            raise NotModelledError(f"the fake cluster does not know {min(unknown)} on a {call.verb}")
        with self._lock:
            self._calls.setdefault(user, []).append(call)
            try:
                if not call.resource:
                    return Response(200, encode(self._discover(api_version)))
                target = self._target(api_version, call)
                return (
                    self._write(call.verb, target, request) if call.is_write else self._read(call.verb, target, request)
                )
            except RefusedError as refusal:
                return Response(refusal.status["code"], encode(refusal.status))
            finally:
                while self._collects_at_once and self._collector.step():
                    pass

    def _discover(self, api_version: str) -> Json:
        resources, group = self._catalogue.resources(api_version), api_version.rpartition("/")[0]
        if not resources and ("." not in group or group.endswith(".k8s.io")):
            raise NotModelledError(f"the fake cluster does not serve the built-in {api_version}; use a ControlPlane")
        return {"kind": "APIResourceList", "groupVersion": api_version, "resources": resources}

    def _target(self, api_version: str, call: Call) -> Addressed:
        plural, _, subresource = call.resource.partition("/")
        served = self._catalogue.find(api_version, plural)
        if served is None or (subresource and subresource not in served.subresources):
            raise no_such_path()
        if subresource not in ("", "status", "scale") or (call.verb == "delete" and not call.name):
            raise NotModelledError(f"the fake cluster cannot {call.verb} {call.resource}; use a ControlPlane")
        return Addressed(served, call.namespace, call.name, subresource)

    def _read(self, verb: str, target: Addressed, request: Request) -> Response:
        if verb == "watch":
            stream = FakeStream(self._storage, Listing(target, request), request, self.clock, self._lock)
            return Response(200, stream=stream)
        if verb == "list":
            return Response(200, list_page(self._storage, Listing(target, request), request))
        stored, scale = self._writes.require(target), target.served.scale
        return Response(
            200, encode(read_scale(stored, scale)) if scale and target.subresource == "scale" else stored.shown()
        )

    def _write(self, verb: str, target: Addressed, request: Request) -> Response:
        body, manager = decode(request.body or b"{}"), request.query.get("fieldManager", "")
        if target.served.scale and target.subresource == "scale":
            patch_type = request.content_type if verb == "patch" else None
            return Response(
                200, encode(write_scale(self._writes, target, target.served.scale, body, patch_type, manager))
            )
        before = self._writes.find(target)
        stored: Stored | None
        if verb == "create":
            stored = self._writes.create(target, body, manager)
        elif verb == "update":
            stored = self._writes.update(target, body, manager)
        elif verb == "delete":
            stored = self._writes.delete(target, body)
        elif request.content_type != APPLY_PATCH:
            stored = self._writes.patch(target, body, request.content_type, manager)
        elif request.query.get("force") == "true":
            stored = self._writes.apply(target, body, manager)
        else:
            raise NotModelledError("the fake cluster takes only forced applies")
        if stored is None:
            details = {"uid": before and before.obj.uid}
            return Response(200, encode({"kind": "Status", "status": "Success", "details": details}))
        return Response(200 if before else 201, stored.shown())


def event_of(stored: Mapping[str, Any]) -> Event:
    return Event(stored.get("type") or "Normal", stored.get("reason") or "Unknown", stored.get("message", ""))


class _FakeTransport:
    def __init__(self, cluster: FakeCluster, user: str) -> None:
        self._cluster = cluster
        self._user = user

    def request(self, request: Request) -> Response:
        return self._cluster._serve(self._user, request)

    def stream(self, request: Request) -> Response:
        return self._cluster._serve(self._user, request)

    def close(self) -> None:
        pass
