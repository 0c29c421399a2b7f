"""The operator on a real PostgreSQL and a real API server."""

import base64
import json
import logging
import os
import subprocess
import sys

import psycopg
import pytest
from psycopg.sql import SQL, Identifier

from benchmarks.deployment import Replica
from examples.postgres.kinds import DATABASE, ROLE, crds
from examples.postgres.managers import postgres_kits
from examples.postgres.server import Server, comment
from kit import TransientError
from kit.testing import BinariesUnavailableError, RealWorld
from tests.support.kinds import EVENT, ROOT, SECRET, printed_role
from tests.support.postgres import Postgres

PERMISSIONS = "postgres.example.com/access-permissions"
PERIOD = 60


@pytest.fixture(scope="module")
def postgres(control_plane):
    control_plane.install(*crds())
    try:
        with Postgres() as server:
            yield server
    except BinariesUnavailableError as error:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"no PostgreSQL: {error}")


class Shop:
    """The role r and the database d. In PostgreSQL, both are called `name`."""

    def __init__(self, world, postgres):
        self.world, self.postgres, self.name = world, postgres, world.namespace
        server = Server(**postgres.settings)
        world.add(lambda informers: postgres_kits(informers, server, key=b"k", host="127.0.0.1", port=postgres.port))

    def open(self, name=None):
        self.name = name or self.name
        self.world.create(DATABASE, "d", spec={"role": "r", "name": self.name})
        self.world.create(ROLE, "r", spec={"name": self.name})
        self.world.settle()
        return self

    def edit(self, kind, **spec):
        self.world.patch(kind, "r" if kind == ROLE else "d", spec=spec)
        self.world.advance(10)

    def permit(self, text):
        for kind, name in ((ROLE, "r"), (DATABASE, "d")):
            self.world.patch(kind, name, metadata={"annotations": {PERMISSIONS: text}})

    def close(self):
        self.world.delete(ROLE, "r")
        self.world.delete(DATABASE, "d")
        self.world.advance(1)

    def statuses(self, field="state"):
        return [each["status"].get(field) for kind in (ROLE, DATABASE) for each in self.world.list(kind)]

    def secret(self):
        return {
            key: base64.b64decode(each).decode() for key, each in self.world.find(SECRET, "d-postgres")["data"].items()
        }

    def ask(self, query, uri=None, **settings):
        with psycopg.connect(uri or self.secret()["uri"], client_encoding="utf8", **settings) as connection:
            return connection.execute(query).fetchone()

    def admin(self, statement):
        self.postgres.sql(SQL(statement).format(it=Identifier(self.name)))

    def in_postgres(self):
        roles = self.postgres.sql("SELECT pg_authid::text FROM pg_authid WHERE rolname = %s", self.name)
        query = "SELECT oid, datdba, encoding, datconnlimit, datacl::text FROM pg_database WHERE datname = %s"
        return roles + self.postgres.sql(query, self.name)


@pytest.fixture
def shop(postgres, real_world):
    return Shop(real_world, postgres)


def test_a_whole_life(shop, postgres, real_world, caplog):
    caplog.set_level(logging.DEBUG, "kit")
    first = shop.open().secret()
    with psycopg.connect(**{key: each for key, each in first.items() if key != "uri"}) as connection:
        connection.execute("CREATE TABLE kept AS SELECT 7")
    assert shop.ask("SELECT current_user, current_database()") == (shop.name, shop.name)

    shop.edit(DATABASE, name=f"{shop.name}-2", connectionLimit=3)
    shop.edit(ROLE, name=f"{shop.name}-2", passwordVersion=2)
    shop.name += "-2"
    limit = "SELECT datconnlimit FROM pg_database WHERE datname = current_database()"
    assert shop.ask(f"SELECT current_user, ({limit}), * FROM kept") == (shop.name, 3, 7)
    with pytest.raises(psycopg.OperationalError, match="password authentication failed"):
        shop.ask("SELECT 1", password=first["password"])

    shop.edit(DATABASE, encoding="LATIN1")
    assert shop.ask("SELECT current_setting('server_encoding'), to_regclass('kept')") == ("LATIN1", None)
    assert shop.statuses() == ["Succeeded", "Succeeded"]

    told = json.dumps([real_world.list(kind) for kind in (ROLE, DATABASE, EVENT)]) + caplog.text
    passwords = (first["password"], shop.secret()["password"], postgres.password)
    assert [each for each in passwords if each in told + postgres.log] == []
    assert "SCRAM" not in told

    with psycopg.connect(shop.secret()["uri"], autocommit=True):
        shop.close()
    assert (shop.in_postgres(), shop.statuses()) == ([], [])


