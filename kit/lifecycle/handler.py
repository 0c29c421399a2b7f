"""The handler: its settings, and when an object is synced."""

import logging
from collections.abc import Callable, Iterable
from dataclasses import replace

from kit.client import Client
from kit.client.editing import ObjectGoneError
from kit.client.finalizers import check_finalizer
from kit.controller import ControllerHandler, Result, Watch
from kit.lifecycle.contract import ReconcileParameters, ResourceManager
from kit.lifecycle.deletion import Deletion
from kit.lifecycle.dependencies import NO_DEPENDENCIES, Dependencies, DependencyDefinitions
from kit.lifecycle.editor import LAST_APPLIED_ANNOTATION, READY, inputs_of, read_status
from kit.lifecycle.permissions import ACCESS_PERMISSION_ANNOTATION
from kit.lifecycle.progress import Progress
from kit.lifecycle.status import DEFAULT_DEFINITION, ResourceDefinition
from kit.lifecycle.step import SharedState
from kit.objects import Kind, Object, find_condition, label_problem
from kit.objects.codec import same
from kit.objects.object import finalizers_of, join_key
from kit.runtime.errors import refuse_async

log = logging.getLogger(__name__)

# More steps in a row than any honest way to rest has: the answers go in a circle.
MOST_AT_ONCE = 6


class LifecycleHandler(ControllerHandler):
    """Keeps a thing outside the cluster for each object of `kind`, by the four calls of `manager`.

    `annotation_base` is the prefix of its two annotations, by default the kind's group. `completion` is the last step
    before `Succeeded`, such as writing a Secret.
    """

    def __init__(
        self,
        client: Client,
        kind: Kind,
        manager: ResourceManager,
        finalizer: str,
        *,
        annotation_base: str | None = None,
        agent_name: str | None = None,
        parameters: ReconcileParameters | None = None,
        dependencies: Callable[[Object], DependencyDefinitions] | None = None,
        definition: ResourceDefinition | None = None,
        completion: Callable[[Object], object] | None = None,
    ) -> None:
        _check(client, kind, manager, finalizer)
        self.client = client
        self.kind = kind
        self.manager = manager
        self.finalizer = finalizer
        self.annotation_base = kind.group if annotation_base is None else annotation_base
        if label_problem(self.annotation_base + LAST_APPLIED_ANNOTATION):
            raise ValueError(f"annotation_base must be a DNS name such as example.com, not {self.annotation_base!r}")
        self.agent_name = agent_name or f"{kind.name.lower()}-controller"
        self.parameters = parameters or ReconcileParameters()
        self.definition = definition or DEFAULT_DEFINITION
        self.dependencies = dependencies or _none
        self._shared_by_syncs = SharedState(
            self.annotation_base + ACCESS_PERMISSION_ANNOTATION,
            self.annotation_base + LAST_APPLIED_ANNOTATION,
            Dependencies(client, self, self.dependencies),
        )
        self._steps_at_once: dict[str, int] = {}  # by key; one key is never in two workers, so it needs no lock
        self.completion = completion
        refuse_async(completion, "a completion")
        if not (completion is None or callable(completion)):
            raise ValueError(f"a completion is a function, unlike a {type(completion).__name__}")

    def watches(self) -> Iterable[Watch]:
        self._shared_by_syncs.dependencies.join()
        return ()

    def predicate(self, old: Object, new: Object) -> bool:
        """Its own writes never pass, so they disturb no timer and no backoff."""
        definition = self.definition
        if old.uid != new.uid or old.deleting != new.deleting or self.finalizer not in finalizers_of(new):
            return True
        was, status = read_status(definition, old), read_status(definition, new)
        looked_at = (find_condition(new.get("status"), READY) or {}).get("observedGeneration")
        if (was.state and not status.state) or (looked_at and new.generation not in (old.generation, looked_at)):
            return True
        before, after = (inputs_of(each, definition, self._shared_by_syncs.last_applied_key) for each in (old, new))
        if status.is_failed:
            permissions = {each.annotations.get(self._shared_by_syncs.permissions_key) for each in (old, new)}
            return len(permissions) > 1 or not same(before["content"], after["content"])
        return not same(before, after)

    def sync(self, obj: Object) -> Result:
        try:
            result = (Deletion if obj.deleting else Progress)(self, self._shared_by_syncs, obj).run()
        except ObjectGoneError:
            return Result()
        steps = self._steps_at_once.pop(obj.key, 0) + 1
        if result.requeue_after != 0:
            return result
        if steps > MOST_AT_ONCE:
            log.warning("%s does not come to rest: the manager's answers contradict each other", obj)
            return replace(result, requeue_after=self.parameters.requeue_after)
        self._steps_at_once[obj.key] = steps
        return result

    def on_gone(self, namespace: str, name: str) -> None:
        key = join_key(namespace, name)
        self._steps_at_once.pop(key, None)
        self._shared_by_syncs.warned_of.pop(key, None)


def _none(obj: Object) -> DependencyDefinitions:
    return NO_DEPENDENCIES


def _check(client: Client, kind: Kind, manager: ResourceManager, finalizer: str) -> None:
    if client is None:
        raise ValueError("a LifecycleHandler needs a client")
    if not isinstance(kind, Kind):
        raise ValueError(f"kind must be a Kind, such as Kind('example.com/v1', 'Bucket'), not {kind!r}")
    calls = {name: getattr(manager, name, None) for name in ("create", "update", "verify", "delete")}
    if lacking := [name for name, call in calls.items() if not callable(call)]:
        raise ValueError(f"the manager has no method {', '.join(lacking)}")
    for name, call in calls.items():
        refuse_async(call, f"the manager's {name}")
    check_finalizer(finalizer)
