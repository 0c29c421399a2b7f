"""The options and the output functions that the commands share."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any, TypeVar

import click

from controllers.sandbox.kinds import AGENT_NAME
from controllers.sandbox.settings import DEFAULT_CLUSTER_ID, Settings
from kit.objects import namespace_problem
from kit.runtime import one_line

F = TypeVar("F", bound=Callable[..., Any])

PROGRAM = AGENT_NAME
SETTINGS = {"help_option_names": ["-h", "--help"], "show_default": True, "max_content_width": 120}


def tell(text: str) -> None:
    click.echo(f"{PROGRAM}: {one_line(text)}", err=True)


def _not_blank(context: click.Context, option: click.Parameter, text: str) -> str:
    if not (text.strip() and text.isprintable()):
        raise click.BadParameter(f"{text!r} is blank, or has characters that cannot be printed")
    return text


def _namespace(context: click.Context, option: click.Parameter, text: str | None) -> str | None:
    if text is not None and (problem := namespace_problem(text)):
        raise click.BadParameter(problem)
    return text


def _switch(name: str, declaration: str, text: str, *, default: bool = False) -> Callable[[F], F]:
    variable = f"SANDBOX_CONTROLLER_{name.upper()}"
    return click.option(declaration, name, is_flag=True, default=default, envvar=variable, show_envvar=True, help=text)


_SANDBOX_OPTIONS: list[Callable[[Any], Any]] = [
    click.option(
        "--local-cluster-id",
        "cluster_id",
        metavar="ID",
        default=DEFAULT_CLUSTER_ID,
        envvar=["SANDBOX_CONTROLLER_LOCAL_CLUSTER_ID", "LOCAL_CLUSTER_ID"],
        show_envvar=True,
        callback=_not_blank,
        help="The clusterID whose members become pools.",
    ),
    _switch(
        "pull_secret",
        "--pull-secret/--no-pull-secret",
        "Whether pools refer to the Secret ips-<env> where it exists.",
        default=True,
    ),
    _switch("run_pools", "--run-pools", "The controller also runs each pool's Pods, and scales pools by their use."),
    _switch(
        "refresh_snapshots",
        "--refresh-snapshots",
        "Members that Agent-Sandbox has stored as snapshots follow their template.",
    ),
]


def sandbox_options(function: Callable[..., Any]) -> Callable[..., Any]:
    """Add the flags of `Settings` to a command, and pass them to `function` as `settings`."""

    @functools.wraps(function)
    def with_settings(**arguments: Any) -> Any:
        settings = Settings(**{field.name: arguments.pop(field.name) for field in dataclasses.fields(Settings)})
        return function(settings=settings, **arguments)

    for option in reversed(_SANDBOX_OPTIONS):
        option(with_settings)
    return with_settings


def namespace_option(text: str) -> Callable[[F], F]:
    return click.option("--namespace", "-n", metavar="NAME", callback=_namespace, help=text)


def cluster_options(function: F) -> F:
    function = click.option("--context", metavar="NAME", help="Without it: the kubeconfig's current context.")(function)
    text = "Without it: $KUBECONFIG, ~/.kube/config, the pod's account."
    return click.option("--kubeconfig", metavar="FILE", help=text)(function)


def file_options(*, default_namespace: str) -> Callable[[F], F]:
    def decorate(function: F) -> F:
        text = f"For objects that name none. Without it: {default_namespace}."
        function = namespace_option(text)(function)
        function = click.option("--recursive", "-R", is_flag=True, help="Read folders within folders too.")(function)
        habit = "Changes nothing, so that -f FILE works as it does with kubectl."
        function = click.option("-f", is_flag=True, expose_value=False, help=habit)(function)
        return click.argument("files", nargs=-1, required=True, metavar="FILE...")(function)

    return decorate