@pytest.mark.parametrize(
    "drift",
    [
        "ALTER ROLE {it} NOLOGIN SUPERUSER",
        "ALTER ROLE {it} PASSWORD 'theirs'",
        "ALTER ROLE {it} RENAME TO elsewhere",
        "ALTER DATABASE {it} OWNER TO postgres; ALTER DATABASE {it} CONNECTION LIMIT 0",
        "GRANT CONNECT ON DATABASE {it} TO PUBLIC",
        "REVOKE CONNECT ON DATABASE {it} FROM {it}",
        "COMMENT ON DATABASE {it} IS 'by a migration'",
        "ALTER DATABASE {it} RENAME TO elsewhere",
        "DROP DATABASE {it}",
    ],
)
def test_drift_is_repaired(shop, real_world, drift):
    shop.open().admin(drift)

    real_world.advance(PERIOD + 10)

    public = "has_database_privilege('public', current_database(), 'CONNECT')"
    assert shop.ask(f"SELECT current_user, current_setting('is_superuser'), {public}") == (shop.name, "off", False)
    assert shop.statuses() == ["Succeeded", "Succeeded"]


def test_at_rest_it_writes_nothing_and_a_deleted_secret_comes_back(shop, postgres, real_world):
    secret, earlier, log = shop.open().secret(), len(real_world.calls()), postgres.log
    real_world.advance(3 * PERIOD)
    assert ([call for call in real_world.calls()[earlier:] if call.is_write], postgres.log.count("statement:")) == (
        [],
        log.count("statement:"),
    )

    real_world.delete(SECRET, "d-postgres")
    real_world.advance(PERIOD + 10)

    assert shop.secret() == secret


def test_without_the_delete_permission_the_database_outlives_its_object(shop):
    uri, before = shop.open().secret()["uri"], shop.in_postgres()
    shop.permit("CU")

    shop.edit(DATABASE, encoding="LATIN1")
    assert shop.statuses("message") == [None, "recreating it needs D in its access-permissions"]
    shop.close()

    assert (shop.statuses(), shop.in_postgres(), shop.ask("SELECT 1", uri)) == ([], before, (1,))


def test_with_read_only_permission_no_statement_changes_anything(shop, postgres, real_world):
    shop.open().permit("read-only")
    shop.admin("DROP DATABASE {it}")
    statements = postgres.log.count("statement:")

    real_world.advance(PERIOD + 10)
    shop.edit(ROLE, connectionLimit=1)
    assert shop.statuses() == ["Failed", "Pending"]
    shop.close()

    assert (shop.statuses(), postgres.log.count("statement:"), len(shop.in_postgres())) == ([], statements, 1)


@pytest.mark.parametrize(("what", "states"), [("ROLE", ["Failed", "Pending"]), ("DATABASE", ["Succeeded", "Failed"])])
def test_what_it_did_not_make_is_neither_changed_nor_dropped(shop, what, states):
    shop.admin(f"CREATE {what} {{it}}")
    [theirs] = shop.in_postgres()

    assert shop.open().statuses() == states
    assert "was not made for this object" in shop.statuses("message")[states.index("Failed")]
    shop.close()

    assert (shop.statuses(), shop.in_postgres()) == ([], [theirs])


def test_a_recreation_under_a_taken_name_drops_nothing_and_a_comment_hands_a_database_over(shop, real_world):
    before = shop.open().in_postgres()
    shop.postgres.sql(f'CREATE DATABASE "{shop.name}-theirs"')

    shop.edit(DATABASE, name=f"{shop.name}-theirs", encoding="LATIN1")
    assert (shop.statuses(), shop.in_postgres()) == (["Succeeded", "Failed"], before)

    theirs = f"{shop.name}-theirs"
    other = real_world.create(DATABASE, "other", spec={"role": "r", "name": theirs})
    shop.postgres.sql(f"COMMENT ON DATABASE \"{shop.name}-theirs\" IS '{comment(other.uid, theirs)}'")
    real_world.settle()
    assert shop.statuses()[-1] == "Succeeded"


def test_two_namespaces_cannot_claim_one_database_or_use_each_others(shop, postgres, control_plane):
    before = shop.open().in_postgres()

    with RealWorld(control_plane) as world:
        rival = Shop(world, postgres).open()
        with pytest.raises(psycopg.OperationalError, match="permission denied"):
            rival.ask("SELECT 1", dbname=shop.name)
        rival.edit(DATABASE, name=shop.name)
        assert rival.statuses() == ["Succeeded", "Failed"]
        rival.edit(ROLE, name=shop.name)
        assert rival.statuses()[0] == "Failed"
        rival.close()

    assert (shop.in_postgres(), rival.in_postgres()) == (before, [])


def test_a_database_of_another_encoding_that_is_handed_over_is_not_dropped(shop, real_world):
    shop.admin("CREATE DATABASE {it} TEMPLATE template0 ENCODING 'LATIN1'")
    before = shop.open().in_postgres()

    shop.admin(f"COMMENT ON DATABASE {{it}} IS '{comment(real_world.find(DATABASE, 'd').uid, shop.name)}'")
    real_world.advance(PERIOD)

    assert (shop.in_postgres(), "the database is LATIN1" in shop.statuses("message")[1]) == (before, True)


