"""What a command in a Pod gives back, and the errors about its outcome."""

from dataclasses import dataclass, field

from events.event import PortableError


@dataclass(frozen=True)
class ExecResult:
    """A finished command. Its `repr` leaves the output out, because output may hold Secret data."""

    exit_code: int = 0
    stdout: str = field(default="", repr=False)
    stderr: str = field(default="", repr=False)


class ExecError(PortableError):
    """A command in a Pod ended with an exit code other than 0. Its output is in `result`, and never in the message."""

    def __init__(self, message: str, result: ExecResult) -> None:
        super().__init__(message)
        self.result = result


class OutputLimitError(Exception):
    """A command's output or a Pod's log is longer than the caller allowed."""
