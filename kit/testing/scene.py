"""What a test does as the cluster's user: put objects in, change them, and look at them."""

import builtins
from collections.abc import Callable, Mapping
from typing import Any

from events import Event
from kit.client import Client, ExecResult
from kit.client.core import fetch
from kit.client.discovery import EVENT
from kit.files import difference
from kit.objects import Kind, Object, deep_copy
from kit.objects.crd.definition import CRD
from kit.objects.models import kind_of
from kit.testing.fake.cluster import event_of
from kit.testing.fake.pods import PodAnswers
from kit.testing.loading import Loadable, objects_in
from kit.testing.workloads.faults import Workloads

USER = "user"


class Scene:
    """The user's half of a world, which a simulation passes to its scenario and its checks.

    Names are in its `namespace`, unless a call gives another. `user` is the client behind it.
    A model class such as `V1ConfigMap` can stand for its kind, but the results are always `Object`s.
    """

    outside: Any = None  # in a simulation, the fake of the outside system

    def __init__(self, user: Client, namespace: str) -> None:
        self.user = user
        self.namespace = namespace

    def new(self, kind: Kind | type, name: str, *, namespace: str | None = None, **fields: Any) -> Object:
        """An object that is not stored yet."""
        namespaced = self.user.resource(kind := kind_of(kind)).namespaced
        return kind.new(name, namespace=(namespace or self.namespace) if namespaced else None, **fields)

    def install(self, *crds: Mapping[str, Any]) -> None:
        """Serve these kinds. `load` does that too, for the CRDs among its objects."""
        raise NotImplementedError("a check only looks")

    def on_exec(self, function: Callable[..., str | ExecResult]) -> None:
        """Answer the controller's `exec` calls, as `FakeCluster.on_exec` does. The Pod must exist."""
        self._pod_answers().on_exec = function

    def on_logs(self, function: Callable[..., str]) -> None:
        """Answer the controller's requests for logs, as `FakeCluster.on_logs` does. The Pod must exist."""
        self._pod_answers().on_logs = function

    def run_workloads(self) -> Workloads:
        """From now on, workloads get Pods and statuses, claims are bound, and Pods become ready.

        The result can make Pods unhealthy. Each call returns the same one.
        """
        return self._workloads()

    def load(self, *sources: Loadable) -> builtins.list[Object]:
        """Apply objects, with their status: dicts, YAML text, files or folders. Loading one again changes it."""
        found = [each for source in sources for each in objects_in(source)]  # all are read before any is stored
        if sources and not found:
            raise ValueError(f"there is no object in {', '.join(map(str, sources))}")
        stored = []
        for where, obj in found:
            try:
                stored.append(self._load(obj))
            except Exception as error:
                error.add_note(f"while loading {obj} from {where}")
                raise
        return stored

    def create(self, kind: Kind | type, name: str, *, namespace: str | None = None, **fields: Any) -> Object:
        return self.user.create(self.new(kind, name, namespace=namespace, **fields), field_manager=USER)

    def patch(self, kind: Kind | type, name: str, *, namespace: str | None = None, **fields: Any) -> Object:
        """A merge patch. `status` goes to its subresource, where there is one."""
        target = self.new(kind, name, namespace=namespace)
        subresources = self.user.resource(target.kind).subresources
        if "status" in fields and "status" in subresources:
            reply = self.user.patch(target, {"status": fields.pop("status")}, subresource="status", field_manager=USER)
            if not fields:
                return reply
        return self.user.patch(target, fields, field_manager=USER)

    def delete(self, kind: Kind | type, name: str, *, namespace: str | None = None) -> bool:
        return self.user.delete(self.new(kind, name, namespace=namespace))

    def find(self, kind: Kind | type, name: str, *, namespace: str | None = None) -> Object | None:
        return fetch(self.user, self.new(kind, name, namespace=namespace))

    def list(self, kind: Kind | type, *, namespace: str | None = None) -> builtins.list[Object]:
        return self.user.list(kind_of(kind), namespace=self.new(kind, "", namespace=namespace).namespace)

    def events(self, obj: Object) -> builtins.list[Event]:
        """Those about this very object, oldest first. A repeat is not listed again.

        One without a UID, as from `new`, stands for the object that has its name now.
        """
        obj = obj if obj.uid else self.assert_has(obj.kind, obj.name, namespace=obj.namespace)
        found = self.user.list(
            EVENT, namespace=obj.namespace or "default", field_selector={"involvedObject.uid": obj.uid}
        )
        return [event_of(each) for each in found]

    def assert_has(self, kind: Kind | type, name: str, *, namespace: str | None = None, **fields: Any) -> Object:
        """The object exists and has these fields. Maps may have more keys; lists must have just these items."""
        __tracebackhide__ = True
        found, wanted = self.find(kind, name, namespace=namespace), deep_copy(fields)
        if found is None:
            others = ", ".join(each.name for each in self.list(kind, namespace=namespace)) or "none"
            raise AssertionError(f"there is no {kind_of(kind).name} {name} (there are: {others})")
        shown = {name: _as_far_as(inner, found.get(name)) for name, inner in wanted.items()}
        require_equal(wanted, shown, f"{found} is not as expected")
        return found

    def assert_absent(self, kind: Kind | type, name: str, *, namespace: str | None = None) -> None:
        __tracebackhide__ = True
        if found := self.find(kind, name, namespace=namespace):
            why = f", and waits for its finalizers {found.metadata.get('finalizers')}" if found.deleting else ""
            raise AssertionError(f"{found} exists{why}")

    def assert_events(self, obj: Object, *expected: Event | str) -> None:
        """Just these, in this order. A string is a reason."""
        __tracebackhide__ = True
        found = self.events(obj)
        by_reason = {each for each in expected if isinstance(each, str)}

        def line(event: Event | str) -> str:
            if isinstance(event, str):
                return event
            return event.reason if event.reason in by_reason else f"{event.type} {event.reason}, {event.message}"

        require_equal([*map(line, expected)], [*map(line, found)], f"the Events of {obj} are not as expected")

    def _pod_answers(self) -> PodAnswers:
        raise NotImplementedError("a check only looks")

    def _workloads(self) -> Workloads:
        raise NotImplementedError("a check only looks")

    def _load(self, obj: Object) -> Object:
        if obj.kind == CRD:
            self.install(obj)
            return obj
        obj = obj | {"metadata": obj.metadata | self.new(obj.kind, obj.name, namespace=obj.namespace).metadata}
        for name in ("uid", "resourceVersion"):  # as `kubectl get -o yaml` prints them
            obj.metadata.pop(name, None)
        stored = self.user.apply(obj, field_manager=USER).object
        if obj.get("status") and "status" in self.user.resource(obj.kind).subresources:
            stored = self.user.apply(obj, subresource="status", field_manager=USER).object
        return stored


def require_equal(expected: Any, found: Any, title: str) -> None:
    __tracebackhide__ = True
    if changes := difference(expected, found, "expected", "found"):
        raise AssertionError(f"{title}\n{changes}")


def _as_far_as(wanted: Any, found: Any) -> Any:
    """`found`, without the keys that `wanted` does not ask about. A missing key is `None`."""
    if isinstance(wanted, dict) and isinstance(found, dict) and wanted:
        return {name: _as_far_as(inner, found.get(name)) for name, inner in wanted.items()}
    if isinstance(wanted, list) and isinstance(found, list):
        return [*map(_as_far_as, wanted, found), *found[len(wanted) :]]
    return found
