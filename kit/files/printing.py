"""Shows how two values or two texts differ."""

import difflib
from typing import Any

from kit.files.yaml_text import to_yaml


def difference(old: Any, new: Any, old_name: str, new_name: str) -> str:
    """A unified diff of the two as YAML, in which `None` has no lines. Empty if they are equal."""
    before, after = ("" if each is None else to_yaml(each) for each in (old, new))
    return text_difference(before, after, old_name, new_name)


def text_difference(old: str, new: str, old_name: str, new_name: str) -> str:
    return "\n".join(difflib.unified_diff(old.splitlines(), new.splitlines(), old_name, new_name, n=5, lineterm=""))
