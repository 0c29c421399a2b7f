"""What an object's annotation lets the handler do outside the cluster."""

import re
from dataclasses import dataclass
from typing import Self

ACCESS_PERMISSION_ANNOTATION = "/access-permissions"

_LETTERS = re.compile(r"[CRUDcrud,\s]*")


@dataclass(frozen=True)
class AccessPermissions:
    """Reading is always allowed."""

    create: bool = True
    update: bool = True
    delete: bool = True

    @classmethod
    def parse(cls, text: str | None) -> Self:
        """No text allows everything. Any but the letters C, R, U and D allows nothing, although `read-only` has a d."""
        if not text:
            return cls()
        letters = text.upper() if _LETTERS.fullmatch(text) else ""
        return cls("C" in letters, "U" in letters, "D" in letters)


def is_understood(text: str) -> bool:
    return (
        not text or text.strip().lower() == "none" or bool(text.replace(",", "").strip() and _LETTERS.fullmatch(text))
    )
