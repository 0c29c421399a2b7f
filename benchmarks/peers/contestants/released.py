"""The kit's contestant, on the first release of the kit. It needs the Python that has that release installed."""

import runpy
import sys
from pathlib import Path

if __name__ == "__main__":
    # `benchmarks` has been imported from this checkout by now. `kit` must not be.
    sys.path[:] = [each for each in sys.path if Path(each).resolve() != Path(__file__).resolve().parents[3]]
    runpy.run_module("benchmarks.peers.contestants.kit", run_name="__main__")
