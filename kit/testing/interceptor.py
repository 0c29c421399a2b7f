"""A transport that lets a test see, change or fail what goes through it."""

from collections.abc import Callable

from kit.client import Request, Response, Transport
from kit.objects.codec import encode
from kit.runtime import TransportError
from kit.testing.calls import Call, parse_call

Send = Callable[[Request], Response]


class Interceptor:
    """`around` is called for each request, with the parsed call, the request, and the function that sends it."""

    def __init__(self, inner: Transport, around: Callable[[Call, Request, Send], Response]) -> None:
        self.inner = inner
        self._around = around

    def request(self, request: Request) -> Response:
        return self._around(parse_call(request)[1], request, self.inner.request)

    def stream(self, request: Request) -> Response:
        return self._around(parse_call(request)[1], request, self.inner.stream)

    def close(self) -> None:
        self.inner.close()


def refusal(status: int, message: str = "the test made this call fail") -> Response:
    return Response(status, encode({"kind": "Status", "code": status, "message": message}))


def lost_reply() -> TransportError:
    return TransportError("the test lost this call's reply", dropped=True)
