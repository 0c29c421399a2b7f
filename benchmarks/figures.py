"""What /proc says of a process, and the table of several runs."""

import contextlib
import os
import statistics
import time
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple, Self


def cpu_seconds(pid: int) -> float:
    user, system = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:13]
    return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")


def exact_cpu_seconds(pid: int) -> float:
    """`cpu_seconds` moves in ticks of 10 ms. This reads the process's CPU clock, by the id that Linux gives it."""
    return time.clock_gettime(~pid << 3 | 2)


def megabytes(pid: int, *, peak: bool = False) -> float:
    return _status(pid, "VmHWM" if peak else "VmRSS") * 1024 / 1e6


def threads(pid: int) -> int:
    return _status(pid, "Threads")


def sockets(pid: int) -> int:
    count = 0
    for descriptor in Path(f"/proc/{pid}/fd").iterdir():
        with contextlib.suppress(FileNotFoundError):
            count += descriptor.readlink().name.startswith("socket:")
    return count


def _status(pid: int, field: str) -> int:
    return int(Path(f"/proc/{pid}/status").read_text().partition(f"{field}:")[2].split()[0])


class Spread(NamedTuple):
    median: float
    least: float
    most: float

    @classmethod
    def of(cls, values: Sequence[float]) -> Self:
        return cls(statistics.median(values), min(values), max(values))


def print_spread(runs: Sequence[dict[str, float]]) -> None:
    print(f"{'':36}{'median':>10}{'least':>10}{'most':>10}")
    for name in runs[0]:
        median, least, most = Spread.of([run[name] for run in runs])
        print(f"{name:36}{median:10.2f}{least:10.2f}{most:10.2f}")
