"""The machinery behind `ControlPlane`: its child processes, and the folder that holds their data and logs."""

import os
import platform
import subprocess
from pathlib import Path

from kit.testing.binaries import program_path
from kit.testing.loopback_webhooks import LoopbackWebhooks

API_SERVER = "kube-apiserver"


class Programs:
    def __init__(self, binaries: Path) -> None:
        self.binaries = binaries
        self.folder = Path()  # set when the control plane starts
        self.webhooks = LoopbackWebhooks(self.folder)  # likewise
        self.crds: set[str] = set()  # the names of the installed CRDs
        # What kube-controller-manager was last started with, and the CRDs that were installed by then.
        self.controllers: tuple[str, ...] = ()
        self.crds_known_to_controllers: set[str] = set()
        self.workload_users = 0  # how many worlds need the workload controllers
        self._processes: dict[str, subprocess.Popen[bytes]] = {}

    @property
    def api_server_pid(self) -> int:
        return self._processes[API_SERVER].pid

    def spawn(self, program: str, *arguments: str, name: str = "") -> None:
        """`name` tells a second process of the same program from the first."""
        with (self.folder / f"{name or program}.log").open("ab") as log:
            self._processes[name or program] = subprocess.Popen(
                [program_path(self.binaries, program), *arguments],
                cwd=self.folder,
                env=_environment(),
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )

    def kill(self, program: str) -> None:
        if process := self._processes.pop(program, None):
            process.kill()
            process.wait()

    def kill_all(self) -> None:
        for program in reversed(list(self._processes)):
            self.kill(program)
        self.webhooks.close()

    def check_alive(self) -> bool:
        """Raises `RuntimeError`, with the end of its log, if a program has exited."""
        for program, process in self._processes.items():
            if process.poll() is not None:
                log = (self.folder / f"{program}.log").read_text(errors="replace")
                raise RuntimeError(f"{program} exited with status {process.returncode}:\n{log[-2000:]}")
        return True


def _environment() -> dict[str, str]:
    """Of the user's variables, the programs get only the one that Windows needs to start a program."""
    kept = {name: value for name, value in os.environ.items() if name == "SYSTEMROOT"}
    # Go then collects garbage less often. The API server needs a quarter less CPU, and about 120 MB more memory.
    kept["GOGC"] = "400"
    return kept | ({"ETCD_UNSUPPORTED_ARCH": "arm64"} if platform.machine().lower() in ("arm64", "aarch64") else {})
