"""The two kinds, and the operator's rights. The docstrings are what `kubectl explain` shows."""

from typing import Annotated, Literal

from msgspec import Meta, Struct

from kit import Kind, Object
from kit.lifecycle import LifecycleStatus
from kit.objects import Access, Column, custom_resource_definition

ROLE = Kind("postgres.example.com/v1", "PostgresRole")
DATABASE = Kind("postgres.example.com/v1", "PostgresDatabase")

ACCESS = [
    *(Access(kind, "get", "list", "watch", "patch") for kind in (ROLE, DATABASE)),
    *(Access(kind, "update", subresource="status") for kind in (ROLE, DATABASE)),
    Access.apply(Kind("v1", "Secret"), owner=DATABASE),
]

Name = Annotated[str, Meta(min_length=1, description="Its name in PostgreSQL. By default, the object's own.")]
Limit = Annotated[int, Meta(ge=-1, le=2**31 - 1, description="Connections at once. -1 is no limit.")]


class RoleSpec(Struct, rename="camel"):
    """A role that can log in, and has no special attribute."""

    name: Name | None = None
    connection_limit: Limit = -1
    password_version: Annotated[int, Meta(description="Change it to get a new password.")] = 1


class DatabaseSpec(Struct, rename="camel"):
    """A database that is closed to PUBLIC. The Secret <name>-postgres tells how to connect."""

    role: Annotated[str, Meta(min_length=1, description="The PostgresRole in this namespace that owns it.")]
    name: Name | None = None
    connection_limit: Limit = -1
    encoding: Annotated[
        Literal["UTF8", "LATIN1", "SQL_ASCII"], Meta(description="A change drops the database and all its data.")
    ] = "UTF8"


def crds() -> list[Object]:
    columns = [
        Column("State", ".status.state"),
        Column("Ready", '.status.conditions[?(@.type=="Ready")].status'),
        Column("Message", ".status.message"),
    ]
    return [
        custom_resource_definition(
            kind, plural=f"{kind.name.lower()}s", spec=spec, status=LifecycleStatus, columns=columns
        )
        for kind, spec in ((ROLE, RoleSpec), (DATABASE, DatabaseSpec))
    ]
