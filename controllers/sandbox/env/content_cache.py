"""Caches the results of a function of JSON bytes, so that work on a template is not repeated for each of its pools."""

import functools
from collections.abc import Callable
from typing import TypeVar

T = TypeVar("T")

SMALL_BYTES = 32 * 1024
MOST_SMALL = 128
MOST_LARGE = 4


def cached_by_content(function: Callable[[bytes], T]) -> Callable[[bytes], T]:
    """Remember the latest results of `function`, which must be immutable. An exception is not remembered.

    A cache keeps its arguments in memory, so large arguments get a smaller cache.
    """
    of_small, of_large = (functools.lru_cache(most)(function) for most in (MOST_SMALL, MOST_LARGE))
    return lambda data: (of_small if len(data) <= SMALL_BYTES else of_large)(data)