def test_a_copy_with_our_comment_is_not_ours_and_the_owners_own_changes_hold_up_no_drop(shop, postgres, real_world):
    copy, text = f"{shop.open().name}-copy", comment(real_world.find(DATABASE, "d").uid, shop.name)
    postgres.sql(f'CREATE DATABASE "{copy}"')
    postgres.sql(f"COMMENT ON DATABASE \"{copy}\" IS '{text}'")

    shop.edit(DATABASE, encoding="LATIN1")
    shop.admin("ALTER DATABASE {it} IS_TEMPLATE true; COMMENT ON DATABASE {it} IS 'mine'")
    shop.close()

    assert (shop.in_postgres(), postgres.sql("SELECT 1 FROM pg_database WHERE datname = %s", copy)) == ([], [(1,)])


def test_a_new_password_reaches_the_secret_of_a_database_that_is_stuck(shop):
    shop.open().permit("CU")
    shop.edit(DATABASE, encoding="LATIN1", name=f"{shop.name}-new")

    shop.edit(ROLE, passwordVersion=2)

    assert (shop.statuses(), shop.ask("SELECT current_database()")) == (["Succeeded", "Failed"], (shop.name,))


def test_a_create_that_was_cut_short_is_finished_or_dropped(shop, postgres, real_world, mocker):
    drafts = "SELECT count(*) FROM pg_database WHERE datname LIKE 'unfinished-%'"
    failing = mocker.patch.object(Server, "save_database", side_effect=TransientError("cut"))
    shop.open()
    real_world.create(DATABASE, "other", spec={"role": "r"})
    real_world.settle()
    assert postgres.sql(drafts) == [(2,)]

    mocker.stop(failing)
    shop.permit("C")
    real_world.delete(DATABASE, "other")
    real_world.advance(1)

    assert (postgres.sql(drafts), shop.ask("SELECT 1")) == ([(0,)], (1,))


@pytest.mark.parametrize("name", ["a\"b'; DROP ROLE postgres; --", "Größe 名前 %s {0} \\ @/:?"])
def test_a_name_stays_a_name(shop, name):
    assert shop.open(name).ask("SELECT current_user, current_database()") == (name, name)
    shop.close()
    assert shop.in_postgres() == []


@pytest.mark.parametrize(
    ("name", "cause"), [("é" * 32, "at most 63 bytes"), ("a\0b", "no NUL"), ("pg_x", "is reserved")]
)
def test_a_name_that_postgresql_cannot_have_fails_and_can_be_deleted(shop, name, cause):
    assert (shop.open(name).statuses()[0], cause in shop.statuses("message")[0]) == ("Failed", True)
    shop.close()
    assert shop.statuses() == []


def test_while_postgresql_is_down_it_says_so_and_backs_off_and_then_it_heals(shop, postgres, real_world, mocker):
    shop.open()
    postgres.stop()
    try:
        attempts = mocker.spy(psycopg, "connect")
        real_world.advance(PERIOD + 600)
        tried, role = attempts.call_count, real_world.find(ROLE, "r")
    finally:
        postgres.start()

    [ready], event = role["status"]["conditions"], real_world.events(role)[-1]
    assert (ready["status"], ready["reason"], event.type) == ("False", "Retrying", "Warning")
    assert all(
        "cannot reach PostgreSQL" in each for each in (role["status"]["message"], ready["message"], event.message)
    )
    assert 2 * 10 < tried < 2 * 20  # from 5 ms, doubling, for two objects
    real_world.advance(700)
    assert [each[0]["status"] for each in shop.statuses("conditions")] == ["True", "True"]


def test_the_command_does_what_its_readme_says_with_the_rights_of_its_role(
    postgres, real_world, control_plane, tmp_path
):
    program, namespace = ["-m", "examples.postgres"], f"--namespace={real_world.namespace}"
    control_plane.kubectl(
        "apply", "-f-", input=subprocess.check_output([sys.executable, *program, "crds"], cwd=ROOT, text=True)
    )
    kubeconfig = control_plane.service_account("postgres-operator", role=printed_role("-m", "examples.postgres"))
    variables = {
        "PGHOST": "127.0.0.1",
        "PGPORT": str(postgres.port),
        "PGUSER": "postgres",
        "PGPASSWORD": postgres.password,
    }
    variables |= {"POSTGRES_OPERATOR_KEY": "k" * 32, "KUBECONFIG": str(kubeconfig)}
    sample = ["-f", str(ROOT / "examples/postgres/sample.yaml"), namespace]

    with Replica(tmp_path / "log", *program, namespace, "--log-level=debug", env=variables) as process:
        control_plane.kubectl("apply", *sample)
        control_plane.kubectl("wait", "--for=condition=Ready", "postgresdatabase/orders", namespace, "--timeout=60s")
        secret = {
            key: base64.b64decode(each).decode()
            for key, each in real_world.find(SECRET, "orders-postgres")["data"].items()
        }
        with psycopg.connect(secret["uri"]) as connection:
            assert connection.execute("SELECT current_user, current_database()").fetchone() == ("shop", "orders")
        control_plane.kubectl("delete", *sample, "--timeout=60s")
        assert process.terminate() == 0

    assert postgres.sql("SELECT 1 FROM pg_roles WHERE rolname = 'shop'") == []
    assert [
        each for each in ("forbidden", "Traceback", secret["password"], postgres.password) if each in process.log
    ] == []
