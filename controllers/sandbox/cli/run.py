"""The controller itself, and the group of all the subcommands."""

import click

from controllers.sandbox.cli.common import PROGRAM, SETTINGS, sandbox_options
from controllers.sandbox.cli.diff import diff
from controllers.sandbox.cli.render import render
from controllers.sandbox.env.controller import env_kit
from controllers.sandbox.env.webhook import Admission
from controllers.sandbox.kinds import ACCESS, ENV, crds
from controllers.sandbox.settings import Settings
from kit.manager import Manager, manager_options, manifest_commands
from kit.runtime import VERSION


@click.group(
    invoke_without_command=True,
    commands=[diff, render, *manifest_commands(PROGRAM, access=ACCESS, crds=crds())],
    context_settings=SETTINGS,
)
@sandbox_options
@manager_options(PROGRAM, primary=ENV)
@click.version_option(VERSION, message=f"{PROGRAM} %(version)s")
def command(manager: Manager, settings: Settings) -> None:
    """Keep the SandboxPools of each SandboxEnv true, until SIGTERM or SIGINT."""
    manager.add(env_kit(manager.informers, settings))
    admission = Admission(manager.informers, settings)
    manager.add_webhook("/validate-sandboxenv", admission.judge_env)
    manager.add_webhook("/validate-sandboxtemplate", admission.judge_template)
    manager.run()
