"""The subcommand that moves stored objects to their CRD's storage version."""

import contextlib
from collections.abc import Iterable, Mapping
from typing import Any

import click

from kit.client import Client
from kit.files import write_output
from kit.manager.storage_migration import Migration
from kit.objects import Object
from kit.runtime import ApiError, ConfigError, KindNotServedError, PermanentError, TransportError, one_line


def migrate_command(crds: Iterable[Mapping[str, Any]]) -> click.Command:
    """Return the subcommand `migrate` for a click group. An `Operator` that has a CRD already has it."""
    crds = list(crds)

    @click.command("migrate")
    @click.option("--kubeconfig", metavar="FILE", help="Without it: $KUBECONFIG, ~/.kube/config, the pod's account.")
    @click.option("--context", metavar="NAME", help="Without it: the kubeconfig's current context.")
    def migrate(kubeconfig: str | None, context: str | None) -> None:
        """Rewrite all objects in their storage version.

        Afterwards it removes the other versions from each CRD's status.storedVersions, so that they can be removed
        from the CRD. It changes no spec or status. It is safe to interrupt, and to run again.
        """
        try:
            client = Client.from_kubeconfig(kubeconfig, context=context)
        except ConfigError as error:
            raise click.ClickException(one_line(str(error))) from None
        with contextlib.closing(client):
            succeeded = [_migrate(client, each) for each in crds]
        if not all(succeeded):
            raise click.exceptions.Exit(1)

    return migrate


def _migrate(client: Client, crd: Mapping[str, Any]) -> bool:
    name = Object(crd).name
    try:
        migration = Migration(client, crd)
        count = migration.run(lambda obj, cause: _report(str(obj), cause))
    except (ApiError, ConfigError, KindNotServedError, PermanentError, TransportError) as error:
        _report(name, str(error))
        return False
    objects = "1 object is" if count == 1 else f"{count} objects are"
    write_output(f"{name}: {objects} stored in {migration.kind.version}, and storedVersions has no other version\n")
    return True


def _report(subject: str, cause: str) -> None:
    click.echo(one_line(f"Error: {subject}: {cause}"), err=True)
