"""Where a field is within an object."""

import difflib
import json
import re
from collections.abc import Iterable

FieldPath = tuple[str | int, ...]

_PLAIN = re.compile(r"[\w-]+")


def path_text(path: FieldPath) -> str:
    """Write a field's path, such as one from `CrdSchema.problems`, for a message.

    Examples are `spec.containers[0].image` and `metadata.labels["example.com/team"]`.
    """
    steps = (
        f".{step}" if isinstance(step, str) and _PLAIN.fullmatch(step) else f"[{json.dumps(step, ensure_ascii=False)}]"
        for step in path
    )
    return "".join(steps).removeprefix(".")


def nearest(name: str, names: Iterable[str]) -> str | None:
    """The one that `name` may be a misspelling of."""
    by_lower_case = {each.lower(): each for each in names}
    found = difflib.get_close_matches(name[:100].lower(), by_lower_case, n=1)
    return by_lower_case[found[0]] if found else None
