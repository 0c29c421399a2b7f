"""`sandbox-controller render`."""

import json

import click

from controllers.sandbox.cli.common import SETTINGS, file_options, sandbox_options, write
from controllers.sandbox.cli.files import Files
from controllers.sandbox.env.preview import State, preview
from controllers.sandbox.settings import Settings
from kit.files import to_yaml


@click.command(context_settings=SETTINGS)
@file_options(default_namespace="default")
@sandbox_options
@click.option("--output", "-o", type=click.Choice(["yaml", "json"]), default="yaml", help="json is one List.")
def render(
    files: tuple[str, ...],
    recursive: bool,
    namespace: str | None,
    settings: Settings,
    output: str,
) -> int:
    """Print the pools of the envs in FILE..., with no cluster.

    A FILE is YAML or JSON, a folder, or - for standard input. Exits with 1 if anything could not be rendered.
    """
    given = Files(files, namespace or "default", settings, recursive=recursive)
    state = State(templates=given.templates, secrets=given.secrets if settings.pull_secret else set())
    changes, failures = preview(list(given.envs.values()), state, settings)
    given.report(failures, absent="is not among the files")
    if not (given.envs or given.failed):
        given.warn("there is no SandboxEnv among the files")
    pools = [change.after for change in changes]
    if output == "json":
        listed = {"apiVersion": "v1", "kind": "List", "items": pools}
        write(json.dumps(listed, indent=2, sort_keys=True, ensure_ascii=False) + "\n")
    else:
        for number, pool in enumerate(pools):
            write("---\n" * bool(number) + to_yaml(pool))
    return int(given.failed)
