"""One run of a script on the simulation, with a snapshot at each moment of rest."""

import dataclasses
import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from kit.client import ApplyOutcome, Client, Request, Response, Transport
from kit.controller import Result
from kit.kinds import POD, SERVICE
from kit.objects import Kind, Object
from kit.objects.owners import controller_of
from kit.runtime import ApiError, Clock
from kit.runtime.facade import core_of
from kit.testing.calls import Call
from kit.testing.explorer.outside_ids import OutsideIds
from kit.testing.explorer.snapshot import CLAIM, Snapshot
from kit.testing.explorer.steps import Modify, Recreate, Script
from kit.testing.fake.pods import ExecAnswer, LogsAnswer, call_with_wanted
from kit.testing.interceptor import Send
from kit.testing.scene import Scene
from kit.testing.simulation.environment import TIME
from kit.testing.simulation.plans import ByChance, Chooser, Deviation, Planned
from kit.testing.simulation.process import OutsideCall, Process
from kit.testing.simulation.run import Run
from kit.testing.simulation.setup import Failure, Setup
from kit.testing.simulation.strict_rules import is_own_warning
from kit.testing.simulation.user import SETTLE, Pause
from kit.testing.simulation.verdict import require_health
from kit.testing.workloads.pod_states import is_ready

_SHIFT = 400 * 86400 + 7 * 3600 + 13 * 60 + 11  # seconds, so that each part of a date and a time differs
_MOST_REPLACEMENTS = 10
BREAKING = "the containers that this change brings will never become ready"


class Route(NamedTuple):
    """After the step whose number is `hurried`, counting from 1, the user does not wait for rest.

    With `quick_start`, the controller misses the states on the workloads' way in the first step. That saves many syncs
    in a step that only sets the scene.
    """

    script: Script
    plan: tuple[Deviation, ...] = ()
    hurried: int = 0
    quick_start: bool = False


class Answers(NamedTuple):
    on_exec: ExecAnswer | None
    on_logs: LogsAnswer | None


class _RefusedStepError(Failure):
    """The API server does not let the user take this step, so the scenario ends before it."""


