"""`FakeCluster`: an API server in memory."""

from collections.abc import Callable, Mapping
from typing import Any

from events import Event
from kit.client import Client, ExecResult
from kit.objects import Object
from kit.testing.calls import Call
from kit.testing.clock import FakeClock
from kit.testing.fake.server import FakeServer, FakeTransport


class FakeCluster:
    """Serves the common built-in kinds and the kinds of the given CRDs, on a `FakeClock`."""

    def __init__(self, *crds: Mapping[str, Any], clock: FakeClock | None = None) -> None:
        self.clock = clock or FakeClock()
        self._kit_core = FakeServer(self.clock)
        self.install(*crds)

    def install(self, *crds: Mapping[str, Any]) -> None:
        """Serve the kinds of these CustomResourceDefinitions too."""
        for crd in crds:
            self._kit_core.catalogue.install(crd)

    def client(self, user: str = "admin") -> Client:
        """A new one. `user` only keeps its `calls` apart from others'."""
        return Client(FakeTransport(self._kit_core, user), clock=self.clock)

    def calls(self, user: str) -> list[Call]:
        """Each request that the clients of `user` have made."""
        return list(self._kit_core.calls.get(user, ()))

    def events(self, obj: Object | None = None) -> list[Event]:
        """The stored Events, oldest first: all, or those about `obj`."""
        with self._kit_core.lock:
            stored = [each.obj for each in self._kit_core.storage.by_uid.values() if each.is_event]
        return [event_of(each) for each in stored if obj is None or each["involvedObject"].get("uid") == obj.uid]

    def on_exec(self, function: Callable[..., str | ExecResult]) -> None:
        """Answer each `Client.exec` with `function(pod, command)`, which returns the stdout or an `ExecResult`.

        If the function has a parameter named `container` or `stdin`, it is given that too, as text.
        """
        self._kit_core.pods.on_exec = function

    def on_logs(self, function: Callable[..., str]) -> None:
        """Answer each request for a log with `function(pod)`, which returns the whole log.

        The function may also have parameters named `container`, `previous`, `timestamps` and `since_seconds`.
        """
        self._kit_core.pods.on_logs = function

    def compact(self) -> None:
        """Forget the history: a watch or a paged list that is behind gets 410."""
        with self._kit_core.lock:
            self._kit_core.storage.compact()


def event_of(stored: Mapping[str, Any]) -> Event:
    return Event(stored.get("type") or "Normal", stored.get("reason") or "Unknown", stored.get("message", ""))
