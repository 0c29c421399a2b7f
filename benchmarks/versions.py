"""Today's sandbox-controller and the first release's, for the benchmarks that run both in turns."""

import os
import subprocess
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import IO, NamedTuple

from benchmarks.figures import Spread
from benchmarks.released import ROOT, released_folder, released_python


class Version(NamedTuple):
    name: str
    python: Path
    source: Path
    bytecode: Path

    def start(self, *arguments: object, stdout: IO[bytes], stderr: IO[bytes] | int) -> subprocess.Popen[bytes]:
        """Start sandbox-controller. An installed program has its bytecode, so only the first start compiles it."""
        env = {name: value for name, value in os.environ.items() if not name.startswith("PYTHON")}
        env["PYTHONPYCACHEPREFIX"] = str(self.bytecode)
        command = [str(self.python), "-m", "controllers.sandbox", *map(str, arguments)]
        return subprocess.Popen(command, stdout=stdout, stderr=stderr, cwd=self.source, env=env)


def both_versions(bytecode: Path) -> tuple[Version, Version]:
    """Return today's version and the released one. They keep their bytecode in the folder `bytecode`."""
    today = Version("today", Path(sys.executable), ROOT, bytecode)
    return today, Version("released", released_python(), released_folder(), bytecode)


def print_ratio(title: str, seconds: Mapping[str, Sequence[float]]) -> None:
    """Print each version's median and range, and the ratio of the medians."""
    spreads = {name: Spread.of(each) for name, each in seconds.items()}
    figures = [f"{name} {each.median:.2f} s ({each.least:.2f} to {each.most:.2f})" for name, each in spreads.items()]
    ratio = spreads["today"].median / spreads["released"].median
    print(f"{title}: {', '.join(figures)}; today against released: {ratio:.2f}")
