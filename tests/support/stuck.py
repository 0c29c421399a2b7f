"""The controller of docs/debugging.md. Each of five Sites gets stuck in its own way, which its name chooses."""

import threading
from datetime import UTC, datetime

import click
from msgspec import Struct

from kit import ControllerHandler, ControllerKit, CustomResource, Kind, Operator, manager_options
from kit.kinds import CONFIG_MAP, SECRET, SERVICE_ACCOUNT
from kit.manager import why_command
from kit.objects import custom_resource_definition


class SiteSpec(Struct):
    colour: str = "blue"


class BackupStatus(Struct, rename="camel"):
    last_checked: str | None = None


SITE = CustomResource("stuck.example/v1", "Site", spec=SiteSpec)
BACKUP = Kind("stuck.example/v1", "Backup")
BACKUP_CRD = custom_resource_definition(BACKUP, plural="backups", spec=SiteSpec, status=BackupStatus)
operator = Operator("site-controller")


def fetch_certificate():
    threading.Event().wait()


@operator.controller(SITE, owns=[CONFIG_MAP], reads=[SECRET])
def site(ctx):
    ctx.apply(CONFIG_MAP.new(ctx.obj.name, data={"colour": ctx.spec.colour}))
    if ctx.obj.name == "shop":
        ctx.client.create(SERVICE_ACCOUNT.new("shop", namespace=ctx.obj.namespace))
    if ctx.obj.name == "wiki":
        ctx.require("Password", ctx.get(SECRET, "wiki-password"), "the Secret wiki-password is missing")
    if ctx.obj.name == "bank":
        fetch_certificate()


class Backups(ControllerHandler):
    agent_name, kind = "backup-controller", BACKUP

    def __init__(self, client):
        self.client = client

    def sync(self, backup):
        self.client.apply_status(backup, {"lastChecked": datetime.now(UTC).isoformat()})


def backups(informers):
    return ControllerKit(Backups(informers.client), informers.client, informers.informer(BACKUP))


@click.group(invoke_without_command=True, commands=[why_command()])
@manager_options("site-controller")
def main(manager):
    manager.add([*operator(manager.informers), backups(manager.informers)])
    manager.run()


if __name__ == "__main__":
    main()
