"""Runs one command in a Pod, and collects its output."""

import contextlib
import threading
from collections.abc import Sequence

from kit.client.exec_arguments import program_of, without_arguments
from kit.client.failures import error_from_status
from kit.client.pods.endpoint import MESSAGE_SIZE, V4, V5, PodEndpoint
from kit.client.transport import WebSocket
from kit.objects.codec import Json, decode
from kit.runtime import Clock, ExecError, OutputLimitError, TransportError
from kit.runtime.exec_result import ExecResult

STDIN, STDOUT, STDERR, STATUS, CLOSE = b"\x00", b"\x01", b"\x02", b"\x03", b"\xff"
# The API server refuses a request whose URL and headers are longer than 1 MiB, and one byte may take three in a URL.
LONGEST_COMMAND = 1 << 18


class Execution:
    def __init__(self, endpoint: PodEndpoint, clock: Clock, command: Sequence[str], max_bytes: int) -> None:
        _check_command(endpoint, command)
        self._endpoint = endpoint
        self._clock = clock
        self._command = command
        self._max_bytes = endpoint.require_count("max_bytes", max_bytes, 0)
        self._title = f"{program_of(command)!r} in {endpoint.pod}"

    def run(self, container: str | None, stdin: str | bytes | None, *, check: bool) -> ExecResult:
        if not isinstance(stdin, str | bytes | None):
            raise TypeError(f"the stdin of {self._title} must be a str or bytes, not a {type(stdin).__name__}")
        data = stdin.encode(errors="surrogateescape") if isinstance(stdin, str) else stdin
        parameters = [("command", each) for each in self._command] + [("stdout", "true"), ("stderr", "true")]
        parameters += [("container", container)] if container else []
        parameters += [("stdin", "true")] if data else []
        deadline = self._clock.monotonic() + self._endpoint.timeout
        # Version 5 is used only where the input must be closed. The API server translates that version for the
        # kubelet, and then reports success if the kubelet hangs up without a status. It passes version 4 through.
        with contextlib.closing(self._endpoint.open_websocket(V5 if data else V4, parameters)) as websocket:
            if data:
                # A command may stop reading until its output has been read, so both must go on at once.
                threading.Thread(target=self._feed, args=(websocket, data), name="exec-stdin", daemon=True).start()
            result = self._collect(websocket, deadline)
        if check and result.exit_code:
            raise ExecError(f"{self._title} ended with exit code {result.exit_code}", result)
        return result

    def _feed(self, websocket: WebSocket, data: bytes) -> None:
        # A command may end without reading its input. Any other failure also ends the reading, which reports it.
        with contextlib.suppress(TransportError, TimeoutError):
            for start in range(0, len(data), MESSAGE_SIZE):
                websocket.send(STDIN + data[start : start + MESSAGE_SIZE], self._endpoint.timeout)
            websocket.send(CLOSE + STDIN, self._endpoint.timeout)

    def _collect(self, websocket: WebSocket, deadline: float) -> ExecResult:
        output = {STDOUT: bytearray(), STDERR: bytearray()}
        while True:
            message = self._receive(websocket, deadline)
            channel, data = message[:1], message[1:]
            if channel == STATUS and data:
                stdout, stderr = (each.decode(errors="replace") for each in output.values())
                return ExecResult(self._exit_code(data), stdout, stderr)
            if channel in output:
                output[channel] += data
                if sum(map(len, output.values())) > self._max_bytes:
                    raise OutputLimitError(f"{self._title} printed more than {self._max_bytes} bytes; raise max_bytes")

    def _receive(self, websocket: WebSocket, deadline: float) -> bytes:
        ended = f"the connection to {self._title} ended without an exit code; the command may or may not have run"
        try:
            if (remaining := deadline - self._clock.monotonic()) <= 0:
                raise TimeoutError
            message = websocket.receive(remaining)
        except TimeoutError:
            raise TransportError(
                f"{self._title} did not end within {self._endpoint.timeout:g} s, and may still be running"
            ) from None
        except TransportError as error:
            raise TransportError(ended, dropped=True) from error
        if message is None:
            raise TransportError(ended, dropped=True)
        return message

    def _exit_code(self, data: bytes) -> int:
        try:
            status: Json = decode(data)
            if status["status"] == "Success":
                return 0
            for cause in (status.get("details") or {}).get("causes") or ():
                if cause.get("reason") == "ExitCode" and (code := int(cause["message"])):
                    return code
            problem = without_arguments(status["message"], self._command)
        except (ValueError, TypeError, KeyError, AttributeError):
            raise TransportError(f"{self._title} ended with a status that cannot be read") from None
        message = f"{self._title} could not be run: {problem}"
        raise error_from_status({"code": status.get("code"), "reason": status.get("reason", ""), "message": message})


def _check_command(endpoint: PodEndpoint, command: Sequence[str]) -> None:
    """No message here quotes the command, which may hold Secret data."""
    subject = f"the command for {endpoint.pod}"
    if isinstance(command, str | bytes) or not isinstance(command, Sequence):
        raise TypeError(f"{subject} must be a list, such as ['ls', '-l']; for a shell, write ['sh', '-c', script]")
    for index, each in enumerate(command):
        if not isinstance(each, str):
            raise TypeError(f"item {index} of {subject} must be a str, not a {type(each).__name__}")
        if "\0" in each:
            raise ValueError(f"item {index} of {subject} has a NUL character; pass binary data as stdin")
    if not command or not command[0].strip():
        raise ValueError(f"{subject} must begin with the name of a program")
    if sum(len(each.encode(errors="replace")) + len("&command=") for each in command) > LONGEST_COMMAND:
        raise ValueError(f"{subject} is longer than {LONGEST_COMMAND} bytes; pass long data as stdin")
