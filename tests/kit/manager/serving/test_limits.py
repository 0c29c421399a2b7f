"""What the manager's ports do about clients that send too much or too slowly, and functions that hang or exit."""

import asyncio
import re
import socket
import ssl
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from http.client import HTTPResponse

import pytest

from benchmarks.deployment import total
from kit.manager import WebhookServer
from kit.manager.serving.connections import Connections
from kit.testing import wait_for
from tests.support.kinds import THING
from tests.support.webhooks import review, save_certificate

REVIEW = review(THING.new("a", namespace="default"))
ROUTES = ["/healthz", "/metrics", "/w"]


class Ports:
    """A manager with all three ports. The webhook at /w calls `function`, and the one at /other allows everything."""

    def __init__(self, rig, authority, stack):
        self.rig, self._stack, self.function = rig, stack, lambda request: None
        self._context = ssl.create_default_context(cadata=authority.certificate)
        self._context.verify_flags &= ~ssl.VERIFY_X509_STRICT
        rig.manager.add_webhook("/w", lambda request: self.function(request))
        rig.manager.add_webhook("/other", lambda request: None)

    def hang(self, request=None):
        self.rig.hang(request)

    def connect(self, route, *, handshake=True):
        connection = socket.create_connection(self.rig.address(route), timeout=30)
        if handshake and route in ("/w", "/other"):
            connection = self._context.wrap_socket(connection, server_hostname="localhost")
        return self._stack.enter_context(connection)

    def send(self, route, *, query="", headers=b"", over=None):
        connection = over or self.connect(route)
        if route in ("/w", "/other"):
            connection.sendall(post_head(route + query, len(REVIEW), headers) + REVIEW)
        else:
            connection.sendall(b"GET %s HTTP/1.1\r\n%s\r\n" % ((route + query).encode(), headers))
        return connection

    def status(self, route, **options):
        return reply_on(self.send(route, **options)).status


def post_head(path, length, headers=b""):
    return b"POST %s HTTP/1.1\r\nContent-Length: %d\r\n%s\r\n" % (path.encode(), length, headers)


def reply_on(connection):
    with HTTPResponse(connection) as reply:
        reply.begin()
        reply.read()
        return reply


def is_closed(connection):
    connection.setblocking(False)
    try:
        return connection.recv(1) == b""
    except (BlockingIOError, ssl.SSLWantReadError):
        return False
    except OSError:
        return True
    finally:
        connection.settimeout(30)


def threads_named(name):
    return [each for each in threading.enumerate() if each.name == name]


@pytest.fixture
def ports(new_rig, tmp_path):
    authority = save_certificate(tmp_path)
    with ExitStack() as stack:
        yield Ports(new_rig(webhook_server=WebhookServer(tmp_path, address="127.0.0.1:0")), authority, stack)


def test_on_each_port_the_request_line_and_headers_may_have_16_kib_together(ports):
    ports.rig.start()
    header = b"X: " + b"x" * 1000 + b"\r\n"

    for route in ROUTES:
        assert [ports.status(route, headers=header * count) for count in (16, 17)] == [200, 431]
        assert ports.status(route, query="?" + "x" * 2**14) == 431

    kept = ports.connect("/w")
    assert [ports.status("/w", headers=header * 16, over=kept) for _ in range(3)] == [200] * 3


def test_a_client_has_10_seconds_for_its_whole_request_and_an_idle_connection_has_120(ports, mocker):
    begun, called = mocker.spy(Connections, "begin_request"), mocker.Mock(return_value=None)
    ports.rig.start()
    idle, second_request = ports.connect("/w"), ports.connect("/w")
    assert [ports.status("/w", over=each) for each in (idle, second_request)] == [200, 200]
    ports.function = called
    silent = [ports.connect(route, handshake=False) for route in ROUTES]
    dripping, short_body = [second_request, *map(ports.connect, ROUTES)], ports.connect("/w")
    for each in dripping:
        each.sendall(b"GET /healthz HTTP/1.1\r\nX: ")
    short_body.sendall(post_head("/w", len(REVIEW) + 1) + REVIEW)
    wait_for(lambda: len(begun.spy_return_list) == 7)

    def have_all_been_closed():
        ports.rig.clock.ahead = min(ports.rig.clock.ahead + 5, 10)
        for each in dripping:
            with suppress(OSError):
                each.sendall(b"x")
        return all(map(is_closed, [*silent, *dripping, short_body]))

    wait_for(have_all_been_closed)
    assert (is_closed(idle), called.called) == (False, False)
    ports.rig.clock.ahead = 120
    wait_for(lambda: is_closed(idle))


