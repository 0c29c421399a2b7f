"""`python -m examples.postgres`."""

import os

import click

from examples.postgres.kinds import crds
from examples.postgres.managers import postgres_kits
from examples.postgres.server import Server
from kit import Manager, manager_options
from kit.files import to_yaml

KEY = "POSTGRES_OPERATOR_KEY"


@click.group(invoke_without_command=True, context_settings={"show_default": True})
@click.option("--host", envvar="PGHOST", show_envvar=True, default="localhost", help="The server, as Pods reach it.")
@click.option("--port", envvar="PGPORT", show_envvar=True, type=click.IntRange(1, 65535), default=5432)
@click.option("--period", type=click.FloatRange(0.1, 86400), default=60, help="Seconds between checks for drift.")
@manager_options("postgres-operator")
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


@main.command("crds")
def print_crds() -> None:
    """Print the two CustomResourceDefinitions."""
    click.echo("---\n".join(to_yaml(each, sort_keys=False) for each in crds()), nl=False)


main(prog_name="python -m examples.postgres")
