"""The HTTP transport, against a loopback server that answers as each test says."""

import contextlib
import gzip
import logging
import threading
import warnings
from concurrent.futures import ThreadPoolExecutor

import pytest

from kit.client import Request
from kit.runtime import ApiError, NotLeaderError, TransportError
from kit.testing import wait_for
from tests.support.scripted_server import CHUNKED, OK, TOKEN, ScriptedServer, chunk, redirect, reply

GET, PUT = Request("GET", "/api"), Request("PUT", "/api", body=b"{}")


def read_all(stream):
    with contextlib.closing(stream):
        return b"".join(iter(stream.read, b""))


def test_a_request_has_the_servers_prefix_an_escaped_query_and_without_tls_no_token(server, connect):
    response = connect(server=f"{server.url}/k8s/").transport.request(Request("GET", "/api", {"q": "a&b=é"}))

    [seen] = server.seen
    assert (response.body, seen.path, seen.headers["Authorization"]) == (b"ok", "/k8s/api?q=a%26b%3D%C3%A9", None)


def test_a_proxy_is_asked_for_the_whole_url_with_its_own_login(server, connect):
    proxy = server.url.replace("//", "//me:pw@")

    connect(**{"server": "http://cluster.invalid/k8s", "proxy-url": proxy}).transport.request(GET)

    [seen] = server.seen
    assert (seen.path, seen.headers["Host"]) == ("http://cluster.invalid/k8s/api", "cluster.invalid")
    assert seen.headers["Proxy-Authorization"] == "Basic bWU6cHc="


@pytest.mark.parametrize("server", ["https"], indirect=True)
def test_a_proxy_with_tls_is_asked_for_no_tunnel_to_a_server_without(server, connect):
    connect(**{"server": "http://cluster.invalid", "proxy-url": server.url}).transport.request(GET)

    assert [(each.method, each.path) for each in server.seen] == [("GET", "http://cluster.invalid/api")]


@pytest.mark.parametrize("server", ["https"], indirect=True)
def test_a_proxy_that_refuses_a_tunnel_is_named_as_the_cause(server, connect):
    server.script(reply(b"", "403 Forbidden"))

    with pytest.raises(TransportError, match=r"the proxy failed: .*403 Forbidden; check the proxy settings"):
        connect(**{"proxy-url": server.url}).transport.request(GET)


@pytest.mark.parametrize("method", ["GET", "PUT", "DELETE"])
def test_a_broken_connection_is_one_attempt(server, transport, method):
    server.script(OK, server.then_hang_up(b""))
    transport.request(GET)

    with pytest.raises(TransportError, match="lost the connection") as caught:
        transport.request(Request(method, "/api"))

    assert (caught.value.dropped, len(server.seen)) == (True, 2)


def test_a_write_that_is_forbidden_at_the_last_moment_is_not_sent_on_a_new_or_a_used_connection(server, transport):
    def forbid():
        wait_for(lambda: server.open, "the connection, which must be made before the fence is checked")
        raise NotLeaderError("too late")

    for _ in range(2):
        with pytest.raises(NotLeaderError):
            transport.request(Request("PUT", "/api", body=b"{}", before_sending=forbid))
        transport.request(GET)

    assert [each.method for each in server.seen] == ["GET", "GET"]


def test_a_server_that_refuses_a_body_and_closes_early_still_has_its_reply_read(server, connect):
    server.reads_bodies = False
    server.script(server.then_hang_up(reply(b"too large", "413 No")))

    response = connect().transport.request(Request("PUT", "/api", body=bytes(32 << 20)))

    assert (response.status, response.body) == (413, b"too large")


@pytest.mark.parametrize("size", [1, 1 << 16])
@pytest.mark.parametrize(
    "data",
    [
        OK,
        b"HTTP/1.1 103 Early Hints\r\n\r\n" + OK,
        OK + b"HTTP/1.1 408 Idle\r\nContent-Length: 1\r\n\r\n!",
        b"HTTP/1.0 200 OK\r\n\r\nok",
        CHUNKED + b"1;x=y\r\no\r\n1\r\nk\r\n0\r\nTrailer: a\r\n\r\n",
    ],
)
def test_a_body_is_whole_however_it_is_framed_and_cut(server, connect, mocker, data, size):
    mocker.patch("kit.client.http.connection.READ_SIZE", size)
    server.script(server.then_hang_up(data))

    assert connect().transport.request(GET).body == b"ok"
    assert read_all(connect().transport.stream(GET).stream) == b"ok"


