"""The controller itself, and the group of all the subcommands."""

import click

from controllers.sandbox.cli.common import PROGRAM, SETTINGS, sandbox_options, write
from controllers.sandbox.cli.diff import diff
from controllers.sandbox.cli.render import render
from controllers.sandbox.handler import sandbox_kit
from controllers.sandbox.kinds import ENV, crds
from controllers.sandbox.webhook import Admission
from kit.files import to_yaml
from kit.manager import Manager, manager_options
from kit.runtime import VERSION


@click.group(invoke_without_command=True, commands=[diff, render], context_settings=SETTINGS)
@sandbox_options
@manager_options(PROGRAM, primary=ENV)
@click.version_option(VERSION, message=f"{PROGRAM} %(version)s")
def command(manager: Manager, local_cluster_id: str, pull_secret: bool) -> None:
    """Keep the SandboxPools of each SandboxEnv true, until SIGTERM or SIGINT."""
    manager.add(sandbox_kit(manager.informers, local_cluster_id=local_cluster_id, pull_secret=pull_secret))
    admission = Admission(manager.informers, local_cluster_id=local_cluster_id, pull_secret=pull_secret)
    manager.add_webhook("/validate-sandboxenv", admission.judge_env)
    manager.add_webhook("/validate-sandboxtemplate", admission.judge_template)
    manager.run()


@command.command("crds")
def print_crds() -> None:
    """Print the three CustomResourceDefinitions, for `kubectl apply -f -`."""
    write("---\n".join(to_yaml(crd, sort_keys=False) for crd in crds()))
