"""How two values differ, for a person to read."""

import difflib
from typing import Any

import yaml

from kit.objects import deep_copy


def difference(old: Any, new: Any, old_name: str, new_name: str) -> str:
    """A unified diff of the two as YAML."""
    sides = (yaml.safe_dump(deep_copy(each), allow_unicode=True, width=200).splitlines() for each in (old, new))
    lines = difflib.unified_diff(next(sides), next(sides), old_name, new_name, n=5, lineterm="")
    return "\n".join("..." if line.startswith("@@") else line for line in lines).replace("\n...\n", "\n", 1)
