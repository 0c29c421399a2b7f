"""The fake cluster, and the transport that routes requests into it."""

import re
import threading
from collections.abc import Mapping
from typing import Any
from urllib.parse import unquote

from events import Event
from kit.client import Client, Request, Response
from kit.client.client import APPLY_PATCH, PATCH_TYPES
from kit.client.discovery import EVENT
from kit.objects import Object, deep_copy
from kit.objects.codec import Json, decode, encode
from kit.testing.calls import Call
from kit.testing.clock import FakeClock
from kit.testing.fake.kinds import BUILT_IN, OTHER_CORE, served_by
from kit.testing.fake.reads import FakeStream, View, list_page
from kit.testing.fake.refusals import NotModelledError, RefusedError
from kit.testing.fake.storage import Storage, Stored
from kit.testing.fake.writes import Target, Writes

_PATH = re.compile(
    r"/(?:api/(?P<core>[^/]+)|apis/(?P<grouped>[^/]+/[^/]+))"
    r"(?:(?:/namespaces/(?P<namespace>[^/]+))?/(?P<plural>[^/]+)(?:/(?P<name>[^/]+)(?:/(?P<subresource>[^/]+))?)?)?"
)
_VERBS = {"POST": "create", "PUT": "update", "PATCH": "patch", "DELETE": "delete"}


class FakeCluster:
    """Serves ConfigMaps, Events, Leases, Namespaces, Secrets and the kinds of the given CRDs, on a `FakeClock`."""

    def __init__(self, *crds: Mapping[str, Any], clock: FakeClock | None = None) -> None:
        self.clock = clock or FakeClock()
        self._lock = threading.RLock()
        self._served = {(each.kind.api_version, each.plural): each for each in BUILT_IN}
        self._storage = Storage()
        self._writes = Writes(self._storage, self.clock)
        self._calls: dict[str, list[Call]] = {}
        self.install(*crds)

    def install(self, *crds: Mapping[str, Any]) -> None:
        """Serve the kinds of these CustomResourceDefinitions too."""
        self._served |= {
            (each.kind.api_version, each.plural): each for crd in crds for each in served_by(deep_copy(crd))
        }

    def client(self, user: str = "admin") -> Client:
        """A new one. `user` only keeps its `calls` apart from others'."""
        return Client(_FakeTransport(self, user), clock=self.clock)

    def calls(self, user: str) -> list[Call]:
        """Each request that the clients of `user` have made."""
        return list(self._calls.get(user, ()))

    def events(self, obj: Object | None = None) -> list[Event]:
        """The stored Events, oldest first: all, or those about `obj`."""
        with self._lock:
            stored = [each.obj for each in self._storage.everything() if each.obj.kind == EVENT]
        return [
            Event(each["type"], each["reason"], each["message"])
            for each in stored
            if obj is None or each["involvedObject"].get("uid") == obj.uid
        ]

    def compact(self) -> None:
        """Forget the history: a watch or a paged list that is behind gets 410."""
        with self._lock:
            self._storage.compact()

    def _serve(self, user: str, request: Request) -> Response:
        path = _PATH.fullmatch(request.path)
        if path is None:
            raise NotModelledError(f"the fake cluster has no {request.path}")
        namespace, plural, name, subresource = (
            unquote(path[part] or "") for part in ("namespace", "plural", "name", "subresource")
        )
        reading = "watch" if "watch" in request.query else "list" if plural and not name else "get"
        call = Call(_VERBS.get(request.method, reading), f"{plural}/{subresource}".rstrip("/"), namespace, name)
        api_version = path["core"] or path["grouped"]
        with self._lock:
            self._calls.setdefault(user, []).append(call)
            try:
                if not plural:
                    return Response(200, encode(self._discover(api_version)))
                if api_version == "v1" and plural in OTHER_CORE:
                    raise NotModelledError(f"the fake cluster does not serve {plural}; use a ControlPlane")
                if (served := self._served.get((api_version, plural))) is None:
                    raise RefusedError(404, "NotFound", "the server could not find the requested resource")
                if subresource and not (subresource == "status" and served.has_status):
                    raise NotModelledError(f"the fake cluster has no subresource {call.resource}")
                return self._act(call.verb, Target(served, namespace, name, subresource), request)
            except RefusedError as refusal:
                return Response(refusal.status["code"], encode(refusal.status))

    def _discover(self, api_version: str) -> Json:
        resources = [
            {"name": each.plural + suffix, "kind": each.kind.name, "namespaced": each.namespaced}
            for each in self._served.values()
            if each.kind.api_version == api_version
            for suffix in (("", "/status") if each.has_status else ("",))
        ]
        group = api_version.rpartition("/")[0]
        if api_version == "v1":
            resources += [{"name": plural, "kind": kind, "namespaced": True} for plural, kind in OTHER_CORE.items()]
        elif not resources and ("." not in group or group.endswith(".k8s.io")):
            raise NotModelledError(f"the fake cluster does not serve the built-in {api_version}; use a ControlPlane")
        return {"kind": "APIResourceList", "groupVersion": api_version, "resources": resources}

    def _act(self, verb: str, target: Target, request: Request) -> Response:
        if verb == "watch":
            return Response(
                200, stream=FakeStream(self._storage, View(target, request), request, self.clock, self._lock)
            )
        if verb == "list":
            return Response(200, encode(list_page(self._storage, View(target, request), request)))
        if verb == "get":
            return Response(200, encode(self._writes.require(target).shown()))
        body, manager = decode(request.body or b"{}"), request.query.get("fieldManager", "")
        before = self._writes.find(target)
        stored: Stored | None
        if verb == "create":
            stored = self._writes.create(target, body, manager)
        elif verb == "update":
            stored = self._writes.update(target, body, manager)
        elif verb == "delete":
            stored = self._writes.delete(target, body)
        elif request.content_type == APPLY_PATCH:
            stored = self._writes.apply(target, body, manager)
        elif request.content_type == PATCH_TYPES["merge"]:
            stored = self._writes.merge_patch(target, body, manager)
        else:
            raise NotModelledError(f"the fake cluster takes merge patches and applies, not {request.content_type}")
        self._writes.collect_garbage()
        deleted = {"kind": "Status", "status": "Success", "details": {"uid": before and before.obj.uid}}
        return Response(200 if before else 201, encode(stored.shown() if stored else deleted))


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
