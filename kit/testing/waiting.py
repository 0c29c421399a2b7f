"""Waiting for something that other threads or processes bring about."""

import time
from collections.abc import Callable
from typing import TypeVar

T = TypeVar("T")


def wait_for(condition: Callable[[], T | None], what: str = "the condition", *, timeout: float = 60.0) -> T:
    """Call `condition` until it returns something true, and return that. Raises `TimeoutError`, naming `what`."""
    deadline, pause = time.monotonic() + timeout, 0.002
    while not (result := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {timeout:g}s for {what}; the last answer was {result!r}")
        time.sleep(pause)
        pause = min(pause * 2, 0.1)
    return result
