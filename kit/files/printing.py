"""Values as YAML, and how two of them differ."""

import difflib
import re
from typing import Any

import yaml

from kit.files.scalars import unquoted
from kit.objects import deep_copy

_SAFE: Any = getattr(yaml, "CSafeDumper", yaml.SafeDumper)
_OTHER_LINE_BREAKS = re.compile("[\x85\u2028\u2029]")


class _Dumper(_SAFE):  # type: ignore[misc]
    """Quotes the text that kubectl would take for something else, as well as that which PyYAML would."""

    def text(self, text: str) -> Any:
        needs_quotes = not isinstance(unquoted(text), str) or _OTHER_LINE_BREAKS.search(text)
        style = '"' if needs_quotes else "|" if "\n" in text else None
        return self.represent_scalar("tag:yaml.org,2002:str", text, style=style)


_Dumper.add_representer(str, _Dumper.text)


def to_yaml(value: Any, *, sort_keys: bool = True) -> str:
    """One document, with no anchors and no folded lines."""
    return yaml.dump(deep_copy(value), Dumper=_Dumper, sort_keys=sort_keys, allow_unicode=True, width=2**30)


def difference(old: Any, new: Any, old_name: str, new_name: str) -> str:
    """A unified diff of the two as YAML, in which `None` has no lines. Empty if they are equal."""
    before, after = ("" if each is None else to_yaml(each) for each in (old, new))
    return text_difference(before, after, old_name, new_name)


def text_difference(old: str, new: str, old_name: str, new_name: str) -> str:
    return "\n".join(difflib.unified_diff(old.splitlines(), new.splitlines(), old_name, new_name, n=5, lineterm=""))
