"""Takes the values of the Secrets that a sync has seen out of the text that the sync reports."""

import base64
import binascii
import json
import re
from collections.abc import Iterator, Mapping
from typing import Any
from urllib.parse import unquote

REDACTED = "[redacted]"
SHORTEST = 4  # a shorter value would match ordinary words and numbers
_ANYWHERE = 8  # a shorter value is taken out only where it stands as a word
_URL_PASSWORD = re.compile(r"://[^:/@\s]*:([^@\s]+)@")


class Redactor:
    """`public` is text that is no secret even if a Secret holds it too, such as the synced object's name."""

    def __init__(self, *public: str) -> None:
        self._public = public
        self._values: list[tuple[object, bool]] = []  # each with whether it is base64

    def add(self, secret: Mapping[str, Any]) -> None:
        for field in ("data", "stringData"):
            if isinstance(values := secret.get(field), Mapping):
                self._values += [(each, field == "data") for each in values.values()]

    def __call__(self, text: str) -> str:
        if not (text and self._values):
            return text
        found = {
            each for value in self._values for each in _spellings(*value) if len(each) >= SHORTEST and each in text
        }
        quoted = sorted(found.difference(self._public), key=len, reverse=True)
        patterns = [re.escape(it) if len(it) >= _ANYWHERE else rf"(?<!\w){re.escape(it)}(?!\w)" for it in quoted]
        return re.sub("|".join(patterns), REDACTED, text) if patterns else text


def _spellings(value: object, is_base64: bool) -> Iterator[str]:
    """The value as it is stored, as text, and as Python and JSON quote it. Each of its lines counts too.

    So does the password in a URL, which a function often takes apart.
    """
    yield (text := str(value))
    raw = text.encode(errors="replace")
    if is_base64:
        try:
            raw = base64.b64decode(raw)
        except binascii.Error:
            return
    plain = raw.decode(errors="replace").strip()
    yield from (base64.b64encode(raw).decode(), repr(raw)[2:-1])
    passwords = _URL_PASSWORD.findall(plain)
    lines = [line.strip() for line in plain.splitlines() if len(line.strip()) >= _ANYWHERE]
    for part in {plain, *lines, *passwords, *map(unquote, passwords)}:
        yield from (part, repr(part)[1:-1], json.dumps(part)[1:-1])
