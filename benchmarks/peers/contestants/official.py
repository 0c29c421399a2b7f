"""The official client, with its generated API classes.

A cache: its own `SharedInformer`, which keeps models, and lists without pages. Parents: that informer cannot list
custom objects, so this is the usual loop, a `Watch` that feeds a pool of threads. It does not watch the children, keeps
no cache, and has no queue or retries. Replies to writes are not decoded, and each thread has a connection.
"""

import signal
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

from kubernetes import client, config, informer, watch

from benchmarks.peers.contestants.cues import GROUP, KIND, PLURAL, VERSION, Cues


def connect(cues: Cues) -> Any:
    settings = client.Configuration()
    config.load_kube_config(client_configuration=settings)
    settings.connection_pool_maxsize = cues.workers + 1
    return client.ApiClient(settings)


def undecoded(write: Callable[..., Any], *arguments: object) -> None:
    reply = write(*arguments, _preload_content=False)
    body = reply.read()
    if reply.status >= 300:
        raise RuntimeError(body)


def cache_pods(cues: Cues) -> None:
    pods = informer.SharedInformer(client.CoreV1Api(connect(cues)).list_namespaced_pod, namespace=cues.namespace)
    for change in (informer.ADDED, informer.MODIFIED):
        pods.add_event_handler(change, lambda pod: cues.seen(pod.status.phase))
    cues.ready(lambda: {pod.metadata.name: pod.metadata.resource_version for pod in pods.cache.list()})
    pods.start()
    signal.pause()


def serve_parents(cues: Cues) -> None:
    api = connect(cues)
    core, custom, where = client.CoreV1Api(api), client.CustomObjectsApi(api), (GROUP, VERSION, cues.namespace, PLURAL)

    def serve(parent: dict[str, Any]) -> None:
        name, uid = parent["metadata"]["name"], parent["metadata"]["uid"]
        owner = {"apiVersion": parent["apiVersion"], "kind": KIND, "name": name, "uid": uid}
        metadata = {"name": name, "ownerReferences": [owner | {"controller": True, "blockOwnerDeletion": True}]}
        undecoded(core.create_namespaced_config_map, cues.namespace, {"metadata": metadata, "data": parent["spec"]})
        undecoded(custom.patch_namespaced_custom_object_status, *where, name, {"status": {"child": name}})

    cues.ready()
    with ThreadPoolExecutor(cues.workers) as workers:
        # With no version, the server answers 504 if its cache has not yet heard of a write to some other kind.
        for event in watch.Watch().stream(custom.list_namespaced_custom_object, *where, resource_version="0"):
            if event["type"] == "ADDED":
                workers.submit(serve, event["object"]).add_done_callback(Future.result)  # which logs a failure


if __name__ == "__main__":
    cues = Cues()
    (serve_parents if cues.work == "parents" else cache_pods)(cues)
