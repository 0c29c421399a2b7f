"""kopf on uvloop: standalone, in one namespace, with no Events, info logs or scanning for new kinds.

A cache: an async index of whole bodies; for events, an async event handler as well. Parents: a creation handler that
makes the child with the official client, in as many threads as the others have workers. kopf sends the status patch
itself, outside that limit. Its record of handling goes in the status, so that it needs no third write for annotations.
It does not watch the children.

Lists are not paged, which is the default. With `watching.chunk_size`, each object of a later page wakes all that wait
for the index to fill, and a large cache takes many times as long.
"""

import logging
from typing import Any

import kopf
import uvloop

from benchmarks.peers.contestants.cues import GROUP, PLURAL, VERSION, Cues


def cache_pods(cues: Cues) -> None:
    has_callback = cues.work == "events"

    @kopf.index("v1", "pods", id="pods")
    async def whole_pods(name: str, body: Any, **_: Any) -> dict[str, Any]:
        if not has_callback:
            cues.seen()
        return {name: body}

    if has_callback:

        @kopf.on.event("v1", "pods")
        async def changed(**_: Any) -> None:
            cues.seen()

    @kopf.on.startup()
    async def ready(pods: Any, **_: Any) -> None:
        cues.ready(lambda: {name: body.metadata["resourceVersion"] for name in pods for body in pods[name]})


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
    settings.execution.max_workers = cues.workers
    settings.persistence.progress_storage = kopf.StatusProgressStorage()
    settings.persistence.diffbase_storage = kopf.StatusDiffBaseStorage()
    kopf.on.login()(kopf.login_with_kubeconfig)
    (serve_parents if cues.work == "parents" else cache_pods)(cues)
    uvloop.run(kopf.operator(standalone=True, namespaces=[cues.namespace], settings=settings))


if __name__ == "__main__":
    main(Cues())
