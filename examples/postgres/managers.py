"""The four calls for each kind, and the two kits."""

import logging
from dataclasses import replace
from typing import Literal
from urllib.parse import quote

from examples.postgres.kinds import DATABASE, ROLE, DatabaseSpec, RoleSpec
from examples.postgres.passwords import Passwords
from examples.postgres.server import Claim, Database, Role, Server, draft_name
from kit import ControllerKit, InformerFactory, Kind, Object, PermanentError, TransientError
from kit.lifecycle import (
    ApplyResponse,
    DeleteResult,
    Dependency,
    DependencyDefinitions,
    LifecycleHandler,
    ReconcileParameters,
    ResourceSpec,
    VerifyResponse,
)
from kit.objects import name_problem

log = logging.getLogger(__name__)

SECRET = Kind("v1", "Secret")
FINALIZER = "postgres.example.com/drop"


class Roles:
    def __init__(self, server: Server, passwords: Passwords) -> None:
        self._server = server
        self._passwords = passwords

    def verify(self, spec: ResourceSpec) -> VerifyResponse:
        found, wanted = self._server.role(spec.instance.uid), self._wanted(spec.instance)
        _require_name(self._server, "role", wanted.name, found)
        if found is None:
            return VerifyResponse.MISSING
        return VerifyResponse.READY if found == wanted else VerifyResponse.UPDATE_REQUIRED

    def create(self, spec: ResourceSpec) -> ApplyResponse:
        self._server.save_role(spec.instance.uid, self._wanted(spec.instance))
        return ApplyResponse.SUCCEEDED

    update = create

    def delete(self, spec: ResourceSpec) -> DeleteResult:
        self._server.drop_role(spec.instance.uid)
        return DeleteResult.SUCCEEDED

    def _wanted(self, role: Object) -> Role:
        return Role(_name_of(role), role.spec_as(RoleSpec).connection_limit, self._passwords.verifier(role))


class Databases:
    def __init__(self, informers: InformerFactory, server: Server, passwords: Passwords, host: str, port: int) -> None:
        self._client = informers.client
        self._roles = informers.informer(ROLE)
        self._server = server
        self._passwords = passwords
        self._host, self._port = host, port

    def verify(self, spec: ResourceSpec) -> VerifyResponse:
        database, found = spec.instance, self._server.database(_claim(spec))
        if database.deleting:  # its role may be gone
            return VerifyResponse.READY if found else VerifyResponse.MISSING
        wanted, is_draft = self._wanted(spec), found is not None and found.name == draft_name(database.uid)
        if found and not is_draft and spec.payload:
            # Its role's password may change while the database is stuck, far from its next completion.
            self.write_secret(database, found.name)
        _require_name(self._server, "database", wanted.name, found)
        if found is None or (is_draft and found.encoding == wanted.encoding):
            return VerifyResponse.MISSING
        if found.encoding == wanted.encoding:
            return VerifyResponse.ready(_payload(found)) if found == wanted else VerifyResponse.UPDATE_REQUIRED
        if is_draft or spec.payload == _payload(found):  # it was once as the spec said, so the spec has changed
            return VerifyResponse.RECREATE_REQUIRED
        raise PermanentError(
            f"the database is {found.encoding}, and spec.encoding is {wanted.encoding}; it is not dropped"
        )

    def create(self, spec: ResourceSpec) -> ApplyResponse:
        self._server.draft_database(_claim(spec), spec.instance.spec_as(DatabaseSpec).encoding)
        return self.update(spec)

    def update(self, spec: ResourceSpec) -> ApplyResponse:
        wanted = self._wanted(spec)
        return ApplyResponse.succeeded(_payload(replace(wanted, oid=self._server.save_database(_claim(spec), wanted))))

    def delete(self, spec: ResourceSpec) -> DeleteResult:
        log.warning("dropping the database of %s, with all its data", spec.instance)
        self._server.drop_database(_claim(spec))
        return DeleteResult.SUCCEEDED

    def write_secret(self, database: Object, name: str | None = None) -> None:
        if (role := self._roles.get(database["spec"]["role"], namespace=database.namespace)) is None:
            raise TransientError("its role has just been deleted")
        user, password, name = _name_of(role), self._passwords.of(role), name or _name_of(database)
        address = f"[{self._host}]:{self._port}" if ":" in self._host else f"{self._host}:{self._port}"
        texts = {"host": self._host, "port": str(self._port), "dbname": name, "user": user, "password": password}
        texts["uri"] = f"postgresql://{quote(user, safe='')}:{password}@{address}/{quote(name, safe='')}"
        self._client.apply(SECRET.new(f"{database.name}-postgres", stringData=texts), owner=database)

    def _wanted(self, spec: ResourceSpec) -> Database:
        fields, [role] = spec.instance.spec_as(DatabaseSpec), spec.dependencies.values()
        if problem := name_problem(f"{spec.instance.name}-postgres"):
            raise PermanentError(f"the name of its Secret, {problem}")
        # By its UID: a role that merely has the name may be somebody else's.
        if (owner := self._server.role(role.uid)) is None:
            raise TransientError(f"the role of {role} is not in PostgreSQL")
        return Database(_name_of(spec.instance), owner.name, fields.connection_limit, fields.encoding)


def _payload(database: Database) -> dict[str, object]:
    return {"oid": database.oid, "name": database.name, "encoding": database.encoding}


def _claim(spec: ResourceSpec) -> Claim:
    known = spec.payload or {}
    return Claim(spec.instance.uid, known.get("oid", 0), known.get("name", ""))


def _name_of(obj: Object) -> str:
    name: str = obj["spec"].get("name") or obj.name
    if len(name.encode()) > 63 or "\0" in name:  # PostgreSQL would cut it short, and it could then be another's
        raise PermanentError("spec.name, by default the object's name, must have at most 63 bytes and no NUL")
    return name


def _require_name(server: Server, what: Literal["role", "database"], name: str, ours: Role | Database | None) -> None:
    if (ours is None or ours.name != name) and server.is_taken(what, name):
        raise PermanentError(f'the {what} "{name}" exists and was not made for this object, so it is left alone')


def _role_of(database: Object) -> DependencyDefinitions:
    return DependencyDefinitions(dependencies=[Dependency(ROLE, database["spec"]["role"])])


def postgres_kits(
    informers: InformerFactory, server: Server, *, key: bytes, host: str, port: int = 5432, period: float = 60
) -> list[ControllerKit]:
    """`host` and `port` go into the Secrets. Each object is compared with PostgreSQL every `period` seconds."""
    client, passwords = informers.client, Passwords(key)
    timers = ReconcileParameters(
        requeue_after=min(period, 5), requeue_after_success=period, requeue_after_failure=period
    )
    databases = Databases(informers, server, passwords, host, port)
    handlers = [
        LifecycleHandler(client, ROLE, Roles(server, passwords), FINALIZER, parameters=timers),
        LifecycleHandler(
            client,
            DATABASE,
            databases,
            FINALIZER,
            parameters=timers,
            dependencies=_role_of,
            completion=databases.write_secret,
        ),
    ]
    return [ControllerKit(handler, client, informers.informer(handler.kind)) for handler in handlers]
