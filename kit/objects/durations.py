"""Durations as Go writes them."""

import re

_SECONDS = {"ns": 1e-9, "us": 1e-6, "\u00b5s": 1e-6, "\u03bcs": 1e-6, "ms": 1e-3, "s": 1, "m": 60, "h": 3600}
_PART = re.compile(rf"([0-9]++\.?+[0-9]*+|\.[0-9]++)({'|'.join(_SECONDS)})")
_WHOLE = re.compile(rf"[-+]?(?:0|(?:{_PART.pattern})+)")
_LONGEST = 2**63 / 1e9  # Go counts nanoseconds in an int64


def parse_duration(text: str) -> float:
    """`"1h30m"` in seconds. Raises `ValueError` for what Go's `time.ParseDuration` refuses."""
    if not isinstance(text, str) or not _WHOLE.fullmatch(text):
        raise ValueError(f"{text!r} is not a duration, such as 90s or 1h30m")
    seconds = sum(float(number) * _SECONDS[unit] for number, unit in _PART.findall(text))
    if seconds > _LONGEST:
        raise ValueError(f"{text!r} is longer than the longest duration, about 292 years")
    return -seconds if text.startswith("-") else seconds
