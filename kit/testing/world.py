"""A cluster and a controller, both in the test's own thread."""

import functools
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Literal, Self

from kit.client import Client, Request, Response, Transport
from kit.controller import ControllerKit
from kit.controller.base import Kit
from kit.controller.leadership import Leadership
from kit.manager.why.inquiry import Inquiry
from kit.manager.why.printing import printed
from kit.objects import Kind, Object
from kit.objects.access import allows
from kit.objects.codec import decode
from kit.objects.models import kind_of
from kit.objects.object import qualified_name
from kit.operator import Operator
from kit.operator.admission_function import AdmissionFunction
from kit.runtime.facade import core_of
from kit.testing.calls import Call, parse_call, verbs_checked
from kit.testing.clock import FakeClock, advance_past
from kit.testing.fake.cluster import FakeCluster
from kit.testing.fake.pods import PodAnswers
from kit.testing.informers import FakeInformers, due_times, end_process, require_filled
from kit.testing.interceptor import Interceptor, Send, lost_reply, refusal
from kit.testing.scene import USER, Scene, require_equal
from kit.testing.workloads.faults import Workloads
from kit.testing.workloads.on_fake import run_stand_ins, stand_ins_of
from kit.testing.workloads.stand_ins import StandIns

Built = Kit | Iterable[Kit]

MOST_STAND_IN_WRITES = 5000  # in one settle


def kits_of(built: Built) -> list[Kit]:
    found = list(built) if isinstance(built, Iterable) else [built]
    if not all(isinstance(each, Kit) for each in found):
        raise TypeError(f"the function must return a kit or several, not {built!r}")
    for kit in found:
        core_of(kit).open()
    return found


def crds_of(build: object) -> list[Object]:
    return core_of(build).needed_crds() if isinstance(build, Operator) else []


def admission_of(build: object) -> list[AdmissionFunction]:
    return core_of(build).admission if isinstance(build, Operator) else []


def require_outside(build: object, given: object, example: str) -> None:
    """A test must not reach a real outside system by accident."""
    if isinstance(build, Operator) and core_of(build).outside is not None and given is None:
        raise TypeError(f"{build.name} has an outside system; give the test a fake of it, as in outside={example}")


def _with_outside(build: Callable[..., Built], outside: object, informers: FakeInformers) -> Built:
    return build(informers, outside)


@dataclass
class _PlannedFailure:
    words: list[str]
    how: int | Literal["lost reply"]
    times: int
    used: bool = False


