"""A world on a real API server. The controller is still stepped by the test, on a fake clock."""

import dataclasses
import secrets
import time
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from kit.client import Client, Request, Response, Stream
from kit.objects import Kind, Object
from kit.objects.codec import Json, decode
from kit.runtime import KindNotServedError, NotFoundError
from kit.testing.calls import Call
from kit.testing.clock import FakeClock
from kit.testing.control_plane import ControlPlane, ensure_garbage_collector
from kit.testing.fake.writes import GC_FINALIZERS
from kit.testing.interceptor import Interceptor, Send
from kit.testing.waiting import wait_for
from kit.testing.world import World

NAMESPACE = Kind("v1", "Namespace")


class RealWorld(World):
    """In a new namespace, the only one that its informers watch. Use it as a context manager, which cleans up."""

    def __init__(self, plane: ControlPlane) -> None:
        self.plane = plane
        self._admin = plane.client()
        self._made: dict[str, Object] = {}  # by uid
        self._streams: list[Stream] = []
        namespace = self._admin.create(NAMESPACE.new(f"test-{secrets.token_hex(4)}")).name
        transport = Interceptor(self._admin.transport, self._on_the_way)
        super().__init__(Client(transport), namespace, FakeClock(start=int(time.time())), transport)

    def install(self, *crds: Mapping[str, Any]) -> None:
        self.plane.install(*crds)

    def new(self, kind: Kind, name: str, *, namespace: str | None = None, **fields: Any) -> Object:
        """`default`, which manifests often name, stands for its namespace. It has no other."""
        if namespace not in (None, "", "default", self.namespace):
            raise ValueError(f"{kind.name} {namespace}/{name}: a real world has only its own namespace; leave it out")
        return super().new(kind, name, **fields)

    def settle(self) -> None:
        """It also waits for the garbage collector."""
        __tracebackhide__ = True
        super().settle()
        while self._has_garbage():
            ensure_garbage_collector(self.plane)
            wait_for(lambda: not self._has_garbage(), "the garbage collector")
            super().settle()

    def __exit__(self, *details: Any) -> None:
        for stream in self._streams:
            stream.close()
        # Other tests cannot see into this namespace, but they would see anything else.
        for obj in self._made.values():
            if obj.namespace != self.namespace:
                with suppress(NotFoundError, KindNotServedError):
                    self._admin.patch(obj, {"metadata": {"finalizers": None}})
                    self._admin.delete(obj.kind.new(obj.name, namespace=obj.namespace))
        self._admin.close()
        super().__exit__(*details)

    @property
    def _watched_namespace(self) -> str:
        return self.namespace

    def _on_the_way(self, call: Call, request: Request, send: Send) -> Response:
        if call.verb == "watch":
            request = dataclasses.replace(request, query={**request.query, "timeoutSeconds": "86400"})
        response = send(request)
        if response.stream is not None:
            self._streams.append(response.stream)
            return dataclasses.replace(response, stream=_PatientStream(response.stream, self._admin, request))
        if response.status == 201 and "/" not in call.resource and (obj := Object(decode(response.body))).uid:
            self._made[obj.uid] = obj
        return response

    def _has_garbage(self) -> bool:
        places = dict.fromkeys((obj.kind, obj.namespace) for obj in self._made.values())
        live: dict[str, Object] = {}
        for kind, namespace in places:
            with suppress(NotFoundError, KindNotServedError):  # the test may have deleted a CRD
                live |= {obj.uid: obj for obj in self._admin.list(kind, namespace=namespace, metadata_only=True)}

        def is_going(uid: str) -> bool:
            finalizers = live[uid].metadata.get("finalizers", ()) if uid in live and live[uid].deleting else ()
            return uid in self._made if uid not in live else not set(finalizers).isdisjoint(GC_FINALIZERS.values())

        def is_unblocked(obj: Object) -> bool:
            references = (each for other in live.values() for each in other.owner_references)
            return is_going(obj.uid) and not any(each["uid"] == obj.uid for each in references)

        return any(
            is_unblocked(obj) if obj.deleting else any(is_going(each["uid"]) for each in obj.owner_references)
            for obj in live.values()
        )


class _PatientStream:
    """A real watch that waits only for events that are sure to come, as a list shows."""

    def __init__(self, inner: Stream, client: Client, request: Request) -> None:
        self._inner = inner
        self._client = client
        self._path = request.path
        self._selectors = {name: value for name, value in request.query.items() if name.endswith("Selector")}
        self._seen = self._listed(resourceVersion=request.query["resourceVersion"], resourceVersionMatch="Exact")
        self._rest = b""

    def read(self) -> bytes | None:
        if self._seen == self._listed():
            return None
        chunk = self._inner.read()
        *lines, self._rest = (self._rest + (chunk or b"")).split(b"\n")
        for event in map(decode, lines):
            metadata = event["object"]["metadata"]
            if event["type"] == "DELETED":
                self._seen.pop(metadata["uid"], None)
            elif event["type"] in ("ADDED", "MODIFIED"):
                self._seen[metadata["uid"]] = metadata["resourceVersion"]
        return chunk

    def close(self) -> None:
        self._inner.close()

    def _listed(self, **query: str) -> Json:
        items = decode(self._client.request("GET", self._path, query=self._selectors | query))["items"]
        return {each["metadata"]["uid"]: each["metadata"]["resourceVersion"] for each in items}
