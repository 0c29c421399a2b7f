import os
import subprocess
import sys

import pytest

from benchmarks.scenarios import simulations
from tests.support.kinds import ROOT


@pytest.mark.parametrize("name", simulations())
def test_it_survives_systematic_faults_and_a_few_seeds(name):
    assert simulations()[name].run(seeds=25) > 50


def test_a_seed_gives_the_same_trace_in_any_process():
    program = "from benchmarks.scenarios import *; print([[*map(it.trace, range(5))] for it in simulations().values()])"

    traces = {
        subprocess.check_output([sys.executable, "-c", program], cwd=ROOT, env=os.environ | {"PYTHONHASHSEED": each})
        for each in ("1", "2", "3")
    }

    assert (len(traces), b"crashes" in traces.pop()) == (1, True)
