"""Fills in the files of `template/`.

A project gets the files of `common/`, and those of either `operator/` or `handler/`. In a file, `${name}` is a
placeholder. A line that begins with `?operator`, `?handler`, `?namespaced` or `?cluster-scoped` is written, without
that word and the space after it, only into such a project.
"""

import re
from pathlib import Path
from string import Template

TEMPLATE = Path(__file__).with_name("template")

_CONDITIONAL_LINE = re.compile(r"^\?(operator|handler|namespaced|cluster-scoped) ?(.*\n)", re.MULTILINE)


def write_templates(project: Path, names: dict[str, str], *, handler: bool, cluster_scoped: bool) -> None:
    shape = "handler" if handler else "operator"
    chosen = {shape, "cluster-scoped" if cluster_scoped else "namespaced"}
    for folder in (TEMPLATE / "common", TEMPLATE / shape):
        for source in folder.rglob("*.in"):
            target = project / _target_of(source.relative_to(folder), names["package"])
            target.parent.mkdir(exist_ok=True)
            text = _chosen_lines(source.read_text(encoding="utf-8"), chosen)
            target.write_text(Template(text).substitute(names), encoding="utf-8")


def _target_of(source: Path, package: str) -> Path:
    """A hidden file's template begins with `dot-`, because packaging tools leave hidden files out."""
    return Path(*(package if part == "package" else part.replace("dot-", ".") for part in source.with_suffix("").parts))


def _chosen_lines(text: str, chosen: set[str]) -> str:
    return _CONDITIONAL_LINE.sub(lambda line: line[2] if line[1] in chosen else "", text)
