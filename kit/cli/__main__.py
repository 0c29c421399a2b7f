"""`python -m kit.cli` is `controller-kit`."""

from kit.cli import main

main(prog_name="controller-kit")
