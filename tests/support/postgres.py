"""A real PostgreSQL on loopback, and a fake of the operator's view of one."""

import os
import secrets
import shutil
import signal
import subprocess
import tempfile
from dataclasses import astuple, replace
from pathlib import Path

import psycopg

from examples.postgres.server import Database, draft_name
from kit import PermanentError, TransientError
from kit.testing import wait_for
from kit.testing.binaries import in_cache, installed
from kit.testing.control_plane import _free_ports

NOBODY = 65534


class Postgres:
    def __init__(self):
        [self.port], self.password = _free_ports(1), secrets.token_hex(16)
        self.settings = {"host": "127.0.0.1", "port": self.port, "user": "postgres", "password": self.password}
        self._process = None

    def __enter__(self):
        self._folder = Path(tempfile.mkdtemp(prefix="postgres-"))
        self._options = {"cwd": self._folder, "env": {}, "stdin": subprocess.DEVNULL}
        (self._folder / "password").write_text(self.password)
        # It refuses to run as root, and nobody else may enter root's cache.
        is_root = os.geteuid() == 0
        prefix = self._folder / "prefix" if is_root else in_cache("postgresql-17")
        self._programs = installed(prefix, ["postgresql 17.*"], ["initdb", "postgres"])
        if is_root:
            self._options |= {"user": NOBODY, "group": NOBODY, "extra_groups": []}
            for each in (self._folder, self._folder / "password"):
                os.chown(each, NOBODY, NOBODY)
        flags = "-D data -U postgres --pwfile password -A scram-sha-256 -E UTF8 --locale C --no-sync"
        done = subprocess.run(
            [self._programs / "initdb", *flags.split()], capture_output=True, text=True, **self._options
        )
        assert done.returncode == 0, done.stderr
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()
        shutil.rmtree(self._folder)

    @property
    def log(self):
        return (self._folder / "log").read_text(errors="replace")

    def start(self):
        flags = ["-D", "data", "-h", "127.0.0.1", "-p", str(self.port), "-k", "", "-F", "-c", "log_statement=ddl"]
        with (self._folder / "log").open("ab") as log:
            self._process = subprocess.Popen([self._programs / "postgres", *flags], stderr=log, **self._options)
        wait_for(self._answers, "PostgreSQL to start")

    def stop(self):
        self._process.send_signal(signal.SIGINT)
        self._process.wait(60)

    def sql(self, statement, *parameters):
        with psycopg.connect(**self.settings, autocommit=True) as connection:
            cursor = connection.execute(statement, parameters or None)
            return cursor.fetchall() if cursor.description else None

    def _answers(self):
        assert self._process.poll() is None, self.log
        try:
            return self.sql("SELECT 1")
        except psycopg.OperationalError:
            return None


class FakeServer:
    """Each method is one transaction of the real one. `made` counts what was created for each UID."""

    def __init__(self):
        self.roles, self.databases, self.made = {}, {}, {}

    def state(self):
        roles = sorted(astuple(replace(each, verifier="")) for each in self.roles.values())
        return {"roles": roles, "databases": sorted(map(astuple, self.databases.values()))}

    def is_taken(self, what, name):
        return any(each.name == name for each in (self.roles if what == "role" else self.databases).values())

    def role(self, uid):
        return self.roles.get(uid)

    def database(self, claim):
        return self.databases.get(claim.uid)

    def save_role(self, uid, wanted):
        if (old := self.roles.get(uid)) is None:
            self.made[uid] = self.made.get(uid, 0) + 1
        self._put(self.roles, uid, wanted)
        for key, each in self.databases.items():
            self.databases[key] = replace(each, owner=wanted.name) if old and each.owner == old.name else each

    def draft_database(self, claim, encoding):
        if (uid := claim.uid) not in self.databases:
            self.made[uid, encoding] = self.made.get((uid, encoding), 0) + 1
            self.databases[uid] = Database(draft_name(uid), "postgres", -1, encoding, is_in_order=False)

    def save_database(self, claim, wanted):
        if (uid := claim.uid) not in self.databases:
            raise TransientError("the database has just been dropped")
        if not self.is_taken("role", wanted.owner):
            raise PermanentError("the role does not exist")
        self._put(self.databases, uid, replace(wanted, encoding=self.databases[uid].encoding))
        return 0

    def drop_role(self, uid):
        if uid in self.roles and any(each.owner == self.roles[uid].name for each in self.databases.values()):
            raise TransientError("some objects depend on it")
        self.roles.pop(uid, None)

    def drop_database(self, claim):
        self.databases.pop(claim.uid, None)

    def _put(self, table, uid, wanted):
        if any(each.name == wanted.name for key, each in table.items() if key != uid):
            raise PermanentError("it already exists")
        table[uid] = wanted
