"""`sandbox-controller claim`, `keep-alive` and `release`."""

import json
import re
import signal
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from typing import Any

import click

from controllers.sandbox.cli.common import SETTINGS, cluster_options, namespace_option, tell
from controllers.sandbox.pool import claiming, sandbox
from controllers.sandbox.pool.times import LONGEST_TIMEOUT
from kit import Client, PermanentError
from kit.files import to_yaml, write_output
from kit.objects import parse_duration
from kit.runtime import ApiError, ConfigError, KindNotServedError, TransportError


def _duration(context: click.Context, option: click.Parameter, text: str | None) -> float | None:
    try:
        seconds = None if text is None else parse_duration(text)
    except ValueError as error:
        raise click.BadParameter(str(error)) from None
    if seconds is not None and not 0 <= seconds <= LONGEST_TIMEOUT:
        raise click.BadParameter(f"{text!r} must be from 0 to {LONGEST_TIMEOUT}s")
    return seconds


def _duration_option(name: str, text: str, default: str | None = None) -> Callable[[Any], Any]:
    return click.option(name, metavar="DURATION", default=default, callback=_duration, help=text)


def _name_of(kind: str) -> Callable[[click.Context, click.Parameter, str], str]:
    """Accept KIND/NAME too, as kubectl prints and takes it."""
    return lambda _context, _option, text: re.sub(rf"^{kind}s?(\.[a-z.]+)?/", "", text)


def _in_a_cluster(function: Callable[..., Any]) -> Callable[..., Any]:
    return namespace_option("Without it: the context's.")(cluster_options(function))


def _of_a_sandbox(function: Callable[..., Any]) -> Callable[..., Any]:
    text = "Fail unless the Pod still serves the claim with this sandbox id."
    with_id = click.option("--id", "sandbox_id", metavar="UUID", help=text)(_in_a_cluster(function))
    return click.argument("pod", callback=_name_of("pod"))(with_id)


@contextmanager
def _connected(kubeconfig: str | None, context: str | None) -> Iterator[Client]:
    try:
        with closing(Client.from_kubeconfig(kubeconfig, context=context)) as client:
            yield client
    except (ApiError, sandbox.ClaimError, ConfigError, KindNotServedError, PermanentError, TransportError) as error:
        raise click.ClickException(str(error)) from None


@click.command(context_settings=SETTINGS)
@click.argument("env", callback=_name_of("sandboxenv"))
@click.option("--member", metavar="NAME", help="Without it, the env's members are tried in order.")
@click.option("--image", metavar="IMAGE", help="What the main container runs. Without it: the template's image.")
@_duration_option("--timeout", "How long to wait for a running sandbox.", f"{claiming.DEFAULT_TIMEOUT}s")
@_duration_option("--startup-timeout", "How long the image may take to start. Without it: the pool's, else 120s.")
@_duration_option("--idle-timeout", "Release it after so long with no keep-alive; 0 is never. Without it: the pool's.")
@click.option("--output", "-o", type=click.Choice(["name", "json", "yaml"]), default="name", help="Of the Pod.")
@_in_a_cluster
def claim(env: str, output: str, kubeconfig: str | None, context: str | None, **options: Any) -> None:
    """Claim a warm Pod of the SandboxEnv ENV, and print the Pod once its sandbox runs.

    If no sandbox runs within the timeout, it exits with 1 and says why.
    """
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that a Pod which is still starting is released
    with _connected(kubeconfig, context) as client:
        claimed = claiming.claim(client, env, **options)
        pod = claimed.pod.copy()
        pod.metadata.pop("managedFields", None)
        try:
            write_output(
                {"name": f"{pod.name}\n", "json": json.dumps(pod, indent=2) + "\n", "yaml": to_yaml(pod)}[output]
            )
        except BaseException:
            sandbox.release(client, claimed)  # nobody has learnt its name
            raise


@click.command("keep-alive", context_settings=SETTINGS)
@_of_a_sandbox
def keep_alive(pod: str, kubeconfig: str | None, context: str | None, **options: Any) -> None:
    """Restart the idle timeout of the sandbox in POD. It exits with 1 if the claim has ended."""
    with _connected(kubeconfig, context) as client:
        sandbox.keep_alive(client, pod, **options)


@click.command(context_settings=SETTINGS)
@_of_a_sandbox
def release(pod: str, kubeconfig: str | None, context: str | None, **options: Any) -> None:
    """End the claim of the sandbox in POD. The controller deletes the Pod, and creates a new one."""
    with _connected(kubeconfig, context) as client:
        if not sandbox.release(client, pod, **options):
            name = f"{options['namespace'] or client.namespace}/{pod}"
            tell(f"nothing to release: the sandbox in Pod {name} has stopped, or the name or --namespace is wrong")
