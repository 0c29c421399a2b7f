"""Worlds for the kit's own tests. On the real cluster, the code under test runs in its threads, as in production."""

import threading
from contextlib import ExitStack

from kit import Client, InformerFactory, Kind
from kit.testing import FakeInformers, FakeWorld, Scene, wait_for

EVERYTHING = Kind("rbac.authorization.k8s.io/v1", "ClusterRole").new(
    "everything", rules=[{"apiGroups": ["*"], "resources": ["*"], "verbs": ["*"]}]
)


class Requests:
    def requests(self, since=0):
        """Verb and resource of each call after the first `since`, apart from discovery and watches."""
        return [
            f"{call.verb} {call.resource}" for call in self.calls()[since:] if call.resource and call.verb != "watch"
        ]


class SteppedWorld(Requests, FakeWorld):
    def calls(self):
        return self.cluster.calls("controller")

    def restart(self, **options):
        super().restart()
        self.informers = FakeInformers(self.client, **options)

    def start(self, *kits):
        self.kits += kits
        self.settle()

    def until(self, condition):
        self.settle()
        result = condition()
        assert result
        return result


class ThreadedWorld(Requests, Scene, ExitStack):
    def __init__(self, plane, namespace):
        ExitStack.__init__(self)
        Scene.__init__(self, plane.client(), namespace)
        self.plane, self.install = plane, plane.install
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
