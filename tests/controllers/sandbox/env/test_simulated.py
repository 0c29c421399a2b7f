import os
import subprocess
import sys

import pytest

from benchmarks.scenarios import simulations
from tests.support.kinds import ROOT
from tests.support.sampling import run_a_sample


@pytest.mark.parametrize("name", simulations())
def test_it_survives_a_sample_of_the_faults(name):
    """`scripts/benchmark simulate` runs them all."""
    assert run_a_sample(simulations()[name], every=3, seeds=25) > 30


def test_a_seed_gives_the_same_trace_in_any_process():
    program = "from benchmarks.scenarios import *; print([[*map(it.trace, range(5))] for it in simulations().values()])"

    traces = {
        subprocess.check_output([sys.executable, "-c", program], cwd=ROOT, env=os.environ | {"PYTHONHASHSEED": each})
        for each in ("1", "2", "3")
    }

    assert (len(traces), b"crashes" in traces.pop()) == (1, True)
