"""A contestant's process, and what it costs from the end of its start-up."""

import contextlib
import json
import subprocess
import tempfile
import threading
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import click

from benchmarks.figures import exact_cpu_seconds, megabytes
from benchmarks.peers.contestants.cues import READY
from benchmarks.released import Version

LIMIT = 900
GLANCE = 0.1


class Contestant(NamedTuple):
    name: str
    command: Sequence[object]  # a Python and its module, or kube-controller-manager
    version: Version  # the command runs in its folder and environment


class Process:
    def __init__(self, popen: "subprocess.Popen[str]") -> None:
        assert popen.stdin is not None
        assert popen.stdout is not None
        self._popen, self._cues, self._answers = popen, popen.stdin, popen.stdout
        self.pid = popen.pid
        self.start_clock()

    def start_clock(self) -> None:
        self.cpu_before, self.megabytes_before = exact_cpu_seconds(self.pid), megabytes(self.pid)
        self._began = time.monotonic()

    def go(self) -> None:
        self.start_clock()
        print("go", file=self._cues, flush=True)

    def seconds(self) -> float:
        return time.monotonic() - self._began

    def cpu_seconds(self) -> float:
        return exact_cpu_seconds(self.pid) - self.cpu_before

    def check_alive(self) -> None:
        if self._popen.poll() is not None:
            raise click.ClickException(f"it ended with status {self._popen.returncode}")

    def expect(self, cue: str) -> None:
        if (line := self._answers.readline().strip()) != cue:
            what = f"said {line!r}" if line else f"ended, or was killed after {LIMIT} s,"
            raise click.ClickException(f"it {what} before it said {cue!r}")

    def come_to_rest(self) -> None:
        """Until it uses under 2% of a core, so that work it has put off is counted."""
        while True:
            self.check_alive()
            before = self.cpu_seconds()
            time.sleep(GLANCE)
            if self.cpu_seconds() - before < 0.02 * GLANCE:
                return

    def tell(self) -> dict[str, str]:
        print("tell", file=self._cues, flush=True)
        return dict(json.loads(self._answers.readline() or "{}"))

    def check_cache(self, versions: dict[str, str]) -> None:
        if self.tell() != versions:
            raise click.ClickException("its cache does not hold each Pod at its last version")


@contextlib.contextmanager
def running(contestant: Contestant, arguments: Sequence[object], kubeconfig: Path) -> Iterator[Process]:
    """It is killed at the end, or after `LIMIT` seconds. A failure comes with the end of its log."""
    version = contestant.version
    # Only the loopback server is spoken to.
    env = {key: value for key, value in version.environment.items() if not key.lower().endswith("_proxy")}
    env["KUBECONFIG"] = str(kubeconfig)
    command, pipe = list(map(str, [*contestant.command, *arguments])), subprocess.PIPE
    with (
        tempfile.TemporaryFile("w+", errors="replace") as log,
        subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=log, env=env, cwd=version.folder, text=True) as popen,
    ):
        (watchdog := threading.Timer(LIMIT, popen.kill)).start()
        try:
            yield Process(popen)
        except click.ClickException as error:
            log.seek(0)
            raise click.ClickException(f"{contestant.name}: {error.message}\n{log.read()[-3000:]}") from None
        finally:
            watchdog.cancel()
            popen.kill()


@contextlib.contextmanager
def ready(
    contestant: Contestant, kubeconfig: Path, work: str, namespace: str, count: int, workers: int = 1
) -> Iterator[Process]:
    """A Python contestant that has imported what it needs, and waits for `go`."""
    with running(contestant, [work, namespace, count, workers], kubeconfig) as process:
        process.expect(READY)
        yield process
