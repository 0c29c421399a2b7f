"""Records a list of Pods and a watch of their changes, and serves both again from loopback, over TLS."""

import contextlib
import itertools
import ssl
import tempfile
import threading
from collections.abc import Iterator
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import NamedTuple
from urllib.parse import parse_qs, urlsplit

from msgspec import json

from benchmarks.peers.cluster import for_each
from benchmarks.peers.contestants.cues import PAGE
from benchmarks.peers.contestants.floor import Server
from benchmarks.peers.pod import POD
from kit.testing import ControlPlane

UNREADY = {"status": {"conditions": [{"type": "Ready", "status": "False", "reason": "ContainersNotReady"}]}}


class Recording(NamedTuple):
    listed: bytes
    events: list[bytes]
    versions: dict[str, str]  # of each Pod, after its event


def record(plane: ControlPlane, namespace: str, count: int) -> Recording:
    """The first `count` Pods as a whole list, and for each the event of its becoming unready."""
    server, client, path = Server(plane.kubeconfig), plane.client(), f"/api/v1/namespaces/{namespace}/pods"
    page = json.decode(server.send("GET", f"{path}?limit={count}").data)
    version = page["metadata"]["resourceVersion"]
    page["metadata"] = {"resourceVersion": version}

    def change(name: str) -> None:
        pod = POD.new(name, namespace=namespace)
        client.patch(pod, UNREADY, type="strategic", subresource="status", field_manager="kubelet")

    names = [pod["metadata"]["name"] for pod in page["items"]]
    recording = Recording(json.encode(page), [], {})
    for start in range(0, count, PAGE):  # a few at a time, since the server forgets old events
        for_each(change, batch := names[start : start + PAGE])
        for line in itertools.islice(server.watch(path, version), len(batch)):
            metadata = json.decode(line)["object"]["metadata"]
            version = recording.versions[metadata["name"]] = metadata["resourceVersion"]
            recording.events.append(line + b"\n")
    return recording


class Replay(ThreadingHTTPServer):
    """Holds the events back until `flowing` is set. Discovery is passed on to the real server."""

    def __init__(self, plane: ControlPlane, recording: Recording) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.real, self.recording = Server(plane.kubeconfig, connections=32), recording
        self.watched, self.flowing, self.ended = threading.Event(), threading.Event(), threading.Event()
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        tls.load_cert_chain(self.real.authority, self.real.authority.with_suffix(".key"))
        self.socket = tls.wrap_socket(self.socket, server_side=True)


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: Replay

    def handle(self) -> None:
        with contextlib.suppress(OSError):  # a contestant is killed with its connections open
            super().handle()

    def do_GET(self) -> None:
        url = urlsplit(self.path)
        if not url.path.endswith("/pods"):
            reply = self.server.real.send("GET", self.path, headers={"Accept": self.headers.get("Accept", "*/*")})
            self._reply(reply.data, reply.headers["Content-Type"])
        elif "watch" in parse_qs(url.query):
            self._stream()
        else:
            self._reply(self.server.recording.listed, "application/json")

    def _reply(self, body: bytes, content_type: str) -> None:
        self._begin({"Content-Type": content_type, "Content-Length": str(len(body))})
        self.wfile.write(body)

    def _stream(self) -> None:
        self._begin({"Content-Type": "application/json", "Transfer-Encoding": "chunked"})
        self.server.watched.set()
        self.server.flowing.wait()
        for event in self.server.recording.events:
            self.wfile.write(b"%x\r\n%b\r\n" % (len(event), event))
        self.server.ended.wait()
        self.close_connection = True

    def _begin(self, headers: dict[str, str]) -> None:
        self.send_response_only(200)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()


@contextlib.contextmanager
def replaying(plane: ControlPlane, recording: Recording) -> Iterator[tuple[Replay, Path]]:
    """The server, and a kubeconfig for it."""
    with Replay(plane, recording) as replay, tempfile.TemporaryDirectory() as folder:
        config = json.decode(plane.kubeconfig.read_bytes())
        config["clusters"][0]["cluster"]["server"] = f"https://127.0.0.1:{replay.server_port}"
        (kubeconfig := Path(folder, "kubeconfig")).write_bytes(json.encode(config))
        threading.Thread(target=replay.serve_forever, args=[0.02], daemon=True).start()
        try:
            yield replay, kubeconfig
        finally:
            replay.flowing.set()
            replay.ended.set()
            replay.shutdown()
