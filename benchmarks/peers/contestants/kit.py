"""The kit, by its public names, under a Manager that serves metrics and probes.

A cache: a plain informer of whole Pods, and a subscriber that decodes each whole Pod. Parents: it holds a Lease, caches
parents and children, applies the child and the status, and records no Event. Its own status write causes no sync, but
the new child does. The contestant `released` runs this file too, so it may use only the first release's names.
"""

from benchmarks.peers.contestants.cues import GROUP, KIND, VERSION, Cues
from kit import Client, ControllerHandler, ControllerKit, InformerFactory, Kind, Manager, Object, Result
from kit.controller import generation_changed
from kit.manager import LeaderElection

PARENT, CONFIG_MAP, POD = Kind(f"{GROUP}/{VERSION}", KIND), Kind("v1", "ConfigMap"), Kind("v1", "Pod")
ADDRESS = "127.0.0.1:0"


class ParentHandler(ControllerHandler):
    agent_name = "parent-controller"
    kind = PARENT

    def __init__(self, client: Client) -> None:
        self.client = client

    def predicate(self, old: Object, new: Object) -> bool:
        return generation_changed(old, new)

    def sync(self, parent: Object) -> Result:
        child = self.client.apply(CONFIG_MAP.new(parent.name, data=parent["spec"]), owner=parent)
        parent["status"] = {"child": parent.name}
        status = self.client.apply(parent, subresource="status")
        return Result(child.changed or status.changed, event=None)


def new_manager(cues: Cues) -> Manager:
    informers = InformerFactory(Client.from_kubeconfig(), namespace=cues.namespace)
    election = LeaderElection("parent-controller", namespace=cues.namespace) if cues.work == "parents" else None
    return Manager(
        informers, leader_election=election, metrics_address=ADDRESS, health_probe_address=ADDRESS, workers=cues.workers
    )


def main(cues: Cues) -> None:
    manager = new_manager(cues)
    informers, client = manager.informers, manager.informers.client
    if cues.work == "parents":
        parents, children = informers.informer(PARENT), informers.informer(CONFIG_MAP)
        manager.add(ControllerKit(ParentHandler(client), client, parents, [children]))
        cues.ready()
    else:
        pods = informers.informer(POD)
        pods.subscribe(lambda change: cues.seen(change.object["status"]["phase"]))
        cues.ready(lambda: {pod.name: pod.resource_version for pod in pods.list()})
    manager.run()


if __name__ == "__main__":
    main(Cues())
