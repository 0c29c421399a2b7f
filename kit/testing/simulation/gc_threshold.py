"""Makes Python look for reference cycles less often while simulated runs are played."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager

# With Python's default, a run is searched for cycles many times, although most of its objects are in use until it ends.
_NEW_OBJECTS = 50_000


@contextmanager
def raised_gc_threshold() -> Iterator[None]:
    earlier = gc.get_threshold()
    if 0 < earlier[0] < _NEW_OBJECTS:  # 0 means that collection is turned off
        gc.set_threshold(_NEW_OBJECTS)
    try:
        yield
    finally:
        gc.set_threshold(*earlier)
