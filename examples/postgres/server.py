"""All the SQL. What is ours has the UID of its object in its comment, and is never found by its name alone."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, Literal

import psycopg
from psycopg.sql import SQL, Identifier

from kit import PermanentError, TransientError

Connection = psycopg.Connection[tuple[Any, ...]]

_HALF_DROPPED = -2  # as a connection limit; such a database cannot be altered


@dataclass(frozen=True)
class Role:
    """`is_plain`: it can log in, for ever, and has no special attribute."""

    name: str
    connection_limit: int
    verifier: str = field(repr=False)
    is_plain: bool = True


@dataclass(frozen=True)
class Database:
    """`is_in_order`: it has our comment, and takes connections from its owner but not from every role."""

    name: str
    owner: str
    connection_limit: int
    encoding: str
    is_in_order: bool = True
    oid: int = field(default=0, compare=False)


@dataclass(frozen=True)
class Claim:
    """Which database is an object's. Its owner may replace the comment, so its last known OID and name count too."""

    uid: str
    oid: int = 0
    name: str = ""


def comment(uid: str, name: str = "") -> str:
    """A database's has its name, so that a copy under another name is not taken for it."""
    return f"managed by postgres-operator for {uid}{' as ' * bool(name)}{name}"


def draft_name(uid: str) -> str:
    """CREATE DATABASE cannot share a transaction with its comment, so until then the name tells whose it is."""
    return f"unfinished-{uid}"


class Server:
    """What `settings` do not say comes from libpq's variables, such as PGUSER and PGPASSWORD."""

    def __init__(self, **settings: Any) -> None:
        self._settings: dict[str, Any] = {"connect_timeout": 5, "tcp_user_timeout": 30_000, "client_encoding": "utf8"}
        self._settings |= settings

    def is_taken(self, what: Literal["role", "database"], name: str) -> bool:
        query = {"role": "FROM pg_roles WHERE rolname", "database": "FROM pg_database WHERE datname"}[what]
        with self._connect() as connection:
            return connection.execute(f"SELECT {query} = %s", [name]).fetchone() is not None

    def role(self, uid: str) -> Role | None:
        with self._connect() as connection:
            return _role(connection, uid)

    def save_role(self, uid: str, wanted: Role) -> None:
        with self._connect() as connection, connection.transaction():
            name = Identifier(wanted.name)
            if (found := _role(connection, uid)) is None:
                _run(connection, "CREATE ROLE {}", name)
                _run(connection, "COMMENT ON ROLE {} IS {}", name, comment(uid))
            elif found.name != wanted.name:
                _run(connection, "ALTER ROLE {} RENAME TO {}", Identifier(found.name), name)
            plain = "LOGIN NOSUPERUSER NOCREATEDB NOCREATEROLE NOREPLICATION NOBYPASSRLS VALID UNTIL 'infinity'"
            statement = f"ALTER ROLE {{}} {plain} CONNECTION LIMIT {{}} PASSWORD {{}}"
            _run(connection, statement, name, wanted.connection_limit, wanted.verifier)

    def drop_role(self, uid: str) -> None:
        with self._connect() as connection:
            if found := _role(connection, uid):
                _run(connection, "DROP ROLE {}", Identifier(found.name))

    def database(self, claim: Claim) -> Database | None:
        with self._connect() as connection:
            return _database(connection, claim)

    def draft_database(self, claim: Claim, encoding: str) -> None:
        # The server's own locale may not fit another encoding.
        locale = "" if encoding == "UTF8" else "LOCALE_PROVIDER libc LOCALE 'C'"
        statement = f"CREATE DATABASE {{}} TEMPLATE template0 ALLOW_CONNECTIONS false ENCODING {{}} {locale}"
        with self._connect() as connection:
            if _database(connection, claim) is None:
                _run(connection, statement, Identifier(draft_name(claim.uid)), encoding)

    def save_database(self, claim: Claim, wanted: Database) -> int:
        """Returns its OID."""
        with self._connect() as connection, connection.transaction():
            if (found := _database(connection, claim)) is None:
                raise TransientError("the database has just been dropped")
            name = Identifier(wanted.name)
            if found.name != wanted.name:
                _run(connection, "ALTER DATABASE {} RENAME TO {}", Identifier(found.name), name)
            _run(connection, "COMMENT ON DATABASE {} IS {}", name, comment(claim.uid, wanted.name))
            _run(connection, "ALTER DATABASE {} OWNER TO {}", name, Identifier(wanted.owner))
            _run(connection, "REVOKE ALL ON DATABASE {} FROM PUBLIC", name)
            _run(connection, "GRANT ALL ON DATABASE {} TO {}", name, Identifier(wanted.owner))
            _run(
                connection,
                "ALTER DATABASE {} ALLOW_CONNECTIONS true CONNECTION LIMIT {}",
                name,
                wanted.connection_limit,
            )
            return found.oid

    def drop_database(self, claim: Claim) -> None:
        with self._connect() as connection:
            if found := _database(connection, claim):
                if found.connection_limit != _HALF_DROPPED:
                    _run(connection, "ALTER DATABASE {} IS_TEMPLATE false", Identifier(found.name))
                _run(connection, "DROP DATABASE {} WITH (FORCE)", Identifier(found.name))

    @contextmanager
    def _connect(self) -> Iterator[Connection]:
        """An error keeps only its first line: the rest may quote a statement."""
        try:
            with psycopg.connect(autocommit=True, options="-c statement_timeout=60s", **self._settings) as connection:
                yield connection
        except psycopg.Error as error:
            cause = error.diag.message_primary or str(error).partition("\n")[0]
            if error.sqlstate is None:
                raise TransientError(f"cannot reach PostgreSQL: {cause}") from None
            # Classes 22 and 42 are faults of the statement, such as a name that is reserved or taken.
            raise (PermanentError if error.sqlstate[:2] in ("22", "42") else TransientError)(cause) from None


