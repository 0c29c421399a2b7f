"""The wait after a run of failures."""


def doubling(first: float, longest: float, earlier_failures: int) -> float:
    # Something can fail for weeks, and 2**1024 does not fit in a float.
    return min(first * 2.0 ** min(earlier_failures, 64), longest)
