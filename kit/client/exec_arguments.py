"""Keeps a command's arguments out of errors. They may hold Secret data, and servers quote them."""

import json
import re
from collections.abc import Sequence

_QUERY = re.compile(r"\?\S*command=[^\s\"]*")
_WITHHELD = "…"


def program_of(command: Sequence[str]) -> str:
    """Only the first word, in case a whole command line was given as the program."""
    return command[0].split()[0]


def without_arguments(text: str, command: Sequence[str]) -> str:
    """`text` on one line, with neither the URL's query nor any argument in it."""
    text = _QUERY.sub("", text)
    arguments = [*command[0].split(maxsplit=1)[1:], *command[1:]] if command else []
    forms = {form for each in arguments if each.strip() for form in (each, json.dumps(each, ensure_ascii=False)[1:-1])}
    for form in sorted(forms, key=lambda form: (-len(form), form)):
        if form in text:
            # An argument such as `a` is not a quotation where it is a part of a word.
            text = re.sub(rf"(?<![^\W_]){re.escape(form)}(?![^\W_])", _WITHHELD, text)
    return " ".join(text.split())
