"""Runs a scenario on a real API server, which may refuse a write that the fake accepts."""

from kit.client import Request, Response
from kit.objects import Kind, Object
from kit.objects.codec import decode
from kit.objects.object import split_key
from kit.runtime import ApiError
from kit.runtime.facade import core_of
from kit.testing.calls import Call
from kit.testing.control_plane import ControlPlane
from kit.testing.explorer.inputs import Inputs
from kit.testing.explorer.search import Search
from kit.testing.explorer.steps import Recreate, Script
from kit.testing.explorer.stories import story_of
from kit.testing.explorer.walk import Answers
from kit.testing.explorer.walker import Moment, Walker
from kit.testing.interceptor import Send
from kit.testing.real_world import RealWorld
from kit.testing.simulation.setup import Setup
from kit.testing.simulation.strict_rules import Violation, crash, is_own_warning, violations_at_rest
from kit.testing.sync_log import SyncLog

_RETRY_TIME = 6.0  # seconds on the controller's clock, in which a failed sync is retried at least once


def run_on_real_server(plane: ControlPlane, setup: Setup, answers: Answers, search: Search, walker: Walker) -> None:
    """Add to the search's findings what the rules crash, refused and false Ready find in its scenarios."""
    fresh_is_refused: dict[Inputs, bool] = {}
    with RealWorld(plane) as holder:
        holder.run_workloads()  # so that the real workload controllers are started only once
        for case in search.sound:
            with RealRun(plane, setup) as run:
                number, violations = run.play(answers, case.script)
            inputs = case.script[number - 1].inputs
            if number == 1:  # each variant is created afresh before it is changed to
                fresh_is_refused[inputs] = run.has_warned and any(each.rule == "refused" for each in violations)
            if case.is_invented and fresh_is_refused.get(inputs):
                violations = [each for each in violations if each.rule != "refused"]
            for each in search.findings.unwaived(violations, case.field):
                moment = Moment(walker.walk(case.script), number)
                story = story_of(moment, search.samples.inputs, users_only=True)
                there = each._replace(text=f"On the real API server: {each.text}")
                search.findings.add(there, case.field, story, 0, moment.walk)


class RealRun(RealWorld):
    """A real world that knows how each sync has ended."""

    def __init__(self, plane: ControlPlane, setup: Setup) -> None:
        self.has_warned = False  # whether the controller has recorded a Warning
        self._setup = setup
        self._log = SyncLog(setup.catalogue)
        self._has_own_warning = False
        super().__init__(plane)

    def play(self, answers: Answers, script: Script) -> tuple[int, list[Violation]]:
        """Returns the number of the first step after which there are violations, and those violations."""
        self._use_several()
        self.run_workloads()
        self.on_exec(answers.on_exec or (lambda pod, command: ""))
        self.on_logs(answers.on_logs or (lambda pod: ""))
        outside = self._setup.outside() if self._setup.outside else None
        for build in self._setup.builders:
            self.add(build, outside=outside)
        for number, step in enumerate(script, 1):
            if isinstance(step, Recreate):
                break
            try:
                step.perform(self)
            except ApiError:
                break
            if found := self._rest():
                return number, found
        return 0, []

    def _around(self, call: Call, request: Request, send: Send) -> Response:
        response = super()._around(call, request, send)
        if call.is_write:
            self._log.note_write(call, request, response)
        if (call.verb, call.resource) == ("create", "events"):
            event = decode(request.body or b"{}")
            self.has_warned |= event.get("type") == "Warning"
            self._has_own_warning |= is_own_warning(event)
        return response

    def _rest(self) -> list[Violation]:
        for kit in self.kits:
            self._log.follow(core_of(kit))
        try:
            self.advance(_RETRY_TIME)
        except Exception as error:
            if not (titles := [each.title for each in self._log.troubled if each.error is error]):
                raise
            return [crash(titles[0], error)]
        return list(violations_at_rest(self._log.troubled, self._live, lambda _: self._has_own_warning))

    def _live(self, kind: Kind, key: str) -> Object | None:
        namespace, name = split_key(key)
        return self.find(kind, name, namespace=namespace)
