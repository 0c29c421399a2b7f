"""`sandbox-controller render`."""

import json
from collections.abc import Iterable, Iterator

import click

from controllers.sandbox.cli.common import SETTINGS, file_options, sandbox_options
from controllers.sandbox.cli.files import Files
from controllers.sandbox.env.preview import PreviewFailure, State, preview
from controllers.sandbox.settings import Settings
from kit.files import to_yaml, write_output

_WRITE_LENGTH = 64 * 1024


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
    _write(_as_json(pools) if output == "json" else _as_yaml(pools))
    given.report(failures, absent="is not among the files")
    if not (given.envs or given.failed):
        given.warn("there is no SandboxEnv among the files")
    return int(given.failed)


def _write(texts: Iterable[str]) -> None:
    """Write several pools at a time, because each write is a system call, and all the pools may not fit in memory."""
    pending = ""
    for text in texts:
        pending += text
        if len(pending) >= _WRITE_LENGTH:
            write_output(pending)
            pending = ""
    if pending:
        write_output(pending)


def _as_yaml(pools: Iterable[object]) -> Iterator[str]:
    for number, pool in enumerate(pools):
        yield "---\n" * bool(number) + to_yaml(pool)


def _as_json(pools: Iterable[object]) -> Iterator[str]:
    """Yield one indented List, a pool at a time."""
    yield '{\n  "apiVersion": "v1",\n  "items": ['
    separator = ""
    for pool in pools:
        text = json.dumps(pool, indent=2, sort_keys=True, ensure_ascii=False)
        yield separator + f"\n{text}".replace("\n", "\n    ")
        separator = ","
    yield "\n  " * bool(separator) + '],\n  "kind": "List"\n}\n'
