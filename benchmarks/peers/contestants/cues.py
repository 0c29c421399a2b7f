"""What a contestant and the benchmark say to each other, a line at a time. It needs only the standard library.

contestant   ready        filled        caught up        {name: version}
benchmark            go          (events)          tell
"""

import itertools
import json
import os
import sys
import threading
from collections.abc import Callable

GROUP, VERSION, KIND, PLURAL = "peers.example.com", "v1", "Parent", "parents"
PAGE = 500
READY, FILLED, CAUGHT_UP = "ready", "filled", "caught up"


class Cues:
    """From the command line: `WORK NAMESPACE COUNT WORKERS`. The cluster is that of `$KUBECONFIG`."""

    def __init__(self) -> None:
        self.work, self.namespace = sys.argv[1:3]
        self.count, self.workers = map(int, sys.argv[3:5])
        self._seen = itertools.count(1)

    def ready(self, versions: Callable[[], dict[str, str]] = dict) -> None:
        """Ends start-up, and waits until the clock runs. `versions` reads the cache, once the clock has stopped."""
        print(READY, flush=True)
        sys.stdin.readline()
        threading.Thread(target=self._tell, args=[versions], daemon=True).start()

    def seen(self, phase: str) -> None:
        """Takes what a callback has read of a Pod. Each Pod comes once in the list, and once more if it is modified."""
        if phase != "Running":
            print(f"a Pod's phase is {phase!r}", flush=True)  # the benchmark stops at any line that it does not expect
        seen = next(self._seen)
        if seen % self.count == 0:
            print(FILLED if seen == self.count else CAUGHT_UP, flush=True)

    def _tell(self, versions: Callable[[], dict[str, str]]) -> None:
        while sys.stdin.readline():
            print(json.dumps(versions()), flush=True)
        os._exit(1)  # the benchmark has died
