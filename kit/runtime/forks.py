"""Lets objects replace their locks and give up their sockets in a forked child process.

A child inherits its parent's sockets and locks, but only the thread that forked. A socket that both processes use
mixes up their responses, and a lock that another thread held during the fork is never released in the child.
"""

import functools
import os
import weakref
from collections.abc import Callable
from types import MethodType
from typing import cast

_methods: weakref.WeakKeyDictionary[object, Callable[..., None]] = weakref.WeakKeyDictionary()


def call_after_fork(method: Callable[[], None]) -> None:
    """Call this bound method in every forked child, before `os.fork` returns. This does not keep its object alive.

    An object can register one method. The method must not wait for a lock, and must be safe to call twice.
    """
    _install_hook()
    bound = cast(MethodType, method)
    _methods[bound.__self__] = bound.__func__


@functools.cache
def _install_hook() -> None:
    """Install the hook on first use, so that importing the kit changes nothing in the process."""
    os.register_at_fork(after_in_child=_call_methods)


def _call_methods() -> None:
    for owner, function in list(_methods.items()):
        function(owner)
