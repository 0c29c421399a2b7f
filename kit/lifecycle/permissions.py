"""What an object's annotation lets the handler do outside the cluster."""

import re
from dataclasses import dataclass
from typing import Self

ACCESS_PERMISSION_ANNOTATION = "/access-permissions"
"""Follows `annotation_base` in the name of the annotation that holds an object's `AccessPermissions`."""

_LETTERS = re.compile(r"[CRUDcrud,\s]*")


@dataclass(frozen=True, kw_only=True)
class AccessPermissions:
    """Which of the manager's methods the handler may call for an object. `verify` is always allowed."""

    create: bool = True
    update: bool = True
    delete: bool = True

    @classmethod
    def parse(cls, text: str | None) -> Self:
        """Read the annotation's value. `None` and `""` allow everything.

        A text with any letter other than C, R, U and D allows nothing, so the d in `read-only` does not allow `delete`.
        """
        if not text:
            return cls()
        letters = text.upper() if _LETTERS.fullmatch(text) else ""
        return cls(create="C" in letters, update="U" in letters, delete="D" in letters)


def is_understood(text: str) -> bool:
    return (
        not text or text.strip().lower() == "none" or bool(text.replace(",", "").strip() and _LETTERS.fullmatch(text))
    )
