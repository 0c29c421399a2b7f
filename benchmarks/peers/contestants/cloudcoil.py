"""cloudcoil, async, with the newest Kubernetes models that accept its version.

A cache: its informer of typed Pods, with no limit on items and no relist. Parents: a controller that owns the children,
with as many workers as the others, Events off, and no pass after its own status write. `ensure` reads the child from
the server in each pass, and the new child causes a second pass.
"""

import asyncio

from cloudcoil.apimachinery import ObjectMeta
from cloudcoil.caching import Cache
from cloudcoil.client import Config
from cloudcoil.controller import Context, Controller
from cloudcoil.models.kubernetes.core.v1 import ConfigMap, Pod
from cloudcoil.pydantic import BaseModel
from cloudcoil.resources import Resource
from pydantic import Field

from benchmarks.peers.contestants.cues import GROUP, KIND, VERSION, Cues

HOUR = 3600


class ParentStatus(BaseModel):
    child: str | None = None


class Parent(Resource):
    api_version: str = Field(default=f"{GROUP}/{VERSION}", alias="apiVersion")
    kind: str = KIND
    spec: dict[str, str]
    status: ParentStatus | None = None


async def cache_pods(cues: Cues) -> None:
    cache = Cache(
        resources=[Pod],
        namespaces=[cues.namespace],
        max_items_per_resource=0,
        resync_period=2 * HOUR,
        sync_timeout=HOUR,
    )
    config = Config(namespace=cues.namespace, cache=cache)

    async def seen(*states: Pod) -> None:
        cues.seen(states[-1].status.phase)

    cues.ready(lambda: {pod.name: pod.resource_version for pod in pods.list()})
    await config.async_initialize()
    pods = config.cache.get_informer(Pod, sync=False)
    pods.on_add(seen)
    pods.on_update(seen)
    async with config:
        await asyncio.Event().wait()


async def serve_parents(cues: Cues) -> None:
    parents = Controller(
        Parent,
        owns=(ConfigMap,),
        config=Config(namespace=cues.namespace),
        namespace=cues.namespace,
        workers=cues.workers,
        resync_period=HOUR,
        events=False,
        status_updates=False,
    )

    @parents.reconcile()
    async def reconcile(parent: Parent, ctx: Context[Parent]) -> None:
        await ctx.ensure(ConfigMap(metadata=ObjectMeta(name=parent.name), data=parent.spec))
        ctx.set_status(child=parent.name)

    cues.ready()
    await parents.run()


if __name__ == "__main__":
    cues = Cues()
    asyncio.run((serve_parents if cues.work == "parents" else cache_pods)(cues))
