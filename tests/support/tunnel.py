"""A forward proxy on loopback that speaks CONNECT and SOCKS 5, and leads to one port whatever it is asked for."""

import contextlib
import select
import socket
import socketserver
import threading


class Tunnel(socketserver.ThreadingTCPServer):
    daemon_threads = True

    def __init__(self, target_port, tls=None):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.target_port, self.port, self.asked = target_port, self.server_address[1], []
        self.tls, self.on_connect = tls, lambda: None
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def get_request(self):
        connection, address = super().get_request()
        return self.tls.wrap_socket(connection, server_side=True) if self.tls else connection, address

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class _Handler(socketserver.StreamRequestHandler):
    def handle(self):
        if self.rfile.peek(1)[:1] == b"\x05":
            self.rfile.read(self.rfile.read(2)[1])
            self.wfile.write(b"\x05\x00")
            self.server.asked.append((self.rfile.read(self.rfile.read(5)[4]).decode(), None))
            self.rfile.read(2)
            self.wfile.write(b"\x05\x00\x00\x01" + bytes(6))
        else:
            first, *rest = (line.decode().strip() for line in iter(self.rfile.readline, b"\r\n"))
            headers = {name.title(): value for name, value in (line.split(": ", 1) for line in rest)}
            self.server.asked.append((first.split()[1].partition(":")[0], headers.get("Proxy-Authorization")))
            self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
        self.server.on_connect()
        relay(self.request, self.server.target_port)


def relay(connection, port):
    with socket.create_connection(("127.0.0.1", port)) as target, contextlib.suppress(OSError):
        other = {connection: target, target: connection}
        while data := (source := select.select(other, [], [])[0][0]).recv(65536):
            other[source].sendall(data)
