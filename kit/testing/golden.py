"""Holds a component's previews to files that were reviewed."""

import os
import re
from collections.abc import Callable, Iterable
from pathlib import Path

from kit.components import Component
from kit.components.component import managed_parts
from kit.files import to_yaml
from kit.files.printing import text_difference

UPDATE = "UPDATE_GOLDEN"
_HEADER = "# Mutations that fire:"


def assert_golden(
    build: Callable[[str], Component], versions: Iterable[str], folder: str | os.PathLike[str]
) -> list[str]:
    """Hold the preview to `<folder>/<version>.yaml`, for the first version and each where the firing set changes.

    A change of which objects there are counts too. Returns those versions. With `UPDATE_GOLDEN=1` in
    the environment, it writes the files instead, and removes those of its own that no version needs.
    """
    __tracebackhide__ = True
    wanted, folder = _previews(build, versions), Path(folder)
    paths = {folder / f"{version}.yaml": text for version, text in wanted.items()}
    stale = [path for path in sorted(folder.glob("*.yaml")) if path not in paths and _read(path).startswith(_HEADER)]
    if os.environ.get(UPDATE) == "1":
        folder.mkdir(parents=True, exist_ok=True)
        for path, text in paths.items():
            path.write_text(text, encoding="utf-8")
        for path in stale:
            path.unlink()
        return list(wanted)
    problems = [f"{path} is of a version at which nothing changes" for path in stale]
    for path, text in paths.items():
        if not path.is_file():
            problems.append(f"{path} does not exist")
        elif changes := text_difference(_read(path), text, str(path), "the preview"):
            problems.append(changes)
    if problems:
        raise AssertionError("\n".join([*problems, f"If the previews are right, run the test with {UPDATE}=1."]))
    return list(wanted)


def _previews(build: Callable[[str], Component], versions: Iterable[str]) -> dict[str, str]:
    found: dict[str, str] = {}
    earlier = None
    if isinstance(versions, str) or not (versions := list(versions)):
        raise ValueError("versions takes a list of at least one version, oldest first")
    for version in versions:
        if not (isinstance(version, str) and re.fullmatch(r"\w[\w.+-]*", version)):
            raise ValueError(f"the version {version!r} cannot be the name of a file")
        component = build(version)
        firing, objects = component.firing_set(), component.preview()
        if earlier != (earlier := [(each.identity, each.firing_set()) for each in managed_parts(component)]):
            found[version] = "---\n".join([f"{_HEADER} {', '.join(firing) or 'none'}\n", *map(to_yaml, objects)])
    return found


def _read(path: Path) -> str:
    return path.read_text(encoding="utf-8-sig", errors="replace") if path.is_file() else ""
