"""A WebSocket has the credentials, TLS settings, proxies and limits of any other request."""

import math
import struct
import threading

import pytest

from kit import Client
from kit.client import Request
from kit.runtime import ApiError, TransportError
from tests.support.kubelet import POD, STDOUT, cat, upgraded
from tests.support.scripted_server import TOKEN, redirect, reply

DB = POD.new("db", namespace="default")
succeed = upgraded(lambda session: session.exit())
over_tls = pytest.mark.parametrize("server", ["https"], indirect=True)


def test_data_flows_both_ways_at_once_over_each_kind_of_connection(server, transport):
    server.script(upgraded(cat))
    text = "0123456789abcde\n" * (1 << 19)

    assert Client(transport).exec(DB, ["cat"], stdin=text, max_bytes=len(text), timeout=300).stdout == text
    assert server.seen[0].headers["Authorization"] == (f"Bearer {TOKEN}" if server.tls else None)


def test_closing_wakes_a_thread_that_waits_for_a_message(server, transport):
    server.script(upgraded(lambda session: session.wait_for_hang_up()))
    websocket = transport.stream(Request("POST", "/exec", websocket_protocol="v4.channel.k8s.io")).websocket
    assert websocket.receive(math.inf) == b"\x01"

    threading.Thread(target=websocket.close).start()

    with pytest.raises(TransportError, match="was closed"):
        websocket.receive(math.inf)


@over_tls
def test_the_servers_name_is_verified_and_its_path_prefix_is_kept(server, connect):
    server.script(succeed)

    with pytest.raises(TransportError, match="certificates"):
        connect(**{"tls-server-name": "other"}).exec(DB, ["ls"])
    connect(server=f"{server.url}/prefix", **{"tls-server-name": "localhost"}).exec(DB, ["ls"])

    (seen,) = server.seen
    assert (seen.method, seen.headers["Host"]) == ("GET", server.address)
    assert seen.path == "/prefix/api/v1/namespaces/default/pods/db/exec?command=ls&stdout=true&stderr=true"


def test_a_redirect_is_not_followed(server, connect):
    server.script(redirect(f"ws://{server.address}/elsewhere"))

    with pytest.raises(ApiError, match=r"does not follow a redirect \(HTTP 307\)"):
        connect().exec(DB, ["ls"])
    assert len(server.seen) == 1


def test_a_cookie_that_one_client_gets_is_not_sent_by_another(server, connect):
    server.script(reply(b"", "307 Moved", Location="/", Set_Cookie="session=a; Domain=127.0.0.1"), succeed)
    with pytest.raises(ApiError):
        connect().exec(DB, ["ls"])

    connect().exec(DB, ["ls"])

    assert server.seen[1].headers["Cookie"] is None


def test_only_a_429_is_retried(server, connect):
    server.script(reply(b"", "429 Busy", Retry_After=0), reply(b"", "504 Late", Retry_After=0), succeed)

    with pytest.raises(ApiError, match="504"):
        connect().exec(DB, ["ls"])
    assert len(server.seen) == 2


@pytest.mark.parametrize("answer", [b"", b"not HTTP\r\n\r\n", b"HTTP/1.1 101 Switching Protocols\r\n\r\n", reply(b"")])
def test_a_handshake_that_goes_wrong_is_an_error_and_is_not_retried(server, connect, answer):
    server.script(server.then_hang_up(answer))

    with pytest.raises(TransportError):
        connect().exec(DB, ["ls"])
    assert len(server.seen) == 1


def test_a_server_that_never_answers_the_handshake_times_out(server, connect):
    server.script(lambda handler: server.finished.wait())

    with pytest.raises(TransportError, match="no answer in time"):
        connect().exec(DB, ["ls"], timeout=0.2)


def test_pings_and_fragments_are_understood(server, connect):
    def run(session):
        session.frame(9, b"ping")
        session.handler.wfile.write(b"\x02\x02\x01a" + b"\x80\x01b")
        session.exit()

    server.script(upgraded(run))

    assert connect().exec(DB, ["ls"]).stdout == "ab"


def test_a_message_without_end_is_not_kept_in_memory(server, connect):
    def run(session):
        session.handler.wfile.write(struct.pack("!BBQB", 0x82, 127, 1 << 40, STDOUT) + bytes(17 << 20))
        session.wait_for_hang_up()

    server.script(upgraded(run))

    with pytest.raises(TransportError, match="ended without an exit code"):
        connect().exec(DB, ["ls"], timeout=300)


def test_a_plain_server_behind_an_http_proxy_is_refused_in_one_line(server, connect):
    with pytest.raises(TransportError, match="through an HTTP proxy; use an https server"):
        connect(**{"proxy-url": server.url}).exec(DB, ["ls"])
