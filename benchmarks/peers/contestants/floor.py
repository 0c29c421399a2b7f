"""The floor: raw urllib3 requests and msgspec, with no retries, queue, indexes, metrics or recovery.

A cache: it lists in pages, decodes each page whole, encodes each Pod again, and keeps those bytes in a dict, with
managedFields. It does the same with each line of the watch. Parents: one list, then for each a POST of the child and a
merge patch of the status, whose replies it does not decode. It watches neither kind.
"""

import os
import signal
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

import urllib3
from msgspec import json

from benchmarks.peers.contestants.cues import GROUP, KIND, PAGE, PLURAL, VERSION, Cues


class Server:
    def __init__(self, kubeconfig: Path, connections: int = 1) -> None:
        config = json.decode(kubeconfig.read_bytes())
        cluster, token = config["clusters"][0]["cluster"], config["users"][0]["user"]["token"]
        self.authority = Path(cluster["certificate-authority"])
        self._pool = urllib3.connection_from_url(cluster["server"], ca_certs=str(self.authority), maxsize=connections)
        self._headers = {"Authorization": f"Bearer {token}"}

    def send(
        self, method: str, path: str, body: object = None, headers: dict[str, str] | None = None, stream: bool = False
    ) -> urllib3.BaseHTTPResponse:
        data, headers = None if body is None else json.encode(body), self._headers | (headers or {})
        reply = self._pool.urlopen(method, path, data, headers, retries=False, preload_content=not stream)
        if reply.status >= 300:
            raise RuntimeError(f"{method} {path}: {reply.status} {reply.data[:500]!r}")
        return reply

    def pages(self, path: str, **selectors: str) -> Iterator[Any]:
        query: dict[str, object] = {"limit": PAGE, **selectors}
        while True:
            page = json.decode(self.send("GET", f"{path}?{urlencode(query)}").data)
            yield page
            if not page["metadata"].get("continue"):
                return
            query["continue"] = page["metadata"]["continue"]

    def watch(self, path: str, version: str, **selectors: str) -> Iterator[bytes]:
        query, rest = urlencode({"watch": "true", "resourceVersion": version, **selectors}), b""
        with self.send("GET", f"{path}?{query}", stream=True) as reply:
            for chunk in reply.stream(None):
                *lines, rest = (rest + chunk).split(b"\n")
                yield from lines


def cache_pods(cues: Cues, server: Server) -> None:
    path = f"/api/v1/namespaces/{cues.namespace}/pods"
    cache: dict[str, bytes] = {}
    encoder, buffer = json.Encoder(), bytearray()

    def keep(pod: Any) -> None:
        encoder.encode_into(pod, buffer)  # `encode` would leave spare room in what it returns
        cache[pod["metadata"]["name"]] = bytes(buffer)
        cues.seen(pod["status"]["phase"])

    cues.ready(lambda: {name: json.decode(pod)["metadata"]["resourceVersion"] for name, pod in cache.items()})
    for page in server.pages(path):
        while page["items"]:
            keep(page["items"].pop())
    for line in server.watch(path, page["metadata"]["resourceVersion"]):
        keep(json.decode(line)["object"])


def serve_parents(cues: Cues, server: Server) -> None:
    parents = f"/apis/{GROUP}/{VERSION}/namespaces/{cues.namespace}/{PLURAL}"
    children = f"/api/v1/namespaces/{cues.namespace}/configmaps"

    def serve(parent: Any) -> None:
        name, uid = parent["metadata"]["name"], parent["metadata"]["uid"]
        owner = {"apiVersion": f"{GROUP}/{VERSION}", "kind": KIND, "name": name, "uid": uid}
        metadata = {"name": name, "ownerReferences": [owner | {"controller": True, "blockOwnerDeletion": True}]}
        child, status = {"metadata": metadata, "data": parent["spec"]}, {"status": {"child": name}}
        server.send("POST", children, child, {"Content-Type": "application/json"})
        server.send("PATCH", f"{parents}/{name}/status", status, {"Content-Type": "application/merge-patch+json"})

    cues.ready()
    with ThreadPoolExecutor(cues.workers) as workers:
        list(workers.map(serve, (parent for page in server.pages(parents) for parent in page["items"])))
    signal.pause()


if __name__ == "__main__":
    cues = Cues()
    work = serve_parents if cues.work == "parents" else cache_pods
    work(cues, Server(Path(os.environ["KUBECONFIG"]), cues.workers))