@pytest.mark.parametrize(
    "data",
    [
        OK[:-1],
        OK[:20],
        OK[:17],
        b"SSH-2.0\r\n",
        CHUNKED + chunk(b"ok"),
        CHUNKED + b"-5\r\n",
        b"HTTP/1.1 101 Switching\r\nConnection: upgrade\r\nUpgrade: spdy\r\n\r\n",
    ],
)
def test_a_reply_that_is_cut_short_or_is_not_one_is_never_taken_for_whole(server, connect, data):
    server.script(server.then_hang_up(data))

    with pytest.raises(TransportError, match="lost the connection"):
        connect().transport.request(GET)
    with pytest.raises(TransportError, match="lost the connection"):
        read_all(connect().transport.stream(GET).stream)


def test_a_connection_is_used_again_unless_the_server_says_close(server, transport):
    server.script(OK, reply(b"ok", Connection="close"), OK[:-2], OK)

    for method in ("GET", "PUT", "HEAD", "GET"):
        assert transport.request(Request(method, "/api")).status == 200

    first, second, third, fourth = (each.peer for each in server.seen)
    assert first == second != third == fourth
    assert server.seen[1].headers["Host"].endswith(f":{server.port}")
    assert server.seen[1].headers["Content-Length"] == "0"


def test_a_connection_that_the_server_has_closed_is_not_used_for_a_write(server, connect):
    transport = connect().transport
    server.script(server.then_hang_up(OK), OK)
    transport.request(GET)
    wait_for(lambda: not server.open)

    assert transport.request(PUT).body == b"ok"


def test_many_workers_keep_their_connections_until_one_connection_fails(server, connect, caplog):
    transport, all_arrived = connect().transport, threading.Barrier(150)
    server.script(lambda handler: (all_arrived.wait(60), handler.wfile.write(OK)))
    with ThreadPoolExecutor(150) as executor:
        list(executor.map(transport.request, [GET] * 300))
    assert (len({each.peer for each in server.seen}), caplog.messages) == (150, [])
    server.script(server.then_hang_up(b""))

    with pytest.raises(TransportError):
        transport.request(GET)

    wait_for(lambda: not server.open)


def test_a_stream_that_has_ended_gives_its_connection_back_and_closing_it_later_harms_nobody(server, transport):
    server.script(CHUNKED + chunk(b"ok") + chunk(b""))
    stream = transport.stream(GET).stream
    assert (stream.read(), stream.read()) == (b"ok", b"")

    stream.close()
    transport.request(GET)

    assert len({each.peer for each in server.seen}) == 1


@pytest.mark.parametrize("head", [CHUNKED, b"HTTP/1.0 200 OK\r\n\r\n"], ids=["chunked", "until closed"])
def test_closing_a_stream_wakes_its_reader_and_ends_its_connection(server, transport, head):
    server.script(head)
    stream = transport.stream(Request("GET", "/api", timeout=600)).stream
    with ThreadPoolExecutor() as executor:
        reading = executor.submit(stream.read)
        wait_for(stream._reading.locked)

        stream.close()
        stream.close()

        with contextlib.suppress(TransportError):
            assert reading.result(60) == b""
    wait_for(lambda: not server.open)


def test_warnings_that_repeat_are_joined_and_a_refused_stream_has_a_body(server, connect):
    head = "HTTP/1.1 429 No\r\nWarning: a\r\nRETRY-AFTER: 1\r\nwarning: é\r\nContent-Length: 2\r\n\r\n"
    server.script(head.encode() + b"no")

    response = connect().transport.stream(GET)

    assert (response.status, response.body, response.headers) == (429, b"no", {"warning": "a, é", "retry-after": "1"})
    assert len(server.seen) == 1


def test_a_line_break_cannot_begin_a_header_or_a_second_request(server, connect):
    with pytest.raises(ValueError, match="a line break cannot be sent in Accept"):
        connect().transport.request(Request("GET", "/api", accept="a\r\nImpersonate-User: b"))
    connect().transport.request(Request("GET", "/a b\r\nc%[%41#d"))

    assert [each.path for each in server.seen] == ["/a%20b%0D%0Ac%25%5B%41%23d"]


@pytest.mark.parametrize("other", ["http://other.invalid", "{ours}.other.invalid", "{ours}@other.invalid"])
def test_a_url_is_accepted_as_a_path_only_on_the_same_server(server, connect, other):
    server.script(OK, OK)

    with pytest.raises(ValueError, match="must start with a slash"):
        connect().request("GET", other.format(ours=server.url) + "/api")

    assert connect().request("GET", f"{server.url}/api") == connect().transport.request(Request("GET", "/api")).body


