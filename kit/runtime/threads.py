"""Threads whose death does not go unnoticed."""

import logging
import threading
from collections.abc import Callable

from kit.runtime.errors import RunError

log = logging.getLogger(__name__)


class Threads:
    """Starts daemon threads. The first that ends with an error is logged and kept as `failure`."""

    def __init__(self) -> None:
        self.failure: RunError | None = None

    def start(self, name: str, target: Callable[[], object]) -> threading.Thread:
        def run() -> None:
            try:
                target()
            except BaseException as cause:
                error = RunError(f"the thread {name} died of {cause!r}")
                error.__cause__ = cause
                log.error("%s", error, exc_info=cause)
                self.failure = self.failure or error

        thread = threading.Thread(target=run, name=name, daemon=True)
        thread.start()
        return thread
