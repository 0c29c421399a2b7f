"""Users' text, made fit for a terminal, a log or an Event."""

import re

_CONTROL_CHARACTERS = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029]")


def one_line(text: str) -> str:
    """With control characters escaped, so that users' text can neither forge a line nor drive a terminal."""
    return _CONTROL_CHARACTERS.sub(lambda found: found[0].encode("unicode_escape").decode(), text)


def shortened(text: str, length: int) -> str:
    """Without its middle, if it is longer than `length`: what it is about comes first, and the cause last."""
    return text if len(text) <= length else f"{text[: length // 2]} ... {text[-length // 2 :]}"
