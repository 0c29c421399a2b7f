"""`sandbox-controller diff`."""

import os
import sys
from collections import Counter
from contextlib import closing

import click

from controllers.sandbox.cli.common import SETTINGS, cluster_options, file_options, sandbox_options, tell
from controllers.sandbox.cli.files import Files
from controllers.sandbox.cli.predicted_state import after_applying
from controllers.sandbox.env.preview import PoolChange, PreviewFailure, preview
from controllers.sandbox.kinds import Json
from controllers.sandbox.settings import Settings
from kit import Client, Object, PermanentError
from kit.files import difference, write_output
from kit.runtime import ApiError, ConfigError, KindNotServedError, TransportError

DIFFERENT, FAILED = 1, 2
_COLOURS = {"+": "green", "-": "red", "@": "cyan"}


@click.command(context_settings=SETTINGS)
@file_options(default_namespace="the context's")
@sandbox_options
@cluster_options
@click.option("--color", type=click.Choice(["auto", "always", "never"]), default="auto", help="auto: on a terminal.")
def diff(
    files: tuple[str, ...],
    recursive: bool,
    namespace: str | None,
    settings: Settings,
    kubeconfig: str | None,
    context: str | None,
    color: str,
) -> int:
    """Show which pools applying FILE... would create, change or delete. It only reads from the cluster.

    A FILE is YAML or JSON, a folder, or - for standard input. Exits with 0 if no pool would change, 1 if one would,
    and 2 if anything failed.
    """
    coloured = color == "always" or (color == "auto" and sys.stdout.isatty() and not os.environ.get("NO_COLOR"))
    failures: list[PreviewFailure] = []
    counts: Counter[str] = Counter()
    try:
        with closing(Client.from_kubeconfig(kubeconfig, context=context)) as client:
            given = Files(files, namespace or client.namespace, settings, recursive=recursive)
            envs, state = after_applying(given, client, pull_secret=settings.pull_secret)
            for change in preview(envs, state, settings, failures):
                counts["create" if not change.before else "change" if change.after else "delete"] += 1
                write_output("".join(f"{line}\n" for line in _lines(change, coloured=coloured)))
    except (ApiError, ConfigError, KindNotServedError, PermanentError, TransportError) as error:
        tell(str(error))
        return FAILED
    given.report(failures, absent="is neither among the files nor in the cluster")
    if counts:
        tell("pools: " + ", ".join(f"{counts[each]} to {each}" for each in ("create", "change", "delete")))
    return FAILED if given.failed else DIFFERENT if counts else 0


def _lines(change: PoolChange, *, coloured: bool) -> list[str]:
    old = f"live/{change.before.key}" if change.before else "/dev/null"
    new = f"merged/{change.after.key}" if change.after else "/dev/null"
    lines = difference(_shown(change.before), _shown(change.after), old, new).split("\n")
    if not coloured:
        return lines
    heading = [click.style(line, bold=True) for line in lines[:2]]
    return heading + [click.style(line, fg=_COLOURS[line[0]]) if line[0] in _COLOURS else line for line in lines[2:]]


def _shown(pool: Object | None) -> Json | None:
    """Return the pool without its status and without the metadata that the API server fills in."""
    if pool is None:
        return None
    names = ("name", "namespace", "labels", "annotations", "ownerReferences")
    metadata = {name: pool.metadata[name] for name in names if pool.metadata.get(name)}
    return {name: pool[name] for name in ("apiVersion", "kind", "spec")} | {"metadata": metadata}
