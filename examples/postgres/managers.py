"""The four calls for each kind, and the two kits."""

from base64 import b64encode
from typing import Literal
from urllib.parse import quote

from examples.postgres.kinds import DATABASE, ROLE, DatabaseSpec, RoleSpec
from examples.postgres.passwords import Passwords
from examples.postgres.server import Database, Role, Server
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
from kit.runtime import NotFoundError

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
        database = spec.instance
        if database.deleting:  # its role may be gone
            return VerifyResponse.READY if self._server.database(database.uid) else VerifyResponse.MISSING
        found, wanted = self._server.database(database.uid), self._wanted(spec)
        _require_name(self._server, "database", wanted.name, found)
        if found is None:
            return VerifyResponse.MISSING
        if found.encoding != wanted.encoding:
            return VerifyResponse.RECREATE_REQUIRED
        if found != wanted:
            return VerifyResponse.UPDATE_REQUIRED
        if _is_settled(database) and not self._has_secret(database):
            return VerifyResponse.IN_PROGRESS  # the way back to Succeeded leads through the completion
        return VerifyResponse.READY

    def create(self, spec: ResourceSpec) -> ApplyResponse:
        self._server.draft_database(spec.instance.uid, spec.instance.spec_as(DatabaseSpec).encoding)
        return self.update(spec)

    def update(self, spec: ResourceSpec) -> ApplyResponse:
        self._server.save_database(spec.instance.uid, self._wanted(spec))
        return ApplyResponse.SUCCEEDED

    def delete(self, spec: ResourceSpec) -> DeleteResult:
        self._server.drop_database(spec.instance.uid)
        return DeleteResult.SUCCEEDED

    def write_secret(self, database: Object) -> None:
        self._client.apply(self._secret(database), owner=database)

    def _wanted(self, spec: ResourceSpec) -> Database:
        fields, [role] = spec.instance.spec_as(DatabaseSpec), spec.dependencies.values()
        # By its UID: a role that merely has the name may be somebody else's.
        if (owner := self._server.role(role.uid)) is None:
            raise TransientError(f"the role of {role} is not in PostgreSQL")
        return Database(_name_of(spec.instance), owner.name, fields.connection_limit, fields.encoding)

    def _has_secret(self, database: Object) -> bool:
        wanted = self._secret(database)
        try:
            found = self._client.get(SECRET, wanted.name, namespace=database.namespace)
        except NotFoundError:
            return False
        return bool(wanted["data"].items() <= found.get("data", {}).items())

    def _secret(self, database: Object) -> Object:
        if (role := self._roles.get(database["spec"]["role"], namespace=database.namespace)) is None:
            raise TransientError("its role has just been deleted")
        user, password, name = _name_of(role), self._passwords.of(role), _name_of(database)
        address = f"[{self._host}]:{self._port}" if ":" in self._host else f"{self._host}:{self._port}"
        texts = {"host": self._host, "port": str(self._port), "dbname": name, "user": user, "password": password}
        texts["uri"] = f"postgresql://{quote(user, safe='')}:{password}@{address}/{quote(name, safe='')}"
        data = {key: b64encode(text.encode()).decode() for key, text in texts.items()}
        return SECRET.new(f"{database.name}-postgres", data=data)


def _is_settled(obj: Object) -> bool:
    """From any other state, the completion is still to come."""
    return bool((obj["status"]["state"], obj["status"].get("observedGeneration")) == ("Succeeded", obj.generation))


def _name_of(obj: Object) -> str:
    name: str = obj["spec"].get("name") or obj.name
    if len(name.encode()) > 63 or "\0" in name:  # PostgreSQL would cut it short, and it could then be another's
        raise PermanentError("spec.name, by default the object's name, must have at most 63 bytes and no NUL")
    return name


def _require_name(server: Server, what: Literal["role", "database"], name: str, ours: Role | Database | None) -> None:
    if (ours is None or ours.name != name) and server.is_taken(what, name):
        raise PermanentError(f'the {what} "{name}" exists and was not made for this object; choose another spec.name')


def _role_of(database: Object) -> DependencyDefinitions:
    return DependencyDefinitions(dependencies=[Dependency(ROLE, database["spec"]["role"])])


def postgres_kits(
    informers: InformerFactory, server: Server, *, key: bytes, host: str, port: int = 5432, period: float = 60
) -> list[ControllerKit]:
    """`host` and `port` go into the Secrets. Each object is compared with PostgreSQL every `period` seconds."""
    client, passwords = informers.client, Passwords(key)
    timers = ReconcileParameters(min(period, 5), requeue_after_success=period, requeue_after_failure=period)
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
