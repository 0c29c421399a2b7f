"""The floor's loop, with the kit's requests. No controller that makes those requests can be faster than this.

It lists and watches parents and children, and throws the events away undecoded. For each parent it applies the child
and the status, with the bodies that the kit sends. It holds no Lease, and takes part only in the work with parents.
"""

import collections
import os
import signal
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from benchmarks.peers.contestants.cues import GROUP, KIND, PLURAL, VERSION, Cues
from benchmarks.peers.contestants.floor import Server

Json = dict[str, Any]

MANAGER = "parent-controller"
QUERY = f"fieldManager={MANAGER}&force=true&timeout=30s"
APPLY = {"Content-Type": "application/apply-patch+yaml"}


def bodies(parent: Json) -> tuple[Json, Json]:
    """Those of the child's apply and of the status's."""
    identity = {name: parent["metadata"][name] for name in ("name", "namespace", "uid", "resourceVersion")}
    name, kind = identity["name"], {"apiVersion": f"{GROUP}/{VERSION}", "kind": KIND}
    owner = kind | {"name": name, "uid": identity["uid"], "controller": True, "blockOwnerDeletion": True}
    metadata = {"name": name, "namespace": identity["namespace"], "resourceVersion": "1", "ownerReferences": [owner]}
    child = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": parent["spec"]}
    return child, kind | {"metadata": identity, "status": {"child": name}}


def serve_parents(cues: Cues, bodies_for: Callable[[Json], tuple[Json, Json]], selector: str = "") -> None:
    """`selector` is the label selector of the children's list and watch."""
    server = Server(Path(os.environ["KUBECONFIG"]), cues.workers + 2)
    parents = f"/apis/{GROUP}/{VERSION}/namespaces/{cues.namespace}/{PLURAL}"
    children = f"/api/v1/namespaces/{cues.namespace}/configmaps"

    def list_and_watch(path: str, **query: str) -> list[Json]:
        pages = list(server.pages(path, **query))
        events = server.watch(path, pages[-1]["metadata"]["resourceVersion"], **query)
        threading.Thread(target=collections.deque, args=[events, 0], daemon=True).start()
        return [item for page in pages for item in page["items"]]

    def serve(parent: Json) -> None:
        name, (child, status) = parent["metadata"]["name"], bodies_for(parent)
        server.send("PATCH", f"{children}/{name}?{QUERY}", child, APPLY)
        server.send("PATCH", f"{parents}/{name}/status?{QUERY}", status, APPLY)

    cues.ready()
    list_and_watch(children, labelSelector=selector)
    with ThreadPoolExecutor(cues.workers) as workers:
        list(workers.map(serve, list_and_watch(parents)))
    signal.pause()


if __name__ == "__main__":
    serve_parents(Cues(), bodies)
