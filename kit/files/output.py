"""Writes a command's result to standard output."""

import contextlib
import sys


def write_output(text: str) -> None:
    """Write a subcommand's result to standard output, in UTF-8 whatever the locale, because kubectl reads UTF-8.

    If the output cannot be written, as on a full disk, the command prints the cause and exits with status 2.
    """
    import click  # every program that reads a kubeconfig imports this package, and most need no click

    try:
        click.echo(text.encode(errors="replace"), nl=False)
    except BrokenPipeError:
        raise  # the reader has left, as `head` does, and click ends quietly
    except OSError as error:
        # Otherwise Python tries to write the buffered text again at exit, and reports a second error.
        with contextlib.suppress(OSError):
            sys.stdout.close()

        class OutputError(click.ClickException):
            exit_code = 2  # commands that compare things exit with 1 when they find a difference

        raise OutputError(f"cannot write to standard output: {error.strerror}") from None
