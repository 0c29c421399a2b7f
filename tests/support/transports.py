"""Transports that answer as a test says."""

import json

from kit.client import Response


def status(code, reason="", message="no", **headers):
    body = json.dumps({"kind": "Status", "code": code, "reason": reason, "message": message}).encode()
    return Response(code, body, {name.replace("_", "-"): value for name, value in headers.items()})


class Chunks:
    """A stream of these chunks. An exception among them is raised, and `None` means nothing yet."""

    def __init__(self, *chunks):
        self.chunks = list(chunks)

    def read(self):
        chunk = self.chunks.pop(0) if self.chunks else b""
        if isinstance(chunk, Exception):
            raise chunk
        return chunk

    def close(self):
        pass


def intercept(mocker, client, matches, *answers, method="request"):
    """Answer the next matching requests with `answers`, and pass on all others. Returns the matching requests.

    An answer is a response, an error to raise, or a function of the request and the real transport's method.
    """
    real, left, seen = getattr(client.transport, method), list(answers), []

    def send(request):
        if not matches(request):
            return real(request)
        seen.append(request)
        answer = left.pop(0) if left else lambda request, real: real(request)
        if isinstance(answer, Exception):
            raise answer
        return answer(request, real) if callable(answer) else answer

    mocker.patch.object(client.transport, method, send)
    return seen


def about(plural, method=None):
    return lambda request: f"/{plural}" in request.path and method in (None, request.method)
