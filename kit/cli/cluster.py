"""`controller-kit cluster`."""

import contextlib
import shlex
import signal
import time

import click

from kit.runtime.facade import core_of

_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


@click.command()
def cluster() -> None:
    """Run a throwaway Kubernetes API server until Ctrl-C.

    It prints the shell commands that set its kubeconfig and find kubectl. It listens on loopback only, and has no
    kubelet, so Pods never run.
    """
    for number in _SIGNALS:
        if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:  # nohup is obeyed
            signal.signal(number, _interrupt_once)
    try:
        with contextlib.suppress(KeyboardInterrupt):
            _serve()
    except ModuleNotFoundError as error:
        raise click.ClickException(
            f"{error.name} is missing; install controller-kit with its `testing` extra"
        ) from None


def _serve() -> None:
    from kit.testing import BinariesUnavailableError, ControlPlane

    click.echo("Starting etcd and kube-apiserver; the first run downloads them.", err=True)
    try:
        with ControlPlane() as plane:
            try:
                plane.start_controllers()
            except BinariesUnavailableError as error:
                click.echo(f"{error}, so owned objects and namespaces will not be cleaned up.", err=True)
            click.echo("Ready. Ctrl-C stops it and removes its data. In another terminal, run:", err=True)
            click.echo(f"export KUBECONFIG={shlex.quote(str(plane.kubeconfig))}")
            click.echo(f'export PATH="$PATH":{shlex.quote(str(plane.kubectl_path.parent))}')
            while core_of(plane).check_alive():
                time.sleep(1)
    except (BinariesUnavailableError, RuntimeError, OSError) as error:
        raise click.ClickException(str(error)) from None


def _interrupt_once(number: int, frame: object) -> None:
    """A second Ctrl-C must not cut the cleaning up short."""
    for each in _SIGNALS:
        signal.signal(each, signal.SIG_IGN)
    raise KeyboardInterrupt
