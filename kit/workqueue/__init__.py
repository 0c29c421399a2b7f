"""A queue of keys, and limiters that say how long a failed key waits."""

from kit.runtime.bucket import TokenBucket
from kit.workqueue.limiters import ExponentialBackoff, RateLimiter, Slowest
from kit.workqueue.queue import WorkQueue

__all__ = ["ExponentialBackoff", "RateLimiter", "Slowest", "TokenBucket", "WorkQueue"]
