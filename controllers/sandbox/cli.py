"""The `sandbox-controller` command."""

import re
import sys
from typing import Any, NoReturn

import click
import yaml

from controllers.sandbox.kinds import crds
from controllers.sandbox.logs import configure_logging, one_line
from kit.objects import deep_copy, name_problem, parse_duration
from kit.runtime import VERSION, CacheSyncError, ConfigError

PROGRAM = "sandbox-controller"


def _duration(context: click.Context, option: click.Parameter, text: str) -> float:
    try:
        seconds = parse_duration(text)
    except ValueError as error:
        raise click.BadParameter(str(error)) from None
    if seconds != 0 and seconds < 1:
        raise click.BadParameter(f"{text!r} must be 0, or at least 1s")
    return seconds


def _namespace(context: click.Context, option: click.Parameter, text: str | None) -> str | None:
    if text is not None and (name_problem(text) or not re.fullmatch(r"[^.]{1,63}", text)):
        raise click.BadParameter(f"{text!r} is not a namespace's name: at most 63 lower-case letters, digits or '-'")
    return text


def _not_blank(context: click.Context, option: click.Parameter, text: str | None) -> str | None:
    if text is not None and not (text.strip() and text.isprintable()):
        raise click.BadParameter(f"{text!r} is blank, or has characters that cannot be printed")
    return text


@click.group(
    invoke_without_command=True, context_settings={"help_option_names": ["-h", "--help"], "show_default": True}
)
@click.option(
    "--kubeconfig",
    metavar="FILE",
    callback=_not_blank,
    help="Without it: $KUBECONFIG, then ~/.kube/config, then the pod's service account.",
)
@click.option("--context", metavar="NAME", callback=_not_blank, help="Without it: the kubeconfig's current context.")
@click.option("--namespace", "-n", metavar="NAME", callback=_namespace, help="Without it: all namespaces.")
@click.option(
    "--local-cluster-id",
    metavar="ID",
    default="local",
    envvar="LOCAL_CLUSTER_ID",
    show_envvar=True,
    callback=_not_blank,
    help="The clusterID whose members become pools here.",
)
@click.option(
    "--workers", type=click.IntRange(1, 256), metavar="N", default=4, help="How many envs are synced at once."
)
@click.option(
    "--resync-period",
    metavar="DURATION",
    default="0",
    callback=_duration,
    help="Also sync every env this often, from the cache, as in 10m or 1h30m. 0 is never.",
)
@click.option(
    "--pull-secret/--no-pull-secret",
    default=True,
    help="Whether pools refer to the Secret ips-<env> where it exists. That needs the right to list Secrets.",
)
@click.option(
    "--log-level",
    type=click.Choice(["debug", "info", "warning", "error"], case_sensitive=False),
    default="info",
    help="The least level that is logged.",
)
@click.version_option(VERSION, message=f"{PROGRAM} %(version)s")
@click.pass_context
def command(invocation: click.Context, /, **options: Any) -> None:
    """Keep the SandboxPools of each SandboxEnv true, until SIGTERM or SIGINT."""
    if invocation.invoked_subcommand is None:
        _run(**options)


def _run(
    *,
    kubeconfig: str | None,
    context: str | None,
    namespace: str | None,
    local_cluster_id: str,
    workers: int,
    resync_period: float,
    pull_secret: bool,
    log_level: str,
) -> None:
    from controllers.sandbox.handler import sandbox_kit  # not at the top: the subcommands need no client
    from kit import Client, InformerFactory

    configure_logging(log_level)
    client = Client.from_kubeconfig(kubeconfig, context=context)
    informers = InformerFactory(client, namespace=namespace, resync_period=resync_period)
    sandbox_kit(informers, local_cluster_id=local_cluster_id, pull_secret=pull_secret).run(workers=workers)


@command.command("crds")
def print_crds() -> None:
    """Print the three CustomResourceDefinitions, for `kubectl apply -f -`."""
    click.echo(yaml.safe_dump_all(deep_copy(crds()), sort_keys=False, width=120), nl=False)


def main() -> None:
    try:
        command.main(prog_name=PROGRAM, standalone_mode=False)
    except click.ClickException as error:
        _fail(error.format_message(), error.exit_code)
    except (ConfigError, CacheSyncError) as error:
        _fail(str(error), 1)
    except click.Abort:
        sys.exit(130)


def _fail(message: str, status: int) -> NoReturn:
    click.echo(f"{PROGRAM}: {one_line(message)}", err=True)
    sys.exit(status)
