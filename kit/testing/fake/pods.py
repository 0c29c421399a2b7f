"""Answers a Pod's exec and log requests with a test's functions, in place of a kubelet."""

import functools
import inspect
import io
import threading
from collections import deque
from collections.abc import Callable
from typing import Any
from urllib.parse import parse_qs

from kit.client import ExecResult, Request, Response
from kit.client.pods.exec import CLOSE, STATUS, STDERR, STDIN, STDOUT
from kit.client.sender import UPGRADE_REQUIRED
from kit.client.transport import BodyStream
from kit.objects import Object
from kit.objects.codec import Json, encode
from kit.testing.calls import Call
from kit.testing.fake.refusals import NotModelledError, RefusedError, bad_request

ExecAnswer = Callable[..., str | ExecResult]
LogsAnswer = Callable[..., str]


class PodAnswers:
    """The fake cluster has one. An `Interceptor` in front of a real API server can have one too."""

    def __init__(self) -> None:
        self.on_exec: ExecAnswer | None = None
        self.on_logs: LogsAnswer | None = None

    @staticmethod
    def handles(call: Call) -> bool:
        return call.resource in ("pods/exec", "pods/log")

    def answer(self, call: Call, request: Request, pod: Object | None) -> Response:
        """`pod` is a private copy of the Pod that the call names, or `None` if there is no such Pod."""
        in_path = parse_qs(request.path.partition("?")[2], keep_blank_values=True, errors="surrogateescape")
        query = {name: values[0] for name, values in in_path.items()} | dict(request.query)
        try:
            if pod is None:
                raise RefusedError(404, "NotFound", f'pods "{call.name}" not found')
            container = _container(pod, query.get("container", ""))
            if call.resource == "pods/log":
                return self._log(pod, container, query)
            if not request.websocket_protocol:
                raise bad_request(UPGRADE_REQUIRED)
            return self._exec(pod, container, in_path["command"], has_stdin="stdin" in query)
        except RefusedError as refusal:
            return Response(refusal.status["code"], encode(refusal.status))

    def _exec(self, pod: Object, container: str, command: list[str], *, has_stdin: bool) -> Response:
        if self.on_exec is None:
            raise NotModelledError(f"no command runs in {pod}; give the answer with on_exec(lambda pod, command: ...)")
        run = functools.partial(_run, self.on_exec, pod, command, container)
        return Response(101, websocket=_FakeExec(run, has_stdin=has_stdin))

    def _log(self, pod: Object, container: str, query: dict[str, str]) -> Response:
        if self.on_logs is None:
            raise NotModelledError(f"{pod} has no log; give the answer with on_logs(lambda pod: ...)")
        flags = {name: query.get(name) == "true" for name in ("previous", "timestamps")}
        since_seconds = int(query["sinceSeconds"]) if "sinceSeconds" in query else None
        text = call_with_wanted(self.on_logs, pod, container=container, since_seconds=since_seconds, **flags)
        if not isinstance(text, str):
            raise TypeError(f"the function given to on_logs must return a str, not {text!r}")
        lines = io.BytesIO(text.encode()).readlines()
        if "tailLines" in query:
            lines = list(deque(lines, maxlen=int(query["tailLines"])))
        body = b"".join(lines)[: int(query["limitBytes"]) if "limitBytes" in query else None]
        return Response(200, stream=BodyStream(body)) if query.get("follow") == "true" else Response(200, body)


def _container(pod: Object, wanted: str) -> str:
    """The container that the API server would choose."""
    spec = pod.get("spec") or {}
    main, *others = (
        [each["name"] for each in spec.get(field) or ()]
        for field in ("containers", "initContainers", "ephemeralContainers")
    )
    if not wanted and len(main) > 1:
        raise bad_request(f"a container name must be specified for pod {pod.name}, choose one of: [{' '.join(main)}]")
    if wanted and not any(wanted in names for names in (main, *others)):
        raise bad_request(f"container {wanted} is not valid for pod {pod.name}")
    return wanted or str(main[0])


def call_with_wanted(function: Callable[..., Any], *arguments: Any, **details: Any) -> Any:
    """Pass only those `details` for which the function has a parameter."""
    parameters = list(inspect.signature(function).parameters.values())
    names = {each.name for each in parameters}
    takes_any = any(each.kind is each.VAR_KEYWORD for each in parameters)
    return function(*arguments, **{name: value for name, value in details.items() if takes_any or name in names})


def _run(function: ExecAnswer, pod: Object, command: list[str], container: str, stdin: bytes) -> list[bytes]:
    """The messages that a kubelet would send."""
    answer = call_with_wanted(function, pod, command, container=container, stdin=stdin.decode(errors="surrogateescape"))
    result = ExecResult(stdout=answer) if isinstance(answer, str) else answer
    if not isinstance(result, ExecResult):
        raise TypeError(f"the function given to on_exec must return a str or an ExecResult, not {answer!r}")
    status: Json = {"status": "Success"}
    if result.exit_code:
        causes = [{"reason": "ExitCode", "message": str(result.exit_code)}]
        status = {"status": "Failure", "reason": "NonZeroExitCode", "details": {"causes": causes}}
    stdout, stderr = (text.encode(errors="surrogateescape") for text in (result.stdout, result.stderr))
    return [STDOUT + stdout, STDERR + stderr, STATUS + encode(status)]


class _FakeExec:
    """A command with no input runs at once. One with input runs in the thread that reads, once the input is closed."""

    def __init__(self, run: Callable[[bytes], list[bytes]], *, has_stdin: bool) -> None:
        self._run = run
        self._stdin = bytearray()
        self._stdin_closed = threading.Event()
        self._messages = None if has_stdin else iter(run(b""))

    def send(self, message: bytes, timeout: float) -> None:
        if message == CLOSE + STDIN:
            self._stdin_closed.set()
        else:
            self._stdin += message.removeprefix(STDIN)

    def receive(self, timeout: float) -> bytes | None:
        if self._messages is None:
            if not self._stdin_closed.wait(timeout):
                raise TimeoutError
            self._messages = iter(self._run(bytes(self._stdin)))
        return next(self._messages, None)

    def close(self) -> None:
        pass
