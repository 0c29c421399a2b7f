"""Plays the seeds that each line of its input names, and answers with the CPU seconds that they took.

It runs on today's code and on the first release's, whichever is on `PYTHONPATH`.
"""

import sys
import time

from benchmarks.scenarios import simulations


def main() -> None:
    by_name = simulations()
    for line in sys.stdin:
        name, *seeds = line.split()
        by_name[name].replay(0)  # the run without faults is played only once, and is not timed
        began = time.process_time()
        for seed in seeds:
            by_name[name].replay(int(seed))
        print(time.process_time() - began, flush=True)


if __name__ == "__main__":
    main()
