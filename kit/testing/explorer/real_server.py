"""Runs a scenario on a real API server, which may refuse a write that the fake accepts."""

from collections.abc import Callable, Sequence
from typing import Any

from kit.client import Request, Response
from kit.client.core import fetch
from kit.objects import Kind, Object
from kit.objects.object import split_key
from kit.runtime import ApiError
from kit.runtime.errors import is_bug
from kit.runtime.facade import core_of
from kit.testing.calls import Call
from kit.testing.control_plane import ControlPlane
from kit.testing.explorer.findings import story_of
from kit.testing.explorer.inputs import Inputs
from kit.testing.explorer.search import Search
from kit.testing.explorer.walker import Moment, Walker
from kit.testing.explorer.steps import Recreate, Script
from kit.testing.explorer.walk import Answers
from kit.testing.informers import FakeInformers
from kit.testing.interceptor import Interceptor, Send
from kit.testing.real_world import RealWorld
from kit.testing.simulation.setup import Setup
from kit.testing.simulation.strict_rules import Violation, crash, violations_at_rest
from kit.testing.sync_log import SyncLog
from kit.testing.world import Built, kits_of

_RETRY_TIME = 6.0  # seconds on the controller's clock, in which a failed sync is retried at least once


def run_on_real_server(plane: ControlPlane, setup: Setup, answers: Answers, search: Search, walker: Walker) -> None:
    """Add to the search's findings what the rules crash, refused and false Ready find in its scenarios."""
    fresh_is_refused: dict[Inputs, bool] = {}
    for case in search.sound:
        run = RealRun(plane, setup, answers, case.script)
        walker.runs += 1
        if not run.violations:
            continue
        number, violations = len(run.violations), run.violations[-1]
        inputs = case.script[number - 1].inputs
        if number == 1:  # each variant is created afresh before it is changed to
            fresh_is_refused[inputs] = run.has_warned and any(each.rule == "refused" for each in violations)
        if case.is_invented and fresh_is_refused.get(inputs):
            violations = [each for each in violations if each.rule != "refused"]
        for each in search.findings.unwaived(violations, case.field):
            story = story_of(Moment(walker.walk(case.script), number), users_only=True)
            search.findings.add(each._replace(text=f"On the real API server: {each.text}"), case.field, story, 0)


class RealRun:
    """`violations` has an entry for each step that was taken. It ends at the first violation."""

    def __init__(self, plane: ControlPlane, setup: Setup, answers: Answers, script: Script) -> None:
        self.violations: list[list[Violation]] = []
        self.has_warned = False  # whether the controller has recorded a Warning
        self._log = SyncLog()
        self._builders: Sequence[Callable[..., Built]] = setup.builders
        with RealWorld(plane) as self._world:
            world = self._world
            world.run_workloads()
            world.on_exec(answers.on_exec or (lambda pod, command: ""))
            world.on_logs(answers.on_logs or (lambda pod: ""))
            world.use_several_namespaces()
            world.add(self._build, outside=setup.outside() if setup.outside else None)
            for step in script:
                try:
                    if isinstance(step, Recreate):
                        return
                    step.perform(world)
                except ApiError:
                    return
                self.violations.append(found := self._rest())
                if found:
                    return

    def _build(self, informers: FakeInformers, *outside: Any) -> Built:
        sender = core_of(informers.client).sender
        sender.transport = Interceptor(sender.transport, self._around)
        kits = [kit for build in self._builders for kit in kits_of(build(informers, *outside))]
        for kit in kits:
            self._log.follow(core_of(kit))
        return kits

    def _around(self, call: Call, request: Request, send: Send) -> Response:
        response = send(request)
        if call.is_write:
            self._log.note_write(call, request, response)
            self.has_warned |= call.resource == "events" and b'"type":"Warning"' in (request.body or b"")
        return response

    def _rest(self) -> list[Violation]:
        try:
            self._world.advance(_RETRY_TIME)
        except Exception as error:
            for outcome in self._log.troubled:
                if outcome.error is error and is_bug(error):
                    return [crash(outcome.title, error)]
            raise
        return list(violations_at_rest(self._log.troubled, self._find, lambda _: self.has_warned))

    def _find(self, kind: Kind, key: str) -> Object | None:
        namespace, name = split_key(key)
        return fetch(self._world.user, kind.new(name, namespace=namespace))
