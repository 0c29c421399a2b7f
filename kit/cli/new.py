"""`controller-kit new`."""

import os
import shlex
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import click

from kit.cli.names import names_of
from kit.cli.templates import write_templates
from kit.cli.wheel import WHEEL, write_wheel


@click.command()
@click.argument("folder", metavar="NAME", type=click.Path(file_okay=False, path_type=Path))
@click.option("--group", required=True, metavar="DOMAIN", help="The API group of your kind, as in example.com.")
@click.option("--kind", required=True, metavar="KIND", help="The kind that it controls, as in CronTab.")
@click.option("--plural", metavar="PLURAL", help="The kind's plural, as in crontabs. The default adds s, es or ies.")
@click.option("--cluster-scoped", is_flag=True, help="Objects of the kind have no namespace, as Nodes have none.")
@click.option("--handler", is_flag=True, help="Write a ControllerHandler, as in client-go, in place of an Operator.")
def new(folder: Path, group: str, kind: str, plural: str | None, cluster_scoped: bool, handler: bool) -> None:
    """Write a small working controller into the folder NAME.

    It has a typed spec, a sync function, a command, tests, manifests and a Dockerfile. The folder must be new, or have
    only hidden files; nothing is overwritten.
    """
    try:
        names = names_of(folder.resolve().name, group, kind, plural) | {"wheel": WHEEL}
        with tempfile.TemporaryDirectory() as work:
            write_templates(Path(work), names, handler=handler, cluster_scoped=cluster_scoped)
            _write_manifests(Path(work), names)
            write_wheel(Path(work) / "vendor")
            _deliver(Path(work), folder)
    except OSError as error:
        raise click.ClickException(f"cannot write {folder}: {error.strerror or error}") from None
    click.echo(f"Wrote {names['name']}, a controller for {names['plural']}.{group}. Next:\n")
    click.echo(f"  cd {shlex.quote(str(folder))}\n  pip install -e '.[dev]'\n  pytest\n")
    module = "handler" if handler else "controller"
    click.echo(f"Its README.md goes on from there. The code to change is in {names['package']}/{module}.py.")


def _write_manifests(project: Path, names: dict[str, str]) -> None:
    for subcommand in ("crds", "rbac"):
        printed = _printed_by(project, names["package"], [subcommand, f"--namespace={names['name']}-system"])
        (project / "manifests" / f"{subcommand}.yaml").write_bytes(printed)
    shutil.copyfile(project / "manifests/crds.yaml", project / "tests/released-crds.yaml")


def _printed_by(project: Path, package: str, command: list[str]) -> bytes:
    """The new controller prints its own manifests, as it will after each change."""
    path = os.pathsep.join(filter(None, [str(project), os.environ.get("PYTHONPATH")]))
    program = [sys.executable, "-B", "-P", "-m", package, *command]
    done = subprocess.run(program, env=os.environ | {"PYTHONPATH": path}, capture_output=True, check=False)
    if done.returncode:
        cause = done.stderr.decode(errors="replace").strip().rpartition("\n")[2]
        raise click.ClickException(f"a package named {package} does not run here, so try another NAME: {cause}")
    return done.stdout


def _deliver(project: Path, folder: Path) -> None:
    ours = {each.name for each in project.iterdir()}
    there = sorted(each.name for each in folder.iterdir()) if folder.exists() else []
    if in_the_way := [name for name in there if name in ours or not name.startswith(".")]:
        raise click.ClickException(f"{folder} already has {in_the_way[0]!r}; give a new or an empty folder")
    folder.mkdir(parents=True, exist_ok=True)
    for name in ours:
        shutil.move(project / name, folder / name)
