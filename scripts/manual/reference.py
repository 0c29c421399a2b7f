"""A reference page for each public package: one mkdocstrings directive for each name in its `__all__`."""

import inspect
from collections.abc import Sequence
from types import ModuleType
from typing import Any

import yaml

from scripts.public_api import HANDED_OUT


def reference_page(package: ModuleType, packages: Sequence[ModuleType]) -> str:
    """Return the page's Markdown. A name that a subpackage exports too is only a link to its entry there."""
    public = [getattr(each, name) for each in packages for name in each.__all__]
    inner = [each for each in packages if each.__name__.startswith(f"{package.__name__}.")]
    homes = {name: each.__name__ for each in inner for name in each.__all__}
    links, entries = [], []
    for name in package.__all__:
        if name in homes:
            links.append(f"- [`{name}`]({homes[name]}.md#{homes[name]}.{name}), from `{homes[name]}`")
        else:
            options = yaml.safe_dump(
                {"options": _options(name, getattr(package, name), public)}, default_flow_style=True
            )
            entries.append(f"::: {package.__name__}.{name}\n    {' '.join(options.split())}")
    title = f"---\ntitle: {package.__name__}\n---\n# `{package.__name__}`"
    return "\n\n".join([title, inspect.getdoc(package) or "", "\n".join(links), *entries]) + "\n"


def _options(name: str, value: Any, public: list[Any]) -> dict[str, Any]:
    if not inspect.isclass(value):
        return {}
    # A member of an internal base class has no other entry, unless a public base class has it too.
    bases = value.__mro__[1:]
    covered = {each for base in bases if any(base is other for other in public) for each in base.__mro__}
    inherited = {member for base in bases if base not in covered for member in vars(base)}
    return {
        "inherited_members": sorted(member for member in inherited if not member.startswith("_")),
        "merge_init_into_class": name not in HANDED_OUT,
    }
