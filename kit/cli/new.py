"""`controller-kit new`."""

import os
import shlex
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from string import Template

import click

from kit.cli.names import names_of
from kit.cli.wheel import WHEEL, write_wheel

TEMPLATE = Path(__file__).with_name("template")


@click.command()
@click.argument("folder", metavar="NAME", type=click.Path(file_okay=False, path_type=Path))
@click.option("--group", required=True, metavar="DOMAIN", help="The API group of your kind, as in example.com.")
@click.option("--kind", required=True, metavar="KIND", help="The kind that it controls, as in CronTab.")
@click.option("--plural", metavar="PLURAL", help="The kind's plural, as in crontabs. The default adds s, es or ies.")
def new(folder: Path, group: str, kind: str, plural: str | None) -> None:
    """Write a small working controller into the folder NAME.

    It has a typed spec, a handler, a command, tests, manifests and a Dockerfile. The folder must be new, or have only
    hidden files; nothing is overwritten.
    """
    try:
        names = names_of(folder.resolve().name, group, kind, plural) | {"wheel": WHEEL}
        with tempfile.TemporaryDirectory() as work:
            _write(Path(work), names)
            _deliver(Path(work), folder)
    except OSError as error:
        raise click.ClickException(f"cannot write {folder}: {error.strerror or error}") from None
    click.echo(f"Wrote {names['name']}, a controller for {names['plural']}.{group}. Next:\n")
    click.echo(f"  cd {shlex.quote(str(folder))}\n  pip install -e '.[dev]'\n  pytest\n")
    click.echo(f"Its README.md goes on from there. The handler is in {names['package']}/handler.py.")


def _write(project: Path, names: dict[str, str]) -> None:
    for source in TEMPLATE.rglob("*.in"):
        parts = source.relative_to(TEMPLATE).with_suffix("").parts
        # Packaging tools leave hidden files out.
        target = project.joinpath(*(names["package"] if it == "package" else it.replace("dot-", ".") for it in parts))
        target.parent.mkdir(exist_ok=True)
        target.write_text(Template(source.read_text(encoding="utf-8")).substitute(names), encoding="utf-8")
    for command in (["crds"], ["rbac", f"--namespace={names['name']}-system"]):
        (project / "manifests" / f"{command[0]}.yaml").write_bytes(_printed_by(project, names["package"], command))
    write_wheel(project / "vendor")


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
