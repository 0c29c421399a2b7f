"""Hands a private key to `ssl`, which can load one only from a file."""

import os
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path


@contextmanager
def private_file(content: bytes) -> Iterator[Path]:
    """On Linux the file is in memory, so a read-only file system will do. Elsewhere it is in a temporary folder."""
    descriptor = None
    if sys.platform == "linux" and Path("/proc/self/fd").is_dir():
        with suppress(AttributeError, OSError):  # some builds of Python and some sandboxes lack the call
            descriptor = os.memfd_create("key")
    if descriptor is not None:
        with os.fdopen(descriptor, "wb") as file:
            file.write(content)
            file.flush()
            yield Path(f"/proc/self/fd/{descriptor}")
        return
    # Only this user can enter the folder. Windows would not let OpenSSL open a `NamedTemporaryFile` that is open here.
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, "key.pem")).write_bytes(content)
        yield path
