"""The options and the output functions that the commands share."""

from collections.abc import Callable
from typing import Any, TypeVar

import click

from controllers.sandbox.env.spec import DEFAULT_CLUSTER_ID
from controllers.sandbox.kinds import AGENT_NAME
from kit.objects import namespace_problem
from kit.runtime import one_line

F = TypeVar("F", bound=Callable[..., Any])

PROGRAM = AGENT_NAME
SETTINGS = {"help_option_names": ["-h", "--help"], "show_default": True, "max_content_width": 120}


def tell(text: str) -> None:
    click.echo(f"{PROGRAM}: {one_line(text)}", err=True)


def write(text: str) -> None:
    """Write to standard output in UTF-8 whatever the locale, because kubectl reads UTF-8."""
    click.echo(text.encode(errors="replace"), nl=False)


def _not_blank(context: click.Context, option: click.Parameter, text: str) -> str:
    if not (text.strip() and text.isprintable()):
        raise click.BadParameter(f"{text!r} is blank, or has characters that cannot be printed")
    return text


def _namespace(context: click.Context, option: click.Parameter, text: str | None) -> str | None:
    if text is not None and (problem := namespace_problem(text)):
        raise click.BadParameter(problem)
    return text


def sandbox_options(function: F) -> F:
    function = click.option(
        "--pull-secret/--no-pull-secret",
        default=True,
        envvar="SANDBOX_CONTROLLER_PULL_SECRET",
        show_envvar=True,
        help="Whether pools refer to the Secret ips-<env> where it exists.",
    )(function)
    return click.option(
        "--local-cluster-id",
        metavar="ID",
        default=DEFAULT_CLUSTER_ID,
        envvar=["SANDBOX_CONTROLLER_LOCAL_CLUSTER_ID", "LOCAL_CLUSTER_ID"],
        show_envvar=True,
        callback=_not_blank,
        help="The clusterID whose members become pools.",
    )(function)


def file_options(*, default_namespace: str) -> Callable[[F], F]:
    def decorate(function: F) -> F:
        text = f"For objects that name none. Without it: {default_namespace}."
        function = click.option("--namespace", "-n", metavar="NAME", callback=_namespace, help=text)(function)
        function = click.option("--recursive", "-R", is_flag=True, help="Read folders within folders too.")(function)
        habit = "Changes nothing, so that -f FILE works as it does with kubectl."
        function = click.option("-f", is_flag=True, expose_value=False, help=habit)(function)
        return click.argument("files", nargs=-1, required=True, metavar="FILE...")(function)

    return decorate