@pytest.mark.parametrize(("route", "limit"), [("/healthz", 64), ("/metrics", 64), ("/w", 128)])
def test_a_full_port_closes_its_slowest_connections_and_still_answers(ports, mocker, caplog, route, limit):
    mocker.patch("kit.manager.serving.connections.CLIENT_TIMEOUT", 600)
    ports.rig.start()
    kept = ports.connect("/w")
    assert ports.status("/w", over=kept) == 200
    slow = [ports.connect(route, handshake=False) for _ in range(limit + 20)]

    assert ports.status(route) == 200

    wait_for(lambda: all(map(is_closed, slow[:21])))
    assert not any(map(is_closed, slow[-limit // 2 :]))
    assert caplog.text.count(f"has reached its limit of {limit} connections") == 1
    reply = reply_on(ports.send("/w", over=kept))
    assert (reply.status, reply.will_close) == (200, route == "/w")


def test_a_full_port_closes_nothing_for_as_long_as_its_connections_keep_ending(ports, mocker):
    now = [0.0]
    ports.rig.clock.monotonic = lambda: now[0]
    begun = mocker.spy(Connections, "admit")
    ports.rig.start()
    clients = [ports.connect("/healthz") for _ in range(64 + 10)]

    for number, client in enumerate(clients):
        wait_for(lambda number=number: begun.call_count >= min(65 + number, len(clients)))
        now[0] += 0.1
        assert ports.status("/healthz", over=client) == 200


def test_requests_beyond_the_limits_wait_their_turn(ports):
    ports.rig.clock.monotonic = lambda: 0.0  # it stands still, so that no client counts as slow
    ports.function = ports.hang
    ports.rig.start()
    accepted = [ports.send("/w") for _ in range(128)]

    with ThreadPoolExecutor(4) as executor:
        queued = [executor.submit(ports.status, "/w") for _ in range(4)]
        wait_for(lambda: total(ports.rig.get("/metrics")[1], "controller_runtime_webhook_requests_in_flight") == 128)
        wait_for(lambda: len(threads_named("the webhook at /w")) == 64)
        ports.rig.release.set()

        assert [reply_on(each).status for each in accepted] + [each.result(60) for each in queued] == [200] * 132


def test_large_bodies_share_16_mib_and_small_ones_do_not_wait_for_them(ports, mocker):
    mocker.patch("kit.manager.serving.connections.CLIENT_TIMEOUT", 600)
    granted = mocker.spy(Connections, "begin_body")
    ports.rig.start()
    holders = [ports.connect("/w") for _ in range(4)]
    for each in holders:
        each.sendall(post_head("/w", 4 * 2**20))
    wait_for(lambda: len(granted.spy_return_list) == 4)
    waiting, body = ports.connect("/w"), REVIEW.ljust(65 * 2**10)
    waiting.sendall(post_head("/w", len(body)))
    wait_for(lambda: granted.call_count == 5)

    assert (ports.status("/w"), len(granted.spy_return_list)) == (200, 5)

    holders[0].close()
    waiting.sendall(body)
    assert reply_on(waiting).status == 200


@pytest.mark.parametrize("error", [SystemExit(3), asyncio.CancelledError()], ids=repr)
def test_a_function_that_exits_or_is_cancelled_fails_only_its_own_request(ports, mocker, caplog, error):
    ports.function = mocker.Mock(side_effect=[error, None])
    ports.rig.manager.add_ready_check("db", mocker.Mock(side_effect=[error, None]))
    collector = mocker.Mock(describe=list, collect=mocker.Mock(side_effect=[error, []]))
    ports.rig.manager.registry.register(collector)
    ports.rig.start()

    for route, query in [("/w", ""), ("/readyz", "/db"), ("/metrics", "")]:
        assert [ports.status(route, query=query) for _ in range(2)] == [500, 200]
    for line in ("/w failed on CREATE Thing default/a", "the check db of /readyz failed", "cannot answer /metrics"):
        assert re.search(f"{line}: .*{type(error).__name__}", caplog.text)


@pytest.mark.parametrize(("query", "timeout"), [("", 10), ("?timeout=25s", 25), ("?timeout=99s", 30)])
def test_a_webhook_that_hangs_is_answered_when_the_api_server_gives_up(ports, caplog, query, timeout):
    ports.function = ports.hang
    ports.rig.start()
    connection = ports.send("/w", query=query)
    wait_for(lambda: threads_named("the webhook at /w"))

    ports.rig.clock.ahead = timeout

    assert reply_on(connection).status == 503
    assert f"/w failed on CREATE Thing default/a: it did not return within {timeout}s" in caplog.text
    assert total(ports.rig.get("/metrics")[1], "controller_runtime_webhook_requests_total", code="503") == 1
    ports.rig.release.set()
    wait_for(lambda: not threads_named("the webhook at /w"))


def test_a_webhook_that_always_hangs_takes_64_threads_and_fails_the_health_probe_until_one_returns(ports, caplog):
    ports.function = ports.hang
    ports.rig.start()
    connections = [ports.send("/w") for _ in range(64)]
    wait_for(lambda: len(threads_named("the webhook at /w")) == 64)
    assert ports.status("/healthz") == 200
    ports.rig.clock.ahead = 10

    assert {reply_on(each).status for each in connections} == {503}
    assert [ports.status(each) for each in ("/w", "/other", "/healthz")] == [503, 200, 500]
    assert len(threads_named("the webhook at /w")) == 64
    assert "not called, because 64 earlier calls have not returned" in caplog.text
    assert "in hang" in next(each.stack_info for each in caplog.records if "has been running for 10s" in each.message)

    ports.rig.release.set()
    wait_for(lambda: not threads_named("the webhook at /w"))
    assert [ports.status(each) for each in ("/w", "/healthz")] == [200, 200]


@pytest.mark.parametrize(
    ("route", "name", "most"), [("/readyz", "the check db of /readyz", 16), ("/metrics", "a scrape of /metrics", 4)]
)
def test_a_check_or_collector_that_hangs_fails_its_own_route_and_takes_few_threads(
    ports, mocker, caplog, route, name, most
):
    ports.rig.manager.add_ready_check("db", ports.hang)
    ports.rig.manager.registry.register(mocker.Mock(describe=list, collect=lambda: ports.hang() or []))
    ports.rig.start()
    connections = [ports.send(route) for _ in range(most)]
    wait_for(lambda: len(threads_named(name)) == most)

    ports.rig.clock.ahead = 10

    assert {reply_on(each).status for each in connections} == {500}
    assert (ports.status(route), ports.status("/healthz"), len(threads_named(name))) == (500, 200, most)
    assert "in hang" in next(each.stack_info for each in caplog.records if each.message.startswith(name))
    ports.rig.release.set()
    wait_for(lambda: not threads_named(name))
