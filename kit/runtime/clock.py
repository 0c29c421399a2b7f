"""Time and chance, behind one object that tests replace."""

import random
import sys
import time


class Clock:
    """The real clock. A client has one, and everything built on that client uses it."""

    def time(self) -> float:
        """Seconds since the epoch, for timestamps."""
        return time.time()

    def monotonic(self) -> float:
        """Seconds that never run backwards, for deadlines. On Linux, they include a suspend of the machine."""
        if sys.platform == "linux":
            return time.clock_gettime(time.CLOCK_BOOTTIME)
        return time.monotonic()

    def sleep(self, seconds: float) -> None:
        time.sleep(seconds)

    def random(self) -> float:
        """A number in [0, 1), for jitter."""
        return random.random()
