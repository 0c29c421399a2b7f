"""Ends the process when work that a run has given up on keeps Python from exiting.

The kit's threads are daemons, which Python does not wait for. But it does wait for the threads of every
`ThreadPoolExecutor`, `asyncio.to_thread` included, and for child processes. A sync may hang in any of those.
"""

import logging
import os
import sys
import threading
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import NoReturn

log = logging.getLogger(__name__)

EXIT_TIMEOUT = 2.0  # how long an ordinary exit may take, with its `atexit` functions
POLL_PERIOD = 0.1


def exit_at_once(status: int) -> NoReturn:
    """Flush the log and standard output, and end the process without waiting for any thread."""
    try:
        logging.shutdown()
        sys.stdout.flush()
    finally:
        os._exit(status)


def limit_exit_time(abandoned: Sequence[threading.Thread]) -> None:
    """If the program begins to exit while one of these threads runs, it gets `EXIT_TIMEOUT` to do so.

    A program that goes on after `run` is not disturbed. Nor is one that calls `run` outside the main thread, because
    the process then belongs to other code.
    """
    if abandoned and threading.current_thread() is threading.main_thread():
        threading.Thread(target=_watch, args=(abandoned,), name="forced-exit", daemon=True).start()


def _watch(abandoned: Sequence[threading.Thread]) -> None:
    # `atexit` functions run only after Python has waited for the threads. The one public sign that comes before that
    # wait is that executors refuse new work.
    with suppress(RuntimeError), ThreadPoolExecutor(1, "forced-exit") as executor:
        while any(each.is_alive() for each in abandoned):
            executor.submit(time.sleep, POLL_PERIOD).result()
        return
    time.sleep(EXIT_TIMEOUT)
    log.error("exiting without waiting any longer for %s", ", ".join(each.name for each in abandoned))
    exit_at_once(1)
