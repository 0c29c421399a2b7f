"""Parses `maxUnavailable`, which is a number of Pods or a percentage of a pool's replicas."""

import json
import re

from kit.runtime import shortened

_PERCENTAGE = re.compile(r"([0-9]{1,9})%")


def pods_allowed(value: object, replicas: int) -> int:
    """Return how many of `replicas` Pods may be unavailable. Raise `ValueError` if `value` is invalid.

    A percentage is rounded down, so the result can be 0. As in Agent-Sandbox, a percentage can be over 100.
    """
    if type(value) is int and value >= 0:
        return value
    if isinstance(value, str) and (found := _PERCENTAGE.fullmatch(value)):
        return replicas * int(found[1]) // 100
    shown = shortened(json.dumps(value, ensure_ascii=False, default=str), 40)
    hint = "; write a number without quotes" if isinstance(value, str) and value.isdecimal() else ""
    raise ValueError(f'{shown} is neither an integer of 0 or more nor a percentage such as "20%"{hint}')
