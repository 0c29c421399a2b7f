"""A clock that moves only when it is told to."""

from random import Random

from kit.runtime import Clock

NEW_YEAR_2026 = 1_767_225_600.0


class FakeClock(Clock):
    """`sleep` returns at once, with the clock moved on. The same `seed` gives the same jitter."""

    def __init__(self, *, seed: int = 0, start: float = NEW_YEAR_2026) -> None:
        self._start = start
        self._elapsed = 0.0
        self._random = Random(seed)

    def advance(self, seconds: float) -> None:
        if not seconds >= 0:
            raise ValueError(f"the clock cannot move by {seconds} seconds")
        self._elapsed += seconds

    def time(self) -> float:
        return self._start + self._elapsed

    def monotonic(self) -> float:
        return self._elapsed

    def sleep(self, seconds: float) -> None:
        self.advance(seconds)

    def random(self) -> float:
        return self._random.random()


def advance_past(clock: FakeClock, monotonic: float) -> None:
    """Move just past that time, so that a timer which is recomputed as a difference is not a rounding error short."""
    clock.advance(max(monotonic + 1e-7 - clock.monotonic(), 0))
