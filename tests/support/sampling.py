"""A part of a long simulation, for the controllers that the explorer or a benchmark tests with faults too."""

import itertools


def run_a_sample(simulation, *, every, seeds):
    """Replay one in `every` systematic faults, and these many random seeds. Returns the number of runs."""
    for seed in range(seeds + 1):
        simulation.replay(seed)
    for runs, seed in enumerate(itertools.count(-1, -every), seeds + 1):
        try:
            simulation.replay(seed)
        except ValueError as error:
            if "has no seed" not in str(error):
                raise
            return runs
    raise AssertionError("a simulation has only so many systematic seeds")
