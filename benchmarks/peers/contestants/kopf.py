"""kopf on uvloop: standalone, in one namespace, with paged lists, and no Events, info logs or scanning for new kinds.

A cache: an async event handler that keeps each body in a dict. Its docs would use `kopf.index`, but while an index
fills, each object wakes all those before it, so the cost grows with the square of their number.

Parents: a creation handler that makes the child with the official client, in as many threads as the others have
workers. kopf sends the status patch itself, outside that limit. Its record of handling goes in the status, so that it
needs no third write for annotations. It does not watch the children.
"""

import logging
from typing import Any

import kopf
import uvloop

from benchmarks.peers.contestants.cues import GROUP, PAGE, PLURAL, VERSION, Cues


def cache_pods(cues: Cues) -> None:
    pods: dict[str, Any] = {}

    @kopf.on.event("v1", "pods")
    async def changed(name: str, event: Any, **_: Any) -> None:
        if event["type"] == "DELETED":
            del pods[name]
        else:
            pods[name] = event["object"]
        cues.seen(event["object"]["status"]["phase"])

    @kopf.on.startup()
    async def ready(**_: Any) -> None:
        cues.ready(lambda: {name: pod["metadata"]["resourceVersion"] for name, pod in pods.items()})


def serve_parents(cues: Cues) -> None:
    # Here, since the other works would pay for the import and not use it.
    from kubernetes import client

    from benchmarks.peers.contestants.official import connect, undecoded

    core = client.CoreV1Api(connect(cues))

    @kopf.on.create(GROUP, VERSION, PLURAL)
    def created(name: str, spec: Any, patch: Any, **_: Any) -> None:
        child = {"metadata": {"name": name}, "data": dict(spec)}
        kopf.append_owner_reference(child)
        undecoded(core.create_namespaced_config_map, cues.namespace, child)
        patch.status["child"] = name

    @kopf.on.startup()
    async def ready(**_: Any) -> None:
        cues.ready()


def main(cues: Cues) -> None:
    logging.basicConfig(level=logging.WARNING)
    settings = kopf.OperatorSettings()
    settings.posting.enabled = False
    settings.scanning.disabled = True
    settings.watching.chunk_size = PAGE
    settings.execution.max_workers = cues.workers
    settings.persistence.progress_storage = kopf.StatusProgressStorage()
    settings.persistence.diffbase_storage = kopf.StatusDiffBaseStorage()
    kopf.on.login()(kopf.login_with_kubeconfig)
    (serve_parents if cues.work == "parents" else cache_pods)(cues)
    uvloop.run(kopf.operator(standalone=True, namespaces=[cues.namespace], settings=settings))


if __name__ == "__main__":
    main(Cues())
