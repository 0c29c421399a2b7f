"""`python -m examples.reloader`."""

import os

import click

from examples.reloader.pipelines import ACCESS, reloader
from kit import Manager, manager_options
from kit.manager import manifest_commands


@click.group(invoke_without_command=True, commands=manifest_commands("reloader", access=ACCESS))
@manager_options("reloader")
def main(manager: Manager) -> None:
    """Restart the workloads that opt in when a ConfigMap or Secret that they use changes. It needs RELOADER_KEY."""
    if len(key := os.fsencode(os.environ.get("RELOADER_KEY", "").strip())) < 32:
        raise click.UsageError("set RELOADER_KEY to at least 32 random characters, and keep it: a new one restarts all")
    for pipeline in reloader(manager.informers, key):
        manager.add(pipeline)
    manager.run()


main(prog_name="python -m examples.reloader")
