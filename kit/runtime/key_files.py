"""Hands a private key to `ssl`, which can load one only from a file."""

import os
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path


@contextmanager
def private_file(content: bytes) -> Iterator[Path]:
    """On Linux the file is in memory, so a read-only file system will do. Elsewhere it is in a temporary folder."""
    with ExitStack() as stack:
        yield _in_memory(content, stack) or _in_folder(content, stack)


def _in_memory(content: bytes, stack: ExitStack) -> Path | None:
    if sys.platform == "linux":
        # Some builds of Python lack the call, and some sandboxes forbid it or do not let the path be opened.
        with suppress(AttributeError, OSError):
            descriptor = os.memfd_create("key")
            stack.callback(os.close, descriptor)
            os.write(descriptor, content)
            path = Path(f"/proc/self/fd/{descriptor}")
            if path.read_bytes() == content:
                return path
    return None


def _in_folder(content: bytes, stack: ExitStack) -> Path:
    # Only this user can enter the folder. Windows would not let OpenSSL open a `NamedTemporaryFile` that is open here.
    path = Path(stack.enter_context(tempfile.TemporaryDirectory()), "key.pem")
    path.write_bytes(content)
    return path
