"""One run: the schedule, with the faults that a chooser asks for at its points."""

import math
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

from kit.client import Request, Response
from kit.objects.object import join_key
from kit.runtime import current_sync
from kit.runtime.facade import core_of
from kit.testing.calls import Call, parse_call
from kit.testing.fake.kinds import Served
from kit.testing.fake.storage import Stored
from kit.testing.interceptor import Send, lost_reply, refusal
from kit.testing.simulation.plans import COLLECTOR, RESTART, WORKLOADS, Action, Chooser, Deviation, Point
from kit.testing.simulation.process import OutsideCall, Process
from kit.testing.simulation.scheduler import Scheduler
from kit.testing.simulation.setup import Failure, Setup
from kit.testing.simulation.strict_rules import Violation, violations_at_rest
from kit.testing.simulation.user import Scenario
from kit.testing.sync_log import SyncOutcome

_FAILURES = {
    ("refusal", "before"): [Action("refusal", number=500), Action("refusal", number=429)],
    ("refusal", "read"): [Action("refusal", number=500), Action("refusal", number=429)],
    ("lost reply", "after"): [Action("lost reply")],
    ("crash", "before"): [Action("crash")],
    ("crash", "after"): [Action("crash")],
}


class Run(Scheduler):
    def __init__(self, setup: Setup, scenario: Scenario, chooser: Chooser, most_steps: float = math.inf) -> None:
        super().__init__(setup, scenario, most_steps)
        self.chooser: Chooser | None = chooser  # none once the faults are over
        self.points: dict[Point, int] = {}  # each with the number of steps that the user had taken
        self.plan: list[Deviation] = []  # those that had an effect
        self._occurrences: Counter[tuple[str, str]] = Counter()
        self.managers: set[str] = set()  # the controllers' field managers

    @property
    def troubled_syncs(self) -> list[SyncOutcome]:
        return [outcome for process in self.processes for outcome in process.log.troubled]

    def violations(self) -> list[Violation]:
        """Of the strict rules, those that the present state breaks."""
        return list(violations_at_rest(self.troubled_syncs, self.environment.find, self.environment.has_warning))

    def _at_rest(self) -> None:
        for each in self.violations() if self._setup.strict else ():
            raise Failure(each.rule, f"{each.rule}: {each.text}") from each.cause

    def _between(self, label: str, phase: str = "between") -> None:
        self._visit(phase, label, None, None)

    def _around(self, process: Process, call: Call, request: Request, send: Send) -> Response:
        sync, label = current_sync(), str(call)
        who = sync.controller if sync else process.name
        if failure := self._visit("before" if call.is_write else "read", label, process, request):
            self.environment.story.append(f"{who}: {label} is refused with {failure.number}")
            return refusal(failure.number)
        if not call.is_write:
            return send(request)
        self.managers.add(request.query.get("fieldManager", ""))
        subject = next((kit.works_for(key) for kit, key in reversed(process.syncing) if sync), None)
        response = self.environment.write(who, call, request, send, subject)
        process.log.note_write(call, request, response)
        if self._visit("after", label, process, request):
            self.environment.story.append(f"the reply to {label} is lost")
            raise lost_reply()
        return response

    def _around_outside(self, process: Process, call: OutsideCall, send: Callable[[], Any]) -> Any:
        # Its arguments may differ from run to run, and a point's name should not.
        method, label = f"{call.method}()", str(call)
        who = sync.controller if (sync := current_sync()) else process.name
        if self._visit("before", method, process, None):
            self.environment.story.append(f"{who}: {label} fails")
            raise self._setup.outside_error("the simulation made this call fail")
        result = self.environment.call_outside(who, label, send)
        if self._visit("after", method, process, None):
            self.environment.story.append(f"the reply to {method} is lost")
            raise self._setup.outside_error("the simulation lost this call's reply")
        return result

    def _visit(self, phase: str, label: str, process: Process | None, request: Request | None) -> Action | None:
        """Let things happen at this point. Returns the action that fails the call, if one does."""
        if self.chooser is None or (process is not None and not process.kits):  # or it is being built
            return None
        point = Point(phase, label, self._occurrences[phase, label])
        self._occurrences[phase, label] += 1
        self.points[point] = self.user.steps
        for action in self.chooser.at(point, lambda fault: self._options(phase, request, fault)):
            told = len(self.environment.story)
            self.plan.append(deviation := Deviation(point, action))
            if action.fault in ("refusal", "lost reply"):
                self.disturbances += 1
                return action
            if self._do(action, point, process, request):
                self.disturbances += 1
                if action.fault == "race" and process and len(self.environment.story) > told:
                    self.environment.story.insert(told, f"just {'after' if phase == 'after' else 'before'} {label}:")
            else:
                self.plan.remove(deviation)
            if process is not None:
                process.require_alive()
        return None

    def _options(self, phase: str, request: Request | None, fault: str) -> Sequence[Action]:
        if fault in ("lag", "relist", "race"):
            names = list(dict.fromkeys(each.kind.name for each in self._informers()))
            if fault != "relist":
                names += [COLLECTOR, WORKLOADS] if self.environment.stand_ins else [COLLECTOR]
            if fault != "race":
                return [Action(fault, name, steps) for name in names for steps in (0, 1, 2)]
            others = ["sync", *["user"] * len(names) * self.user.is_ready, *[RESTART] * (phase == "down")]
            return [Action(fault, name) for name in [*names, *others]]
        if fault == "recreate":
            return [Action(fault, name) for name in self._recreatable()]
        if fault == "conflict":
            return [Action(fault)] if phase == "before" and request and self._target(request) else []
        if (fault, phase) == ("crash", "between"):
            return [Action(fault, number=number) for number in range(len(self.processes))]
        return _FAILURES.get((fault, phase), ())

    def _do(self, action: Action, point: Point, process: Process | None, request: Request | None) -> bool:
        """Whether it had an effect."""
        fault, what, number = action
        story = self.environment.story
        if fault == "crash":
            victim = process or self.processes[number]
            story += [] if victim.dead else [f"{victim.name} crashes" + f" {point.phase} {point.label}" * bool(process)]
            was_dead, victim.dead = victim.dead, True
            return not was_dead
        if fault == "conflict" and request and (stored := self._target(request)):
            self.environment.storage.put(stored)
            story.append(f"somebody else writes {stored.obj['kind']} {stored.obj.name} first, leaving it as it was")
            return True
        if fault in ("lag", "relist"):
            name = what or (written.kind.name if request and (written := self._served(request)) else None)
            names = [name] if name in (COLLECTOR, WORKLOADS) else [each.kind.name for each in self._informers(name)]
            begun = [self._begin_lag(each, number, relists=fault == "relist") for each in names]
            return any(begun)
        if fault == "recreate" and (stored := self._to_recreate(what)):
            story.append(f"the user is going to delete {stored.obj} and make it again")
            self._by_user(lambda: self.user.delete_to_recreate(stored, self.managers))
            self._by_user(self.user.recreate_if_gone)
            return True
        return fault == "race" and self._race(what)

    def _race(self, who: str) -> bool:
        if who == "user":
            if ready := self.user.is_ready:
                self._user_step()
            return ready
        if who == COLLECTOR:
            return self.environment.collect_garbage()
        if who == WORKLOADS:
            return self._step_workloads()
        if who == RESTART:
            return self._restart()
        if who == "sync":
            alive = [each for each in self.processes if not each.dead]
            return any(self._sync(process, kit) for process in alive for kit in process.kits)
        if taken := [each for each in self._informers(who) if self._take_in(each)]:
            self.environment.story.append(f"the cache of {who} takes one step")
        return bool(taken)

    def _served(self, request: Request) -> Served | None:
        api_version, call = parse_call(request)
        return core_of(self.environment.cluster).catalogue.find(api_version, call.resource.partition("/")[0])

    def _target(self, request: Request) -> Stored | None:
        served, (_, call) = self._served(request), parse_call(request)
        return self.environment.storage.get(served, join_key(call.namespace, call.name)) if served else None

    def _to_recreate(self, title: str) -> Stored | None:
        found = self._recreatable()
        return found.get(title) if title else next(iter(found.values()), None)

    def _recreatable(self) -> dict[str, Stored]:
        """The primary objects that the user has made, unless something that they wrote would go with them."""
        if not self.user.can_recreate or self.environment.user_has_meddled:
            return {}
        primary = [(it.group, it.name) for each in self.processes for kit in each.kits for it in kit.primary_kinds]
        live = filter(None, map(self.environment.storage.by_uid.get, self.environment.users_own))
        ours = (each for each in live if (each.served.kind.group, each.served.kind.name) in primary)
        return {str(each.obj): each for each in ours if not each.obj.deleting}
