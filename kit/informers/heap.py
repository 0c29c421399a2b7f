"""Gives the memory of dropped objects back to the operating system."""

import contextlib


def release_free_memory() -> None:
    """glibc keeps freed memory for the process, unless that memory lies at the end of its heap.

    Other C libraries have no such call, and there it does nothing.
    """
    with contextlib.suppress(ImportError, AttributeError, OSError, TypeError):
        import ctypes  # here, because some builds of Python lack it

        ctypes.CDLL(None).malloc_trim(0)