class Walk(Run):
    """`snapshots` has one for each step, by its number, after which everything came to rest.

    A `shifted` walk starts at another time, and gets other UIDs, versions, generations, names and ports. Whatever
    differs between it and the plain walk is generated.
    """

    def __init__(
        self, setup: Setup, answers: Answers, route: Route, *, shifted: bool = False, chance: ByChance | None = None
    ) -> None:
        self.route = route
        self.snapshots: dict[int, Snapshot] = {}
        self.failure: Failure | None = None
        self.has_guessed_an_answer = False
        self._is_shifted = shifted
        self._children: dict[str, Request] = {}
        self._is_only_created: dict[str, bool] = {}  # by UID, for the objects that were applied
        self._deleted_claims: set[str] = set()
        self._activity: set[str] = set()
        self._outside_ids = OutsideIds()
        setup = dataclasses.replace(setup, start_time=setup.start_time + _SHIFT * shifted)
        chooser: Chooser = chance or Planned(route.plan)
        super().__init__(setup, self._scenario, chooser, len(route.script))
        self.at_first = self._snapshot()
        self.user.run_workloads()
        self.user.on_exec(functools.partial(self._exec, answers.on_exec or self._no_output))
        self.user.on_logs(answers.on_logs or self._no_output)
        if shifted:
            self._use_up_numbers()
        try:
            self.play()
        except _RefusedStepError:
            pass
        except Failure as failure:
            self.failure = failure
        finally:
            self.end()

    @property
    def primary_kinds(self) -> set[Kind]:
        return {kind for process in self.processes for kit in process.kits for kind in kit.primary_kinds}

    @property
    def watched_kinds(self) -> list[str]:
        informers = (each for process in self.processes for each in core_of(process.informers).informers())
        return list(dict.fromkeys(each.kind.name for each in informers))

    def ended(self, outcome: Result | Exception, seconds: float) -> None:
        """The walk observes each sync, to learn of the timers that it sets."""
        if isinstance(outcome, Result) and outcome.requeue_after is not None:
            self._activity.add(f"timer {outcome.requeue_after}")

    def fought(self, kind: str, field: str, manager: str) -> None:
        return

    def _scenario(self, scene: Scene) -> Iterator[Pause | None]:
        for number, step in enumerate(self.route.script, 1):
            try:
                if isinstance(step, Recreate):
                    sample = step.inputs.objects[step.index]
                    live = scene.assert_has(sample.kind, sample.name, namespace=sample.namespace)
                    self.user.delete_to_recreate(self.environment.storage.by_uid[live.uid], self.managers)
                else:
                    step.perform(scene)
            except ApiError as error:
                raise _RefusedStepError("step", str(error)) from None
            if isinstance(step, Modify) and step.broken:
                self.environment.story.append(BREAKING)
            if self._is_shifted and number == 1:
                self._raise_generations()
            yield None if number == self.route.hurried else SETTLE

    def _at_rest(self) -> None:
        for _ in range(_MOST_REPLACEMENTS):
            if not (stuck := self._stuck_pods()):
                break
            self.environment.story.append("an administrator deletes the Pods that their StatefulSet does not replace")
            for pod in stuck:
                self.user.delete(POD, pod.name, namespace=pod.namespace)
            self.rest()
        require_health(self)
        self.snapshots[self.user.steps] = self._snapshot()

    def _snapshot(self) -> Snapshot:
        environment = self.environment
        history = environment.storage.since(1)
        seen = max((len(each.history) for each in self.snapshots.values()), default=0)
        events = [each.new.obj for each in history[seen:] if each.new and each.new.is_event]
        activity, self._activity = self._activity | {f"{it.get('reason')}: {it.get('message')}" for it in events}, set()
        users_text = b"".join(each for step in self.route.script for each in step.inputs.encoded)
        return Snapshot(
            stored=[each for each in environment.storage.by_uid.values() if not each.is_event],
            history=history,
            outside=environment.outside_state,
            outside_ids=self._outside_ids.meanings(environment.outside_state, users_text),
            managers=frozenset(self.managers),
            children=dict(self._children),
            only_created=frozenset(uid for uid, is_so in self._is_only_created.items() if is_so),
            masks=self._setup.masks,
            syncs=self.troubled_syncs,
            violations=self.violations(),
            has_warned=any(each.get("type") == "Warning" for each in events),
            own_warnings=frozenset(each.get("reason", "") for each in events if is_own_warning(each)),
            activity=frozenset(activity),
            deleted=list(environment.deleted),
            deleted_claims=frozenset(self._deleted_claims),
            story_length=len(environment.story),
        )

    def _stuck_pods(self) -> list[Object]:
        """A StatefulSet waits for a Pod to become ready before it replaces that Pod, even with a mended template."""
        by_uid, stuck = self.environment.storage.by_uid, []
        for pod in (each.obj for each in by_uid.values() if each.served.kind == POD and not is_ready(each.obj)):
            owner = by_uid.get((controller_of(pod) or {}).get("uid", ""))
            newest = owner and owner.obj["kind"] == "StatefulSet" and owner.obj.get("status", {}).get("updateRevision")
            if newest and pod.labels.get("controller-revision-hash") != newest and not pod.deleting:
                stuck.append(pod)
        return stuck

    def _exec(self, answer: ExecAnswer, pod: Object, command: list[str], **details: str) -> Any:
        self._activity.add(f"exec {command} {details}")
        return call_with_wanted(answer, pod, command, **details)

    def _no_output(self, *_: object) -> str:
        self.has_guessed_an_answer = True
        return ""

    def _use_up_numbers(self) -> None:
        client = self.environment.cluster.client("nobody")
        spec = {"type": "NodePort", "ports": [{"port": 1}]}
        client.delete(client.create(SERVICE.new("used-up", namespace="default", spec=spec)))

    def _raise_generations(self) -> None:
        storage = self.environment.storage
        for stored in [each for each in storage.by_uid.values() if each.served.custom]:
            storage.put(stored.with_metadata(generation=stored.obj.generation + 10))

    def _fair_share(self) -> int:
        return 0 if self.route.quick_start and self.user.steps == 1 else super()._fair_share()

    def _connect(self, transport: Transport) -> Client:
        return _NotingClient(transport, self._clock, self._is_only_created)

    def _started(self, build: Callable[..., Any]) -> Process:
        process = super()._started(build)
        for kit in process.kits:
            kit.worker.observer = self
        return process

    def _between(self, label: str, phase: str = "between") -> None:
        for informer in self._informers():  # a controller may have made another informer since the last sync
            informer.store.on_read = informer.store.on_read or functools.partial(self._note_read, informer.kind)
        super()._between(label, phase)

    def _note_read(self, kind: Kind, what: str) -> None:
        self._activity.add(f"read {kind.name} {what}")

    def _around(self, process: Process, call: Call, request: Request, send: Send) -> Response:
        def noting(request: Request) -> Response:
            version = self.environment.storage.version
            response = send(request)
            for _, _, old, new in self.environment.storage.since(version):
                if new and not old and not new.is_event:
                    self._children[new.obj.uid] = request
                elif old and call.verb.startswith("delete") and old.obj["kind"] == CLAIM:
                    self._deleted_claims.add(str(old.obj))
            return response

        if call.resource != "events":
            times: Sequence[bytes] = TIME.findall(request.body or b"")
            self._activity.add(f"{call.verb} {request.path} {request.query.get('labelSelector')} {times}")
        return super()._around(process, call, request, noting)

    def _around_outside(self, process: Process, call: OutsideCall, send: Callable[[], Any]) -> Any:
        self._activity.add(f"{call.method}{call.arguments}")

        def noting() -> Any:
            self._outside_ids.note(call.arguments, result := send())
            return result

        return super()._around_outside(process, call, noting)


class _NotingClient(Client):
    """No request shows that an object is applied with `create_only`, so the client itself tells."""

    def __init__(self, transport: Transport, clock: Clock, is_only_created: dict[str, bool]) -> None:
        super().__init__(transport, clock=clock)
        self._is_only_created = is_only_created

    def apply(self, obj: Any, **options: Any) -> ApplyOutcome:
        outcome = super().apply(obj, **options)
        uid = outcome.object.uid
        self._is_only_created[uid] = self._is_only_created.get(uid, True) and bool(options.get("create_only"))
        return outcome