def _run(connection: Connection, statement: str, *parts: object) -> None:
    """These statements take no parameters, so psycopg quotes each part as a name or as a value."""
    connection.execute(SQL(statement).format(*parts))


def _role(connection: Connection, uid: str) -> Role | None:
    query = """
        SELECT rolname, rolconnlimit, coalesce(rolpassword, ''),
            rolcanlogin AND coalesce(rolvaliduntil, 'infinity') = 'infinity'
            AND NOT (rolsuper OR rolcreatedb OR rolcreaterole OR rolreplication OR rolbypassrls)
        FROM pg_authid JOIN pg_shdescription ON objoid = oid AND classoid = 'pg_authid'::regclass
        WHERE description = %s
    """
    row = _only(connection.execute(query, [comment(uid)]).fetchall())
    return Role(*row) if row else None


def _database(connection: Connection, claim: Claim) -> Database | None:
    query = """
        SELECT datname, pg_get_userbyid(datdba), datconnlimit, pg_encoding_to_char(encoding),
            datallowconn AND has_database_privilege(datdba, oid, 'CONNECT')
            AND NOT has_database_privilege('public', oid, 'CONNECT'),
            oid, coalesce(description, '')
        FROM pg_database LEFT JOIN pg_shdescription ON objoid = oid AND classoid = 'pg_database'::regclass
        WHERE starts_with(description, %s) OR datname = %s OR oid = %s
    """
    marked, known = [], []
    rows = connection.execute(query, [comment(claim.uid), draft_name(claim.uid), claim.oid])
    for name, owner, limit, encoding, is_private, oid, text in rows:
        if text == comment(claim.uid, name) or name == draft_name(claim.uid):
            marked.append((name, owner, limit, encoding, is_private, oid))
        elif oid == claim.oid and (
            text.startswith(comment(claim.uid)) or (name == claim.name and not text.startswith(comment("")))
        ):
            known.append((name, owner, limit, encoding, False, oid))
    row = _only(marked or known)
    return Database(*row) if row else None


def _only(rows: list[tuple[Any, ...]]) -> tuple[Any, ...] | None:
    if len(rows) > 1:
        names = " and ".join(f'"{row[0]}"' for row in rows)
        raise PermanentError(f"{names} have this object's comment; take it off all but one")
    return rows[0] if rows else None
