"""One interface to the fake and the real cluster, so that a test can run on both.

`user` stands for everybody else. `client` and `informers` are the code under test, and `calls` lists its requests.
"""

import threading
from contextlib import ExitStack

from events import Event
from kit import Client, InformerFactory, Kind
from kit.runtime import NotFoundError
from kit.testing import FakeInformers, wait_for
from tests.support.kinds import EVENT

EVERYTHING = Kind("rbac.authorization.k8s.io/v1", "ClusterRole").new(
    "everything", rules=[{"apiGroups": ["*"], "resources": ["*"], "verbs": ["*"]}]
)


class World:
    def create(self, kind, name, **fields):
        return self.user.create(self.new(kind, name, **fields))

    def new(self, kind, name, **fields):
        return kind.new(name, namespace=self.namespace if self.user.resource(kind).namespaced else None, **fields)

    def find(self, kind, name):
        try:
            return self.user.get(kind, name, namespace=self.namespace)
        except NotFoundError:
            return None

    def events(self, obj):
        found = self.user.list(
            EVENT, namespace=obj.namespace or "default", field_selector={"involvedObject.uid": obj.uid}
        )
        return [Event(each["type"], each["reason"], each["message"]) for each in found]

    def requests(self, since=0):
        """Verb and resource of each call after the first `since`, apart from discovery and watches."""
        return [
            f"{call.verb} {call.resource}" for call in self.calls()[since:] if call.resource and call.verb != "watch"
        ]


class FakeWorld(World):
    namespace = "default"

    def __init__(self, cluster):
        self.cluster = cluster
        self.user, self.install = cluster.client(), cluster.install
        self.restart()

    def restart(self, **options):
        self.client = self.cluster.client("tested")
        self.informers = FakeInformers(self.client, **options)
        self.kits = []

    def calls(self):
        return self.cluster.calls("tested")

    def start(self, *kits):
        self.kits += kits
        self.settle()

    def settle(self):
        self.informers.settle(*self.kits)

    def until(self, condition):
        self.settle()
        result = condition()
        assert result
        return result


class RealWorld(World, ExitStack):
    def __init__(self, plane, namespace):
        ExitStack.__init__(self)
        self.plane = plane
        self.namespace = namespace
        self.user, self.install = plane.client(), plane.install
        self.callback(self.user.close)
        self.user.create(Kind("v1", "Namespace").new(namespace))
        self.kubeconfig = plane.service_account(namespace, role=EVERYTHING)
        self._running = self.enter_context(ExitStack())
        self.restart()

    def restart(self):
        self._running.close()
        self.client = Client.from_kubeconfig(self.kubeconfig)
        self._running.callback(self.client.close)
        self.informers = InformerFactory(self.client, namespace=self.namespace)

    def calls(self):
        return self.plane.calls(self.namespace)

    def start(self, *kits):
        self._running.enter_context(self.informers)
        for kit in kits:
            thread = threading.Thread(target=kit.run, args=(2,))
            thread.start()
            self._running.callback(thread.join)
            self._running.callback(kit.stop)

    def until(self, condition):
        return wait_for(condition)
