"""A simulation sends the same objects thousands of times, so the fake remembers what it made of their parts."""

import functools
from collections.abc import Callable
from typing import Any, TypeVar

from kit.objects.codec import decode, encode
from kit.objects.crd.structural import Schema

T = TypeVar("T")


def by_content(function: Callable[[Any, Schema], T]) -> Callable[[Any, Schema], T]:
    """For a pure function whose results nobody changes."""
    remembered = functools.lru_cache(1024)(lambda encoded, schema: function(decode(encoded), schema))
    return lambda value, schema: remembered(encode(value), schema)
