"""The HTTP transport, against a loopback server that misbehaves."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from kit import Client
from kit.client import Request
from kit.runtime import NotLeaderError, TransportError


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def answer(self):
        self.server.seen.append((self.command, self.path, self.headers["Authorization"]))
        self.close_connection = True
        if "/hang-up" in self.path:
            return
        if "/scripted" in self.path:
            self.server.heads.append((self.client_address, dict(self.headers)))
            self.close_connection = self.server.hangs_up
            self.wfile.write(self.server.reply)
            return
        if "/silent" not in self.path:
            self.send_response(200)
            self.send_header("Transfer-Encoding", "chunked")
            self.end_headers()
            self.wfile.write(b"2\r\nok\r\n" + (b"" if "/stall" in self.path else b"0\r\n\r\n"))
        if "/silent" in self.path or "/stall" in self.path:
            self.server.finished.wait(60)

    do_GET = do_HEAD = do_PUT = do_DELETE = answer  # noqa: N815

    def log_message(self, *_):
        pass


@pytest.fixture
def server():
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.seen, server.finished, server.url = [], threading.Event(), f"http://127.0.0.1:{server.server_port}"
        server.heads, server.hangs_up = [], True
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.finished.set()
        server.shutdown()


@pytest.fixture
def connect(server, tmp_path, monkeypatch):
    for name in ("http_proxy", "all_proxy", "no_proxy"):
        monkeypatch.delenv(name, raising=False)
        monkeypatch.delenv(name.upper(), raising=False)

    def connect(**cluster):
        config = {
            "contexts": [{"name": "a", "context": {"cluster": "a", "user": "a"}}],
            "clusters": [{"name": "a", "cluster": {"server": server.url} | cluster}],
            "users": [{"name": "a", "user": {"token": "t0ken"}}],
        }
        (tmp_path / "config").write_text(json.dumps(config))
        return Client.from_kubeconfig(tmp_path / "config", context="a").transport

    return connect


def test_a_request_has_the_servers_prefix_an_escaped_query_and_without_tls_no_token(server, connect):
    response = connect(server=f"{server.url}/k8s/").request(Request("GET", "/api", {"q": "a&b=é"}))

    assert (response.body, server.seen) == (b"ok", [("GET", "/k8s/api?q=a%26b%3D%C3%A9", None)])


def test_a_proxy_is_asked_for_the_whole_url(server, connect):
    connect(**{"server": f"{server.url}/k8s", "proxy-url": server.url}).request(Request("GET", "/api"))

    assert [path for _, path, _ in server.seen] == [f"{server.url}/k8s/api"]


@pytest.mark.parametrize("method", ["GET", "PUT", "DELETE"])
def test_a_broken_connection_is_one_attempt(server, connect, method):
    with pytest.raises(TransportError, match="lost the connection") as caught:
        connect().request(Request(method, "/hang-up"))

    assert (caught.value.dropped, len(server.seen)) == (True, 1)


def test_a_server_that_never_answers_is_a_timeout(connect):
    with pytest.raises(TransportError, match="no answer in time; check the network"):
        connect().request(Request("GET", "/silent", timeout=0.05))


def test_so_is_a_stream_that_goes_silent(connect):
    with pytest.raises(TransportError, match="no answer in time"):
        b"".join(iter(connect().stream(Request("GET", "/stall", timeout=0.5)).stream.read, b""))


def test_a_write_that_is_forbidden_at_the_last_moment_is_not_sent(server, connect):
    def forbid():
        raise NotLeaderError("too late")

    with pytest.raises(NotLeaderError):
        connect().request(Request("PUT", "/api", before_sending=forbid))
    assert server.seen == []


OK = b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok"


@pytest.mark.parametrize("chunk", [1, 1 << 16])
@pytest.mark.parametrize(
    "reply",
    [
        OK,
        b"HTTP/1.1 103 Early Hints\r\n\r\n" + OK,
        OK + b"HTTP/1.1 408 Idle\r\nContent-Length: 1\r\n\r\n!",
        b"HTTP/1.0 200 OK\r\n\r\nok",
        b"HTTP/1.1 200 OK\r\ntransfer-encoding: chunked\r\n\r\n1;x=y\r\no\r\n1\r\nk\r\n0\r\nTrailer: a\r\n\r\n",
    ],
)
def test_a_body_is_whole_however_it_is_framed_and_cut(server, connect, mocker, reply, chunk):
    mocker.patch("kit.client.http.connection.READ_SIZE", chunk)
    server.reply, transport, request = reply, connect(), Request("GET", "/scripted")

    assert connect().request(request).body == b"ok"
    stream = transport.stream(request).stream
    assert b"".join(iter(stream.read, b"")) == b"ok"
    stream.close()


@pytest.mark.parametrize(
    "reply",
    [
        OK[:-1],
        OK[:20],
        b"SSH-2.0\r\n",
        b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n2\r\nok\r\n",
        b"HTTP/1.1 101 Switching\r\nConnection: upgrade\r\nUpgrade: spdy\r\n\r\n",
    ],
)
def test_a_reply_that_is_cut_short_or_is_not_one_is_never_taken_for_whole(server, connect, reply):
    server.reply = reply

    with pytest.raises(TransportError, match="lost the connection"):
        connect().request(Request("GET", "/scripted"))


def test_a_connection_is_used_again_unless_the_server_says_close(server, connect):
    transport, server.hangs_up = connect(), False
    closing = OK.replace(b"OK", b"OK\r\nConnection: close")

    for method, server.reply in [("GET", OK), ("PUT", closing), ("HEAD", OK[:-2]), ("GET", OK)]:
        assert transport.request(Request(method, "/scripted")).status == 200

    first, second, third, fourth = (address for address, _ in server.heads)
    assert first == second != third == fourth
    assert (server.heads[1][1]["Host"], server.heads[1][1]["Content-Length"]) == (server.url[7:], "0")
    transport.close()


def test_a_stream_that_has_ended_gives_its_connection_back_and_closing_it_later_harms_nobody(server, connect):
    transport, server.hangs_up, server.reply = connect(), False, OK
    stream = transport.stream(Request("GET", "/scripted")).stream
    assert (stream.read(), stream.read()) == (b"ok", b"")

    stream.close()
    transport.request(Request("GET", "/scripted"))

    assert len({address for address, _ in server.heads}) == 1
    transport.close()


def test_a_proxy_with_tls_is_asked_for_no_tunnel_to_a_server_without(server, connect, mocker):
    transport = connect(**{"proxy-url": "https://127.0.0.1:1"})
    tunnel = mocker.patch("urllib3.connection.HTTPSConnection.set_tunnel")
    mocker.patch("urllib3.connection.HTTPSConnection.connect", side_effect=OSError("refused"))

    with pytest.raises(TransportError, match="the proxy failed: refused"):
        transport.request(Request("GET", "/api"))
    assert not tunnel.called


def test_warnings_that_repeat_are_joined_and_a_refused_stream_has_a_body(server, connect):
    server.reply = (
        "HTTP/1.1 429 No\r\nWarning: a\r\nRETRY-AFTER: 1\r\nwarning: é\r\nContent-Length: 2\r\n\r\nno".encode()
    )

    response = connect().stream(Request("GET", "/scripted"))

    assert (response.status, response.body, response.headers) == (429, b"no", {"warning": "a, é", "retry-after": "1"})


def test_a_line_break_cannot_begin_a_header_or_a_second_request(server, connect):
    with pytest.raises(ValueError, match="a line break cannot be sent in Accept"):
        connect().request(Request("GET", "/api", accept="a\r\nImpersonate-User: b"))
    connect().request(Request("GET", "/a b\r\nc%[%41"))

    assert [path for _, path, _ in server.seen] == ["/a%20b%0D%0Ac%25%5B%41"]
