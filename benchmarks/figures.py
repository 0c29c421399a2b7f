"""What /proc says of a process, and the table of several runs."""

import contextlib
import os
import statistics
from collections.abc import Sequence
from pathlib import Path


def cpu_seconds(pid: int) -> float:
    user, system = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:13]
    return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")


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


def print_spread(runs: Sequence[dict[str, float]]) -> None:
    print(f"{'':36}{'median':>10}{'least':>10}{'most':>10}")
    for name in runs[0]:
        values = [run[name] for run in runs]
        print(f"{name:36}{statistics.median(values):10.2f}{min(values):10.2f}{max(values):10.2f}")
