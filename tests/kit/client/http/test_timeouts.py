"""A timeout bounds a whole request. Each slow server here makes progress far more often than the timeout."""

import gzip
import random

import pytest

from kit.client import Request
from kit.runtime import TransportError
from tests.support.scripted_server import CHUNKED, OK, chunk, redirect, reply

TIMEOUT = 0.3
PAUSE = 0.02
GET = Request("GET", "/api", timeout=TIMEOUT)
PADDING = b"x" * 200
GZIPPED = gzip.compress(random.Random(0).randbytes(200))


def trickle(first, rest):
    """Sends `first` at once and `rest` byte by byte. Together they are a valid response."""

    def answer(handler):
        handler.wfile.write(first)
        for byte in rest:
            handler.server.finished.wait(PAUSE)
            handler.wfile.write(bytes([byte]))

    return answer


TRICKLES = {
    "status line": (b"", b"HTTP/1.1 200 " + PADDING + OK[15:]),
    "headers": (OK[:17], b"Padding: " + PADDING + OK[15:]),
    "body": (reply(PADDING).removesuffix(PADDING), PADDING),
    "chunked body": (CHUNKED, chunk(b"x") * 40 + chunk(b"")),
    "gzipped body": (reply(GZIPPED, Content_Encoding="gzip").removesuffix(GZIPPED), GZIPPED),
}


def times_out():
    return pytest.raises(TransportError, match="no answer in time; check the network")


def test_a_server_that_never_answers_is_a_timeout(server, transport):
    server.script(b"")

    with times_out():
        transport.request(GET)


@pytest.mark.parametrize("part", TRICKLES)
def test_a_response_that_trickles_is_a_timeout(server, transport, part):
    server.script(trickle(*TRICKLES[part]))

    with times_out():
        transport.request(GET)


def test_an_upload_that_is_read_slowly_is_a_timeout(server, transport):
    def read_slowly(handler):
        for step in range(128):
            # The end is read at once. Otherwise, waiting for the kernel's buffers to drain would be a timeout too.
            server.finished.wait(PAUSE if step < 64 else 0)
            handler.rfile.read(1 << 18)
        handler.wfile.write(OK)

    server.reads_bodies = False
    server.script(read_slowly)

    with times_out():
        transport.request(Request("PUT", "/api", body=bytes(128 << 18), timeout=TIMEOUT))


def test_the_upload_and_the_response_share_one_timeout(server, connect):
    body = bytes(32 << 20)  # more than the kernel buffers, so the upload waits for the server

    def delay_both(handler):
        server.finished.wait(0.6)
        handler.rfile.read(len(body))
        server.finished.wait(0.6)
        handler.wfile.write(OK)

    server.reads_bodies = False
    server.script(delay_both)

    with times_out():
        connect().transport.request(Request("PUT", "/api", body=body, timeout=1))


def test_redirects_share_one_timeout(server, connect):
    def redirect_slowly(handler):
        server.finished.wait(TIMEOUT / 3)
        handler.wfile.write(redirect("/next"))

    server.script(*[redirect_slowly] * 9, OK)

    with times_out():
        connect().transport.request(GET)


def test_a_proxy_that_trickles_its_answer_to_connect_is_a_timeout(server, connect):
    server.script(trickle(*TRICKLES["headers"]))

    with times_out():
        connect(**{"server": "https://cluster.invalid", "proxy-url": server.url}).transport.request(GET)


@pytest.mark.parametrize("server", ["http", "https"], indirect=True)
def test_a_tls_handshake_that_trickles_through_a_proxy_is_a_timeout(server, connect):
    handshake_record = b"\x16\x03\x03" + len(PADDING).to_bytes(2) + PADDING
    server.script(trickle(b"HTTP/1.1 200 OK\r\n\r\n", handshake_record))

    with times_out():
        connect(**{"server": "https://cluster.invalid", "proxy-url": server.url}).transport.request(GET)


def test_a_stream_may_outlast_its_timeout_but_not_go_silent_for_that_long(server, connect):
    server.script(trickle(CHUNKED, chunk(b"x") * 15))
    stream = connect().transport.stream(Request("GET", "/api", timeout=1)).stream

    assert [stream.read() for _ in range(15)] == [b"x"] * 15
    with times_out():
        stream.read()


def test_a_connection_does_not_keep_the_timeout_of_its_last_request(server, connect):
    transport = connect().transport
    server.script(OK, lambda handler: (server.finished.wait(1.2), handler.wfile.write(OK)))
    transport.request(Request("GET", "/api", timeout=1))

    assert transport.request(Request("GET", "/api")).body == b"ok"
