"""Lets objects replace their locks, and give up their sockets and signal handlers, in a forked child process.

A child inherits its parent's sockets and locks, but only the thread that forked. A socket that both processes use
mixes up their responses, and a lock that another thread held during the fork is never released in the child.
A child that keeps the parent's handler of SIGTERM does not end when `multiprocessing` terminates it.
"""

import functools
import os
import signal
import sys
import threading
import weakref
from collections.abc import Callable
from types import FrameType, MethodType
from typing import cast

_methods: weakref.WeakKeyDictionary[object, Callable[..., None]] = weakref.WeakKeyDictionary()
_forking = threading.local()  # `blocked` has the signals that were blocked for the fork that this thread is making


class ParentSignalHandler:
    """A signal handler that a forked child does not inherit. The child gets Python's default for that signal."""

    def __init__(self, handle: Callable[[int], None]) -> None:
        _install_hook()
        self._handle = handle

    def __call__(self, number: int, frame: FrameType | None) -> None:
        self._handle(number)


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
    if sys.platform != "win32":
        os.register_at_fork(before=_block_signals, after_in_parent=_unblock_signals, after_in_child=_set_up_child)


def _parent_signals() -> set[int]:
    return {each for each in signal.valid_signals() if isinstance(signal.getsignal(each), ParentSignalHandler)}


def _block_signals() -> None:
    """A signal can reach the child before its handlers are reset. Unless it is blocked until then, it is lost."""
    if sys.platform != "win32":
        numbers = _parent_signals()
        _forking.blocked = numbers - signal.pthread_sigmask(signal.SIG_BLOCK, numbers)


def _unblock_signals() -> None:
    if sys.platform != "win32":
        signal.pthread_sigmask(signal.SIG_UNBLOCK, vars(_forking).pop("blocked", ()))


def _set_up_child() -> None:
    for number in _parent_signals():
        signal.signal(number, signal.default_int_handler if number == signal.SIGINT else signal.SIG_DFL)
        signal.set_wakeup_fd(-1)  # or an event loop in the parent would take the child's signals for its own
    _unblock_signals()
    for owner, function in list(_methods.items()):
        function(owner)
