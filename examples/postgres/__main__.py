"""`python -m examples.postgres`."""

import os
from typing import Any

import click

from examples.postgres.kinds import ACCESS, crds
from examples.postgres.managers import postgres_kits
from examples.postgres.server import Server
from kit import Manager, manager_options
from kit.manager import manifest_commands

NAME = "postgres-operator"
KEY = "POSTGRES_OPERATOR_KEY"
SHOWN: dict[str, Any] = {"show_envvar": True, "show_default": True}


@click.group(invoke_without_command=True, commands=manifest_commands(NAME, access=ACCESS, crds=crds()))
@click.option("--host", envvar="PGHOST", default="localhost", help="As Pods reach it.", **SHOWN)
@click.option("--port", envvar="PGPORT", type=click.IntRange(1, 65535), default=5432, **SHOWN)
@click.option(
    "--period",
    type=click.FloatRange(0.1, 86400),
    default=60,
    show_default=True,
    help="Seconds between checks for drift.",
)
@manager_options(NAME)
def main(manager: Manager, host: str, port: int, period: float) -> None:
    """Keep a role for each PostgresRole and a database for each PostgresDatabase.

    It logs in as the superuser that PGUSER and PGPASSWORD name, and derives passwords from POSTGRES_OPERATOR_KEY.
    """
    if len(key := os.fsencode(os.environ.get(KEY, "").strip())) < 32:
        raise click.UsageError(f"set {KEY} to at least 32 random characters, and keep it: all passwords come from it")
    server = Server(host=host, port=port, dbname=os.environ.get("PGDATABASE", "postgres"))
    for kit in postgres_kits(manager.informers, server, key=key, host=host, port=port, period=period):
        manager.add(kit)
    manager.run()


main(prog_name="python -m examples.postgres")
