"""Puts the pages, the reference and the settings into one folder, and runs Zensical on it."""

import importlib
import inspect
import shutil
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

import yaml

from scripts.manual.contents import read_contents
from scripts.manual.pages import PageCopier
from scripts.manual.reference import reference_page

_HERE = Path(__file__).parent
_REFERENCE = "docs/reference.md"


def prepare(root: Path, package_names: Sequence[str], folder: Path) -> Path:
    """Replace `folder` with Zensical's input, and return the path of its settings. The site goes to `folder/site`."""
    titles = read_contents(root)
    packages = [importlib.import_module(name) for name in sorted(package_names)]
    references = {package: f"reference/{package.__name__}.md" for package in packages}
    stand_ins = {Path(inspect.getfile(package)).resolve(): page for package, page in references.items()}

    if folder.exists():
        shutil.rmtree(folder)
    copier = PageCopier(root, folder / "pages", stand_ins)
    for page in titles:
        copier.copy(page)
    for package, page in references.items():
        copier.write(page, reference_page(package, packages))
    copier.write("manual.css", (_HERE / "manual.css").read_bytes())

    section = [{"Overview": _REFERENCE}, *({package.__name__: page} for package, page in references.items())]
    navigation = [{title: section if page == _REFERENCE else page} for page, title in titles.items()]
    settings = folder / "mkdocs.yml"
    settings.write_text((_HERE / "mkdocs.yml").read_text() + yaml.safe_dump({"nav": navigation}))
    return settings


def zensical(command: str, settings: Path, *flags: str) -> int:
    """Run one of Zensical's commands, and return its exit status."""
    # From the repository's root, mkdocstrings finds the packages of this checkout.
    arguments = [sys.executable, "-m", "zensical", command, "--config-file", str(settings), *flags]
    return subprocess.run(arguments, cwd=_HERE.parent.parent, check=False).returncode
