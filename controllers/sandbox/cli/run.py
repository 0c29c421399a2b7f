"""The controller itself, and the group of all the subcommands."""

from typing import Any

import click

from controllers.sandbox.cli.claims import claim, keep_alive, release
from controllers.sandbox.cli.common import PROGRAM, SETTINGS, sandbox_options
from controllers.sandbox.cli.diff import diff
from controllers.sandbox.cli.render import render
from controllers.sandbox.env.controller import env_kit
from controllers.sandbox.env.webhook import Admission
from controllers.sandbox.kinds import ACCESS, ENV, crds
from controllers.sandbox.pool.controller import pool_operator
from controllers.sandbox.settings import Settings
from kit.manager import Manager, manager_options, manifest_commands, why_command
from kit.runtime import VERSION

_print_crds, _print_rbac = manifest_commands(PROGRAM, access=ACCESS, crds=crds())


@click.command(params=list(_print_rbac.params), help=_print_rbac.help, context_settings=SETTINGS)
@click.option("--run-pools", is_flag=True, envvar="SANDBOX_CONTROLLER_RUN_POOLS", help="Add the rights that it needs.")
@click.pass_context
def rbac(context: click.Context, /, run_pools: bool, **options: Any) -> None:
    access = [*ACCESS, *pool_operator().access] if run_pools else ACCESS
    _, print_rbac = manifest_commands(PROGRAM, access=access, crds=crds())
    context.invoke(print_rbac, **options)


@click.group(
    invoke_without_command=True,
    commands=[claim, keep_alive, release, diff, render, _print_crds, rbac, why_command()],
    context_settings=SETTINGS,
)
@sandbox_options
@manager_options(PROGRAM, primary=ENV)
@click.version_option(VERSION, message=f"{PROGRAM} %(version)s")
def command(manager: Manager, settings: Settings) -> None:
    """Keep a SandboxPool for each member of each SandboxEnv, until SIGTERM or SIGINT."""
    manager.add(env_kit(manager.informers, settings, sharded=True))
    if settings.run_pools:
        if click.get_current_context().params["selector"]:
            raise click.UsageError(
                "--run-pools cannot go with --selector, because each copy of the controller would run every pool's "
                "Pods; split the work with --namespace or --shards"
            )
        manager.add(pool_operator(local_cluster_id=settings.cluster_id)(manager.informers))
    if manager.serves_webhooks:  # checking a template takes all of its envs, so each replica then caches every env
        admission = Admission(manager.informers, settings)
        manager.add_webhook("/validate-sandboxenv", admission.judge_env)
        manager.add_webhook("/validate-sandboxtemplate", admission.judge_template)
    manager.run()
