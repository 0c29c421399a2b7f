"""The `sandbox-controller` command."""

import gc
import sys

import click

from controllers.sandbox.cli.common import PROGRAM, tell

_OBJECTS_PER_COLLECTION = 100_000


def main() -> None:
    # Importing the client and the manager would more than double the time of a render.
    if sys.argv[1:2] == ["render"]:
        from controllers.sandbox.cli.render import render as command

        # All the envs stay in memory until the end, so frequent garbage collections would only visit them again.
        gc.set_threshold(_OBJECTS_PER_COLLECTION)
        name, arguments = f"{PROGRAM} render", sys.argv[2:]
    else:
        from controllers.sandbox.cli.run import command

        name, arguments = PROGRAM, sys.argv[1:]
    try:
        sys.exit(command.main(arguments, prog_name=name, standalone_mode=False))
    except click.ClickException as error:
        tell(error.format_message())
        sys.exit(error.exit_code)
    except click.Abort:
        sys.exit(130)
    except MemoryError:
        if sys.argv[1:2] not in (["render"], ["diff"]):
            raise
    # This is outside the `except` block, so that the traceback and all that it holds have been freed.
    tell("out of memory; give it fewer or smaller objects at a time, or more memory")
    sys.exit(2 if sys.argv[1:2] == ["diff"] else 1)
