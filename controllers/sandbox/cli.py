"""The `sandbox-controller` command."""

import sys

import click
import yaml

from controllers.sandbox.handler import DEFAULT_CLUSTER_ID, sandbox_kit
from controllers.sandbox.kinds import ENV, crds
from kit.manager import Manager, manager_options, one_line
from kit.objects import deep_copy
from kit.runtime import VERSION

PROGRAM = "sandbox-controller"


def _not_blank(context: click.Context, option: click.Parameter, text: str) -> str:
    if not (text.strip() and text.isprintable()):
        raise click.BadParameter(f"{text!r} is blank, or has characters that cannot be printed")
    return text


@click.group(
    invoke_without_command=True,
    context_settings={"help_option_names": ["-h", "--help"], "show_default": True, "max_content_width": 120},
)
@click.option(
    "--local-cluster-id",
    metavar="ID",
    default=DEFAULT_CLUSTER_ID,
    envvar=["SANDBOX_CONTROLLER_LOCAL_CLUSTER_ID", "LOCAL_CLUSTER_ID"],
    show_envvar=True,
    callback=_not_blank,
    help="The clusterID whose members become pools here.",
)
@click.option(
    "--pull-secret/--no-pull-secret",
    default=True,
    envvar="SANDBOX_CONTROLLER_PULL_SECRET",
    show_envvar=True,
    help="Whether pools refer to the Secret ips-<env> where it exists. That needs the right to list Secrets.",
)
@manager_options(PROGRAM, primary=ENV)
@click.version_option(VERSION, message=f"{PROGRAM} %(version)s")
def command(manager: Manager, local_cluster_id: str, pull_secret: bool) -> None:
    """Keep the SandboxPools of each SandboxEnv true, until SIGTERM or SIGINT."""
    manager.add(sandbox_kit(manager.informers, local_cluster_id=local_cluster_id, pull_secret=pull_secret))
    manager.run()


@command.command("crds")
def print_crds() -> None:
    """Print the three CustomResourceDefinitions, for `kubectl apply -f -`."""
    click.echo(yaml.safe_dump_all(deep_copy(crds()), sort_keys=False, width=120), nl=False)


def main() -> None:
    try:
        sys.exit(command.main(prog_name=PROGRAM, standalone_mode=False))
    except click.ClickException as error:
        click.echo(f"{PROGRAM}: {one_line(error.format_message())}", err=True)
        sys.exit(error.exit_code)
    except click.Abort:
        sys.exit(130)
