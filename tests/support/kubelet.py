"""A loopback stand-in for a kubelet's exec, log and port-forward endpoints. No real command runs.

The API server passes a WebSocket of version 4 through to the kubelet, and translates one of version 5 into SPDY. So
this speaks both. It also answers at the API server's own paths, for tests that connect to it directly.
"""

import base64
import hashlib
import json
import queue
import socket
import struct
import zlib
from contextlib import contextmanager, suppress
from urllib.parse import parse_qs, urlsplit

from kit import Kind
from tests.support.scripted_server import CHUNKED, ScriptedServer, chunk

NODE, POD = Kind("v1", "Node"), Kind("v1", "Pod")
STDIN, STDOUT, STDERR, STATUS = range(4)
DATA, ERROR = range(2)


class Session:
    """One upgraded connection, as a test's function sees it."""

    def __init__(self, handler):
        self.handler = handler
        self.query = parse_qs(urlsplit(handler.path).query, keep_blank_values=True)
        self.command = self.query.get("command")

    def exit(self, code=0):
        causes = [{"reason": "ExitCode", "message": str(code)}]
        message = f"error executing command [{' '.join(self.command)}], exit code {code}"
        failure = {"status": "Failure", "reason": "NonZeroExitCode", "message": message, "details": {"causes": causes}}
        self.write(STATUS, json.dumps(failure if code else {"status": "Success"}).encode())

    def input(self):
        """The pieces of channel 0, until it is closed."""
        return iter(self.read, None)

    def wait_for_hang_up(self):
        with suppress(OSError):
            while self.handler.rfile.read1():
                pass


class WebSocketSession(Session):
    def __init__(self, handler):
        super().__init__(handler)
        key = handler.headers["Sec-WebSocket-Key"] + "258EAFA5-E914-47DA-95CA-C5AB0DC85B11"
        accept = base64.b64encode(hashlib.sha1(key.encode()).digest()).decode()
        self.protocol = handler.headers["Sec-WebSocket-Protocol"]
        headers = f"Sec-WebSocket-Accept: {accept}\r\nSec-WebSocket-Protocol: {self.protocol}"
        handler.wfile.write(_switching("websocket", headers))

    def frame(self, opcode, data):
        length = bytes([len(data)]) if len(data) < 126 else struct.pack("!BH", 126, len(data))
        length = length if len(data) < 1 << 16 else struct.pack("!BQ", 127, len(data))
        self.handler.wfile.write(bytes([0x80 | opcode]) + length + data)

    def write(self, channel, data):
        self.frame(2, bytes([channel]) + data)

    def read(self):
        read = self.handler.rfile.read
        while len(head := read(2)) == 2:
            length = head[1] & 127
            length = length if length < 126 else int.from_bytes(read(2 if length == 126 else 8))
            mask = (read(4) * (length // 4 + 1))[:length]
            data = (int.from_bytes(read(length)) ^ int.from_bytes(mask)).to_bytes(length)
            if head[0] & 15 == 2:
                return None if data == b"\xff\x00" else data[1:]
        return None

    def end(self):
        self.frame(8, struct.pack("!H", 1000))


class SpdySession(Session):
    """The API server opens its streams in a fixed order, so their compressed headers need not be read."""

    protocol = "SPDY"

    def __init__(self, handler):
        super().__init__(handler)
        handler.wfile.write(_switching("SPDY/3.1", "X-Stream-Protocol-Version: v4.channel.k8s.io"))
        self._streams, compressor = {}, zlib.compressobj()
        for channel in (STATUS, STDIN, STDOUT, STDERR):
            while (frame := self._frame())[0] != 0x80030001:  # SYN_STREAM
                pass
            self._streams[channel] = int.from_bytes(frame[2][:4])
            no_headers = compressor.compress(bytes(4)) + compressor.flush(zlib.Z_SYNC_FLUSH)
            self._send(0x80030002, 0, frame[2][:4] + no_headers)  # SYN_REPLY
        self._input_closed = False

    def write(self, channel, data):
        self._send(self._streams[channel], 0, data)

    def read(self):
        while not self._input_closed:
            stream, flags, data = self._frame()
            if stream == self._streams[STDIN]:
                self._input_closed = bool(flags & 1)
                return data
        return None

    def end(self):
        for stream in self._streams.values():
            self._send(stream, 1, b"")

    def _frame(self):
        first, second = struct.unpack("!II", self.handler.rfile.read(8))
        return first, second >> 24, self.handler.rfile.read(second & 0xFFFFFF)

    def _send(self, first, flags, data):
        self.handler.wfile.write(struct.pack("!II", first, flags << 24 | len(data)) + data)


def _switching(protocol, headers):
    return (
        f"HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: {protocol}\r\n{headers}\r\n\r\n".encode()
    )


def upgraded(function):
    """An answer for a `ScriptedServer`, which calls `function(session)` and then ends the session in good order."""

    def answer(handler):
        handler.close_connection = True
        session = (WebSocketSession if handler.headers["Upgrade"] == "websocket" else SpdySession)(handler)
        if port := session.query.get("port") or session.query.get("ports"):
            for channel in (DATA, ERROR):
                session.write(channel, struct.pack("<H", int(port[0])))
        elif session.protocol != "SPDY":
            session.write(STDOUT, b"")
        function(session)
        session.end()
        socket.socket.shutdown(handler.request, socket.SHUT_WR)
        session.wait_for_hang_up()  # closing with unread input would reset the connection

    return answer


def cat(session):
    for data in session.input():
        session.write(STDOUT, data)
    session.exit()


def hang_up(session):
    raise ConnectionAbortedError


class GrowingLog:
    """An answer for a `ScriptedServer`. It sends what is `put`, and ends at `None`."""

    def __init__(self):
        self._pieces = queue.Queue()
        self.put = self._pieces.put

    def __call__(self, handler):
        handler.wfile.write(CHUNKED)
        for data in iter(self._pieces.get, None):
            handler.wfile.write(chunk(data))
        handler.wfile.write(chunk(b""))


@contextmanager
def kubelet_with_pod(admin, namespace):
    """Yields a `ScriptedServer` that the API server takes for a kubelet, and a Pod on its Node."""
    with ScriptedServer("https") as server:
        status = {
            "addresses": [{"type": "InternalIP", "address": "127.0.0.1"}],
            "daemonEndpoints": {"kubeletEndpoint": {"Port": server.port}},
        }
        node = admin.create(NODE.new(f"node-{namespace}", status=status))
        spec = {"nodeName": node.name, "containers": [{"name": "main", "image": "none"}]}
        pod = admin.create(POD.new("db", namespace=namespace, spec=spec))
        try:
            yield server, pod
        finally:
            admin.delete(pod, grace_period=0)
            admin.delete(node)