@pytest.mark.parametrize("server", ["https"], indirect=True)
def test_no_log_has_the_token_and_an_unverified_server_is_one_warning(server, connect, caplog):
    caplog.set_level(logging.DEBUG)
    client = connect(**{"certificate-authority-data": None, "insecure-skip-tls-verify": True})
    server.script(redirect("/other"), OK, server.then_hang_up(b""))

    with warnings.catch_warnings():
        warnings.simplefilter("error")
        client.request("GET", "/api")
        with pytest.raises(TransportError):
            client.request("PUT", "/api", body={})

    assert {each.headers["Authorization"] for each in server.seen} == {f"Bearer {TOKEN}"}
    assert (TOKEN in caplog.text, caplog.text.count("is not verified")) == (False, 1)


@pytest.mark.parametrize(
    ("path", "sent"),
    [
        ("/log?container=a", "/log?container=a&tailLines=1&timeout=30s"),
        ("/log?tailLines=9&q=a%26b+%FF&flag", "/log?q=a%26b+%FF&flag=&tailLines=1&timeout=30s"),
        ("/run?command=ls&command=-l", "/run?command=ls&command=-l&tailLines=1&timeout=30s"),
        ("/log?", "/log?tailLines=1&timeout=30s"),
    ],
)
def test_a_query_in_the_path_is_merged_with_the_other_parameters(server, connect, path, sent):
    connect().request("GET", path, query={"tailLines": "1"})

    assert [each.path for each in server.seen] == [sent]


@pytest.mark.parametrize(("disabled", "encoding"), [(None, "gzip"), (False, "gzip"), (True, "identity")])
def test_gzip_is_asked_for_unless_it_is_disabled_but_never_for_a_stream(server, connect, disabled, encoding):
    transport = connect(**{"disable-compression": disabled}).transport

    transport.request(GET)
    read_all(transport.stream(GET).stream)

    assert [each.headers["Accept-Encoding"] for each in server.seen] == [encoding, "identity"]


def test_a_gzipped_body_is_decompressed_and_a_corrupt_one_is_an_error(server, connect):
    server.script(*(reply(body, Content_Encoding="gzip") for body in (gzip.compress(b"ok"), b"plain")))

    assert connect().request("GET", "/api") == b"ok"
    with pytest.raises(TransportError, match=r"cannot be decompressed.*disable-compression"):
        connect().request("GET", "/api")


@pytest.mark.parametrize("status", [301, 302, 303, 307, 308])
@pytest.mark.parametrize("server", ["https"], indirect=True)
def test_a_read_follows_redirects_within_the_server(server, connect, status):
    server.script(redirect("b/c?x=1", status), redirect(f"{server.url}/k8s/é#part", status), OK)

    assert connect(server=f"{server.url}/k8s").transport.request(Request("GET", "/a/")).body == b"ok"

    assert [each.path for each in server.seen] == ["/k8s/a/", "/k8s/a/b/c?x=1", "/k8s/%C3%A9"]
    assert {each.headers["Authorization"] for each in server.seen} == {f"Bearer {TOKEN}"}


def test_a_stream_follows_a_redirect_too(server, transport):
    server.script(redirect("/moved"), OK)

    assert read_all(transport.stream(GET).stream) == b"ok"


@pytest.mark.parametrize(
    "location",
    ["https://127.0.0.1:{other}/", "//127.0.0.1:{other}/", "https://localhost:{port}/", "http://127.0.0.1:{port}/"],
)
@pytest.mark.parametrize("server", ["https"], indirect=True)
def test_a_redirect_to_another_server_is_an_error(server, connect, location):
    with ScriptedServer("https") as other:
        server.script(redirect(location.format(port=server.port, other=other.port) + "?secret"))

        with pytest.raises(TransportError, match=r"redirects to another server, https?://[\w.]+:\d+, and credentials"):
            connect().request("GET", "/api")

    assert (len(server.seen), other.seen) == (1, [])


@pytest.mark.parametrize(
    ("location", "problem", "requests"), [("/api", "more than 10 times", 11), ("//[", "an invalid URL", 1)]
)
def test_an_endless_or_invalid_redirect_is_an_error(server, connect, location, problem, requests):
    server.script(redirect(location))

    with pytest.raises(TransportError, match=problem):
        connect().request("GET", "/api")

    assert len(server.seen) == requests


@pytest.mark.parametrize("method", ["POST", "PUT", "PATCH", "DELETE"])
def test_a_write_does_not_follow_a_redirect(server, connect, method):
    server.script(redirect("/moved"), OK)

    with pytest.raises(ApiError, match="HTTP 307"):
        connect().request(method, "/api", body={})

    assert len(server.seen) == 1
