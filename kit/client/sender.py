"""Sends one request: its deadline, the retries that are safe, and the server's warnings."""

import dataclasses
import functools
import logging
import math
import re
from collections.abc import Callable
from typing import Any

from tenacity import RetryCallState, Retrying, retry_if_exception

from kit.client.failures import error_from_response
from kit.client.transport import Request, Response, Stream, Transport
from kit.objects.codec import decode
from kit.runtime import ApiError, Clock, TransportError

log = logging.getLogger(__name__)

RETRIES = 10
DROPPED_WAIT = 1.0
_WARNING = re.compile(r'299 \S+ "((?:[^"\\]|\\.)+)"')


class Sender:
    def __init__(self, transport: Transport, clock: Clock, timeout: float) -> None:
        self._transport = transport
        self._clock = clock
        self._timeout = timeout
        self._warn_once = functools.lru_cache(maxsize=1024)(lambda text: log.warning("the API server warns: %s", text))

    def send(self, request: Request) -> Response:
        """The successful response. The timeout spans all attempts, and the server is told of it."""

        def attempt(remaining: float) -> Response:
            query = {**request.query, "timeout": f"{math.ceil(remaining)}s"}
            return self._transport.request(dataclasses.replace(request, query=query, timeout=remaining))

        return self._with_retries(request, attempt)

    def open(self, request: Request) -> Stream:
        stream = self._with_retries(request, lambda _: self._transport.stream(request)).stream
        if stream is None:
            raise TransportError(f"the answer to {request.path} is not a stream")
        return stream

    def _with_retries(self, request: Request, attempt: Callable[[float], Response]) -> Response:
        deadline = self._clock.monotonic() + self._timeout

        def checked_attempt() -> Response:
            response = attempt(max(deadline - self._clock.monotonic(), 0.001))
            for text in _WARNING.findall(response.headers.get("warning", "")):
                self._warn_once(re.sub(r"\\(.)", r"\1", text))
            if not 200 <= response.status < 300:
                raise error_from_response(request, response)
            return response

        # Setting tenacity up costs a tenth of a request, so that waits for a first failure.
        try:
            return checked_attempt()
        except (ApiError, TransportError) as error:
            first_failure = [error]

        def next_attempt() -> Response:
            if first_failure:
                raise first_failure.pop()
            return checked_attempt()

        def wait(state: RetryCallState) -> float:
            return _safe_wait(request, state.outcome.exception() if state.outcome else None) or 0.0

        def stop(state: RetryCallState) -> bool:
            return state.attempt_number > RETRIES or self._clock.monotonic() + wait(state) >= deadline

        retry = retry_if_exception(lambda error: _safe_wait(request, error) is not None)
        return Retrying(retry=retry, wait=wait, stop=stop, sleep=self._clock.sleep, reraise=True)(next_attempt)


def _safe_wait(request: Request, error: BaseException | None) -> float | None:
    """How long to wait before repeating the request, or `None` if it must not be repeated."""
    if isinstance(error, ApiError) and (error.status == 429 or error.status >= 500):
        return error.retry_after
    if isinstance(error, TransportError) and error.dropped and request.method == "GET":
        # Only a read: a write may have landed.
        return DROPPED_WAIT
    return None


def parse_reply(body: bytes) -> dict[str, Any]:
    try:
        parsed = decode(body)
    except ValueError:
        parsed = None
    if not isinstance(parsed, dict):
        raise TransportError("the answer is not a JSON object; check that the kubeconfig's server is an API server")
    return parsed
