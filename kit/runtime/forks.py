"""Lets objects replace their locks and give up their sockets in a forked child process.

A child inherits its parent's sockets and locks, but only the thread that forked. A socket that both processes use
mixes up their responses, and a lock that another thread held during the fork is never released in the child.
"""

import functools
import os
import weakref
from typing import Protocol


class ForkAware(Protocol):
    def after_fork(self) -> None:
        """Run in the child, before `os.fork` returns. It must not wait for a lock, and must be safe to run twice."""


_registered: weakref.WeakSet[ForkAware] = weakref.WeakSet()


def notify_after_fork(target: ForkAware) -> None:
    """Call `target.after_fork` in every forked child. This does not keep `target` alive."""
    _install_hook()
    _registered.add(target)


@functools.cache
def _install_hook() -> None:
    """Install the hook on first use, so that importing the kit changes nothing in the process."""
    os.register_at_fork(after_in_child=_notify)


def _notify() -> None:
    for target in list(_registered):
        target.after_fork()
