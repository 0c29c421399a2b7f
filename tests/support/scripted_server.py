"""A loopback server that records its requests and answers with the bytes that a test gives it."""

import socket
import socketserver
import ssl
import tempfile
import threading
from email.message import Message
from http.server import BaseHTTPRequestHandler
from typing import NamedTuple

from tests.support.pki import Authority

CA = Authority()
TOKEN = "s3cr3t-t0ken"
CHUNKED = b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n"


def reply(body, status="200 OK", **headers):
    lines = [f"HTTP/1.1 {status}", *(f"{name.replace('_', '-')}: {value}" for name, value in headers.items())]
    return "\r\n".join([*lines, f"Content-Length: {len(body)}", "", ""]).encode() + body


def redirect(location, status=307):
    return reply(b"moved", f"{status} Moved", Location=location)


def chunk(data):
    return b"%x\r\n%b\r\n" % (len(data), data)


OK = reply(b"ok")


def server_tls():
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    with tempfile.NamedTemporaryFile("w") as file:
        file.write("".join(CA.issue("localhost", "127.0.0.1")))
        file.flush()
        tls.load_cert_chain(file.name)
    return tls


class ReceivedRequest(NamedTuple):
    method: str
    path: str
    headers: Message
    peer: tuple[str, int]


class ScriptedServer(socketserver.ThreadingTCPServer):
    daemon_threads = True
    request_queue_size = 256

    def __init__(self, scheme):
        super().__init__(("127.0.0.1", 0), _ScriptedHandler)
        self.port = self.server_address[1]
        self.address = f"127.0.0.1:{self.port}"
        self.url = f"{scheme}://{self.address}"
        self.tls = server_tls() if scheme == "https" else None
        self.seen, self.open, self.finished = [], set(), threading.Event()
        self.answers, self.reads_bodies = [OK], True
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def script(self, *answers):
        """Each answer is bytes or a function of the request handler. The last answer is repeated."""
        self.answers = list(answers)

    def then_hang_up(self, data):
        def answer(handler):
            handler.wfile.write(data)
            handler.close_connection = True

        return answer

    def handle_error(self, request, client_address):
        """Clients are expected to break connections."""

    def __exit__(self, *_):
        self.finished.set()
        self.shutdown()
        self.server_close()


class _ScriptedHandler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def setup(self):
        if self.server.tls:
            self.request = self.server.tls.wrap_socket(self.request, server_side=True)
        super().setup()
        self.server.open.add(self)

    def finish(self):
        try:
            super().finish()
            socket.socket.shutdown(self.request, socket.SHUT_WR)
        finally:
            self.request.close()
            self.server.open.discard(self)

    def answer(self):
        server = self.server
        server.seen.append(ReceivedRequest(self.command, self.path, self.headers, self.client_address))
        if server.reads_bodies:
            self.rfile.read(int(self.headers.get("Content-Length", 0)))
        answer = server.answers.pop(0) if len(server.answers) > 1 else server.answers[0]
        answer(self) if callable(answer) else self.wfile.write(answer)

    do_GET = do_HEAD = do_POST = do_PUT = do_PATCH = do_DELETE = do_CONNECT = answer  # noqa: N815

    def log_message(self, *_):
        pass