class World(Scene):
    """`client` and `informers` are the controller's, and nothing runs until it is told to.

    As a context manager, it ends by checking that each failure which was asked for has happened.
    """

    def __init__(self, user: Client, namespace: str, clock: FakeClock, transport: Transport) -> None:
        super().__init__(user, namespace)
        self.clock = clock
        self._transport = Interceptor(transport, self._around)
        self._builders: list[Callable[[FakeInformers], Built]] = []
        self._failures: list[_PlannedFailure] = []
        self._calls: list[Call] = []
        self._rights: list[tuple[str, str, str, str]] = []  # those that it has used: group, resource, verb and name
        self._asserted = 0
        self._begin()

    def add(self, build: Callable[..., Built], *, outside: object = None) -> None:
        """Add the kit, or kits, that `build` makes from the informers. For an `Operator`, its CRDs are installed too.

        From then on, the cluster also calls the operator's validating and mutating functions.
        `outside` is the fake of an outside system. `build` gets it as a second argument, also after a restart.
        """
        require_outside(build, outside, "FakeCloud()")
        if isinstance(outside, type):  # `Operator`, `Simulation` and `explore` take the class under the same name
            raise TypeError(f"a world takes the fake itself and not its class, as in outside={outside.__name__}()")
        if crds := crds_of(build):
            self.install(*crds)
        self._admit_with(admission_of(build))
        if outside is not None:
            self.outside = outside
            build = functools.partial(_with_outside, build, outside)
        self._builders.append(build)
        self.kits += kits_of(build(self.informers))

    def restart(self) -> None:
        """As after a crash: a new client, new informers and new kits."""
        end_process(self.informers)
        self._begin()

    def settle(self) -> None:
        """Until nothing is left to do without moving the clock. See `FakeInformers.settle`."""
        __tracebackhide__ = True
        self.informers.settle(*self.kits)
        writes, seen = 0, len(self._calls)
        # The controller gets a turn after each write, so that it sees the states on the way.
        while (stand_ins := self._stand_ins()) and (who := stand_ins.step()):
            self.informers.settle(*self.kits)
            if (writes := writes + 1) >= MOST_STAND_IN_WRITES:
                problem = f"the workloads do not settle: after {writes} writes, {who} still has work to do"
                raise AssertionError(f"{problem}. {self._last_writes(seen)}")

    def sync(self, kind: Kind | type, name: str, *, namespace: str | None = None) -> None:
        """Bring the caches up to date, sync this one object, and raise whatever that raises."""
        kind = kind_of(kind)
        self.informers.deliver()
        require_filled(self.informers)
        kits = [kit for kit in self.kits if isinstance(kit, ControllerKit) and kit.handler.kind == kind]
        if not kits:
            raise ValueError(f"no ControllerKit that was added syncs {kind}")
        if self.find(kind, name, namespace=namespace) is None:
            raise ValueError(f"there is no {kind.name} {name} to sync; for what follows a deletion, use settle")
        for kit in kits:
            worker, key = core_of(kit).worker, self.new(kind, name, namespace=namespace).key
            worker.fights.release(key)
            error = worker.process(key)
            while kit.event_recorder.step():
                pass
            if error is not None:
                raise error

    def advance(self, seconds: float) -> None:
        """Move the clock, and settle at each timer on the way."""
        __tracebackhide__ = True
        if not seconds >= 0:
            raise ValueError(f"the clock cannot move by {seconds} seconds")
        end = self.clock.monotonic() + seconds
        self.settle()
        while self.clock.monotonic() < end:
            timers = due_times(self.informers, list(map(core_of, self.kits)))
            timers += stand_ins.due_times() if (stand_ins := self._stand_ins()) else []
            advance_past(self.clock, min([end, *timers]))
            self.settle()

    def hold(self, kind: Kind | type) -> None:
        """Keep this kind's watch events from the controller, until `release` or a restart."""
        self.informers.hold(kind_of(kind))

    def release(self, kind: Kind | type) -> None:
        self.informers.release(kind_of(kind))

    def fail(self, call: str, how: int | Literal["lost reply"] = 500, *, times: int = 1) -> None:
        """Fail the controller's next calls that begin so: `"patch"`, `"patch configmaps"` or `"patch configmaps a"`.

        With a status, the call is refused. With `"lost reply"`, it takes effect and no answer comes.
        """
        if how != "lost reply" and not (isinstance(how, int) and 400 <= how < 600):
            raise ValueError(f"a call fails with a status from 400 to 599 or with 'lost reply', not {how!r}")
        self._failures.append(_PlannedFailure(call.split(), how, times))

    def why(
        self,
        kind: Kind | type,
        name: str,
        *,
        namespace: str | None = None,
        output: Literal["text", "json", "mermaid"] = "text",
    ) -> str:
        """What the `why` subcommand would print about this object now. It syncs nothing."""
        inquiry = Inquiry([core_of(each) for each in self.kits], Leadership(), self.clock)
        return printed(inquiry.about(qualified_name(kind_of(kind)), name, namespace or self.namespace), output)

    def calls(self) -> list[Call]:
        """Each request of the controller, failed ones too."""
        return list(self._calls)

    def assert_writes(self, *expected: str) -> None:
        """Just these, apart from Events, since the last such assertion. Each reads as `"patch configmaps a"`."""
        __tracebackhide__ = True
        calls, self._asserted = self._calls[self._asserted :], len(self._calls)
        found = [str(call) for call in calls if call.is_write and call.resource != "events"]
        require_equal(list(expected), found, "the controller's writes are not as expected")

    def assert_allowed(self, role: Mapping[str, Any]) -> None:
        """The rules of this Role or ClusterRole allow each request that the controller has made."""
        __tracebackhide__ = True
        if denied := [each for each in self._rights if not allows(role, *each)]:
            lines = dict.fromkeys(f"{verb} {resource}.{group}".rstrip(".") for group, resource, verb, _ in denied)
            raise AssertionError(f"the controller needs rights that {Object(role)} lacks: {', '.join(lines)}")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error_type: type[BaseException] | None, *_: object) -> None:
        end_process(self.informers)
        if error_type is None and (unused := [" ".join(each.words) for each in self._failures if not each.used]):
            made = ", ".join(dict.fromkeys(str(call) for call in self._calls if call.resource))
            raise AssertionError(f"the controller never made the call {unused[0]!r} that was to fail; it made: {made}")

    def _admit_with(self, functions: list[AdmissionFunction]) -> None:
        """Have the cluster call an operator's validating and mutating functions."""

    def _new_informers(self) -> FakeInformers:
        return FakeInformers(self.client)

    def _stand_ins(self) -> StandIns | None:
        """`None` unless the test has asked for workloads."""
        return None

    def _last_writes(self, since: int) -> str:
        writes = [str(call) for call in self._calls[since:] if call.is_write and call.resource != "events"]
        return f"The controller's last writes were: {', '.join(writes[-5:]) or 'none'}"

    def _begin(self) -> None:
        self.client = Client(self._transport, clock=self.clock, namespace=self.namespace)
        self.informers = self._new_informers()
        self.kits = [kit for build in self._builders for kit in kits_of(build(self.informers))]

    def _around(self, call: Call, request: Request, send: Send) -> Response:
        place = parse_call(request)[0].rpartition("/")[0], call.resource
        if call.resource:
            self._rights += [(*place, verb, call.name) for verb in verbs_checked(call)]
        if call.verb == "create" and not call.name:
            call = call._replace(name=Object(decode(request.body or b"{}")).name)
        self._calls.append(call)
        for failure in self._failures if call.resource else ():
            if failure.times > 0 and str(call).split()[: len(failure.words)] == failure.words:
                failure.times, failure.used = failure.times - 1, True
                if failure.how != "lost reply":
                    return refusal(failure.how)
                lost = send(request)
                if opened := lost.stream or lost.websocket:
                    opened.close()
                raise lost_reply()
        response = send(request)
        if response.status == 201 and call.verb != "create":  # an apply that creates
            self._rights.append((*place, "create", call.name))
        return response


class FakeWorld(World):
    """On a new `FakeCluster`, or on the one given."""

    def __init__(self, cluster: FakeCluster | None = None) -> None:
        self.cluster = cluster or FakeCluster()
        super().__init__(
            self.cluster.client(USER), "default", self.cluster.clock, self.cluster.client("controller").transport
        )

    def install(self, *crds: Mapping[str, Any]) -> None:
        self.cluster.install(*crds)

    def _admit_with(self, functions: list[AdmissionFunction]) -> None:
        core_of(self.cluster).catalogue.admit_with(functions)

    def _pod_answers(self) -> PodAnswers:
        return core_of(self.cluster).pods

    def _workloads(self) -> Workloads:
        return run_stand_ins(self.cluster).workloads

    def _stand_ins(self) -> StandIns | None:
        return stand_ins_of(self.cluster)
