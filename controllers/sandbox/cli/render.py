"""`sandbox-controller render`."""

import json
from collections.abc import Iterable

import click

from controllers.sandbox.cli.common import SETTINGS, file_options, sandbox_options
from controllers.sandbox.cli.files import Files
from controllers.sandbox.env.preview import PreviewFailure, State, preview
from controllers.sandbox.settings import Settings
from kit.files import to_yaml, write_output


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
    failures: list[PreviewFailure] = []
    pools = (change.after for change in preview(list(given.envs.values()), state, settings, failures))
    (_write_json if output == "json" else _write_yaml)(pools)
    given.report(failures, absent="is not among the files")
    if not (given.envs or given.failed):
        given.warn("there is no SandboxEnv among the files")
    return int(given.failed)


def _write_yaml(pools: Iterable[object]) -> None:
    for number, pool in enumerate(pools):
        write_output("---\n" * bool(number) + to_yaml(pool))


def _write_json(pools: Iterable[object]) -> None:
    """Write one indented List, a pool at a time."""
    write_output('{\n  "apiVersion": "v1",\n  "items": [')
    separator = ""
    for pool in pools:
        text = json.dumps(pool, indent=2, sort_keys=True, ensure_ascii=False)
        write_output(separator + f"\n{text}".replace("\n", "\n    "))
        separator = ","
    write_output("\n  " * bool(separator) + '],\n  "kind": "List"\n}\n')
