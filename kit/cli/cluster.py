"""`controller-kit cluster`."""

import contextlib
import shlex
import signal
import sys
import time
from pathlib import Path

import click

from kit.runtime import ApiError, Clock, TransportError
from kit.runtime.facade import core_of

_SIGNALS = [signal.SIGINT, signal.SIGTERM]
if sys.platform != "win32":
    _SIGNALS.append(signal.SIGHUP)


@click.command()
@click.option(
    "--kubernetes-version",
    metavar="VERSION",
    help="The release to run, as in 1.30. The default is $CONTROLLER_KIT_KUBERNETES_VERSION, or else the kit's own.",
)
@click.option(
    "--workloads",
    is_flag=True,
    help="Run the workload controllers and a stand-in for the kubelet, so that Pods become ready. No container runs.",
)
def cluster(kubernetes_version: str | None, workloads: bool) -> None:
    """Run a throwaway Kubernetes API server until Ctrl-C.

    It prints the shell commands that set its kubeconfig and find kubectl. It listens on loopback only, and has no
    kubelet, so Pods never run. With --workloads, they are reported as running.
    """
    for number in _SIGNALS:
        if number.name != "SIGHUP" or signal.getsignal(number) != signal.SIG_IGN:  # nohup is obeyed
            signal.signal(number, _interrupt_once)
    try:
        with contextlib.suppress(KeyboardInterrupt):
            _serve(kubernetes_version, workloads=workloads)
    except ModuleNotFoundError as error:
        raise click.ClickException(
            f"{error.name} is missing; install controller-kit with its `testing` extra"
        ) from None


def _serve(kubernetes_version: str | None, *, workloads: bool) -> None:
    from kit.testing import BinariesUnavailableError, ControlPlane
    from kit.testing.binaries import wanted_version
    from kit.testing.control_plane import CLAIM_PROTECTOR, DEFAULT_CONTROLLERS
    from kit.testing.workloads.on_real import RealStandIns

    try:
        version = wanted_version(kubernetes_version)
    except ValueError as error:
        raise click.UsageError(str(error)) from None
    click.echo("Starting etcd and kube-apiserver; the first run downloads them.", err=True)
    try:
        with ControlPlane(kubernetes_version=version) as plane:
            try:
                plane.start_controllers(*DEFAULT_CONTROLLERS, CLAIM_PROTECTOR)
            except BinariesUnavailableError as error:
                click.echo(f"{error}, so owned objects and namespaces will not be cleaned up.", err=True)
            stand_ins = RealStandIns(plane, plane.client(), [""], Clock()) if workloads else None
            click.echo("Ready. Ctrl-C stops it and removes its data. In another terminal, run:", err=True)
            click.echo(shell_commands(plane.kubeconfig, plane.kubectl_path.parent))
            while core_of(plane).check_alive():
                try:
                    if stand_ins and stand_ins.step():
                        continue
                except (ApiError, TransportError) as error:  # a webhook of the user's may refuse a write, for example
                    click.echo(f"A stand-in's request failed, and will be retried: {error}", err=True)
                time.sleep(0.5)
    except (BinariesUnavailableError, RuntimeError, OSError) as error:
        raise click.ClickException(str(error)) from None


def shell_commands(kubeconfig: Path, programs: Path) -> str:
    """The lines that set `KUBECONFIG` and extend `PATH`, for PowerShell on Windows and for a POSIX shell elsewhere."""
    if sys.platform == "win32":
        config, folder = (str(each).replace("'", "''") for each in (kubeconfig, programs))
        return f"$env:KUBECONFIG = '{config}'\n$env:PATH += ';{folder}'"
    return f'export KUBECONFIG={shlex.quote(str(kubeconfig))}\nexport PATH="$PATH":{shlex.quote(str(programs))}'


def _interrupt_once(number: int, frame: object) -> None:
    """A second Ctrl-C must not cut the cleaning up short."""
    for each in _SIGNALS:
        signal.signal(each, signal.SIG_IGN)
    raise KeyboardInterrupt
