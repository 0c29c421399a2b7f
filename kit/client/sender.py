"""Sends one request: its deadline, the rate limit, the write fence, the safe retries and the server's warnings."""

import dataclasses
import functools
import logging
import math
import re
from collections import Counter
from collections.abc import Callable
from typing import Any, Protocol, TypeVar
from urllib.parse import parse_qsl, urlencode

from msgspec import Raw
from msgspec.json import Decoder
from tenacity import RetryCallState, Retrying, retry_if_exception

from kit.client.dry_run import as_dry_run
from kit.client.failures import ANYTHING, error_from_response
from kit.client.transport import READ_METHODS, BodyStream, Request, Response, Stream, Transport, WebSocket
from kit.objects.codec import decode, decode_as
from kit.runtime import ApiError, Clock, TransportError
from kit.runtime.bucket import TokenBucket
from kit.runtime.current import current_syncing

log = logging.getLogger(__name__)

T = TypeVar("T")

RETRIES = 10
DROPPED_WAIT = 1.0
# An attempt with less time than this would fail here and yet take effect there.
LEAST_ATTEMPT = 2.0
NOT_AN_OBJECT = (
    "the answer is not the JSON object that was asked for; check that the kubeconfig's server is an API server"
)
UPGRADE_REQUIRED = "Upgrade request required"  # the answer to an exec that arrives as a plain request
_WARNING = re.compile(r'299 \S+ "((?:[^"\\]|\\.)+)"')


class RequestObserver(Protocol):
    def attempted(self, method: str, status: int | None, seconds: float, *, retry: bool) -> None:
        """One attempt has ended. `status` is `None` if no answer came."""


class Sender:
    def __init__(self, transport: Transport, clock: Clock, timeout: float, limit: TokenBucket | None) -> None:
        # A manager sets these three. The fence is called before each attempt to write, and raises to forbid it.
        self.belongs_to_dry_run = False
        self.fence: Callable[[], None] | None = None
        self.observer: RequestObserver | None = None
        self.transport = transport
        self._clock = clock
        self._timeout = timeout
        self._limit = limit
        self._warn_once = functools.lru_cache(maxsize=1024)(lambda text: log.warning("the API server warns: %s", text))

    @property
    def is_dry_run(self) -> bool:
        """A client that a handler has made for itself counts too, while it is used in a sync of a dry run."""
        return self.belongs_to_dry_run or ((syncing := current_syncing.get()) is not None and syncing.is_dry_run)

    def send(self, request: Request, timeout: float | None = None) -> Response:
        """The successful response. The timeout spans all attempts, and the server is told of it."""
        timeout = timeout or self._timeout
        if "?" in request.path:
            request = _move_query_out_of_path(request)
        if request.method not in READ_METHODS and self.is_dry_run:
            request = as_dry_run(request)
        self._wait_for_turn()
        deadline = self._clock.monotonic() + timeout

        def attempt(retry: bool) -> Response:
            if retry:
                self._wait_for_turn()
            fence = None if request.method in READ_METHODS else self.fence
            if fence is not None:
                fence()
            remaining = max(deadline - self._clock.monotonic(), min(timeout, LEAST_ATTEMPT))
            query = {**request.query, "timeout": f"{math.ceil(remaining)}s"}
            timed = Request(
                request.method,
                request.path,
                query,
                request.body,
                request.content_type,
                request.accept,
                remaining,
                fence,
            )
            return self._observed(self.transport.request, timed, retry)

        return self._with_retries(request, attempt, deadline)

    def open(self, request: Request) -> Stream:
        attempt = functools.partial(self._observed, self.transport.stream, request)
        response = self._with_retries(request, attempt, self._clock.monotonic() + self._timeout)
        if response.status == 204 and request.accept == ANYTHING:  # the log of a Pod that has no node yet
            return BodyStream(b"")
        if response.stream is None:
            raise TransportError(f"the answer to {request.path} is not a stream")
        return response.stream

    def open_websocket(self, request: Request) -> WebSocket:
        """This counts as a write. The request's timeout spans all attempts."""
        if self.is_dry_run:
            request = as_dry_run(request)  # it raises, because the server has no dry run of a WebSocket
        deadline = self._clock.monotonic() + request.timeout

        def attempt(retry: bool) -> Response:
            self._wait_for_turn()
            if (fence := self.fence) is not None:
                fence()
            remaining = max(deadline - self._clock.monotonic(), min(request.timeout, LEAST_ATTEMPT))
            timed = dataclasses.replace(request, timeout=remaining, before_sending=fence)
            return self._observed(self.transport.stream, timed, retry)

        try:
            response = self._with_retries(request, attempt, deadline)
        except ApiError as error:
            if error.status != 400 or error.message != UPGRADE_REQUIRED:
                raise
        else:
            if response.websocket is not None:
                return response.websocket
            if response.stream is not None:
                response.stream.close()
        raise TransportError(
            f"exec and port_forward need a WebSocket, and {type(self.transport).__name__} "
            "or a proxy on the way to the API server does not support one"
        )

    def _wait_for_turn(self) -> None:
        if self._limit is not None and (delay := self._limit.next_delay("")):
            self._clock.sleep(delay)

    def _observed(self, send: Callable[[Request], Response], request: Request, retry: bool) -> Response:
        if self.observer is None:
            return send(request)
        began = self._clock.monotonic()
        try:
            response = send(request)
        except TransportError:
            self.observer.attempted(request.method, None, self._clock.monotonic() - began, retry=retry)
            raise
        self.observer.attempted(request.method, response.status, self._clock.monotonic() - began, retry=retry)
        return response

    def _with_retries(self, request: Request, attempt: Callable[[bool], Response], deadline: float) -> Response:
        """`attempt` is told whether it is a retry."""

        def checked_attempt(retry: bool) -> Response:
            response = attempt(retry)
            if response.reauthenticated:
                response = attempt(True)
            for text in _WARNING.findall(response.headers.get("warning", "")):
                self._warn_once(re.sub(r"\\(.)", r"\1", text))
            if error := error_from_response(request, response):
                raise error
            return response

        # Setting tenacity up costs a tenth of a request, so that waits for a failure that is worth a retry.
        try:
            return checked_attempt(False)
        except (ApiError, TransportError) as error:
            if _safe_wait(request, error) is None:
                raise
            first_failure = [error]

        def next_attempt() -> Response:
            if first_failure:
                raise first_failure.pop()
            return checked_attempt(True)

        def wait(state: RetryCallState) -> float:
            return _safe_wait(request, state.outcome.exception() if state.outcome else None) or 0.0

        def stop(state: RetryCallState) -> bool:
            return state.attempt_number > RETRIES or self._clock.monotonic() + wait(state) >= deadline

        retry = retry_if_exception(lambda error: _safe_wait(request, error) is not None)
        return Retrying(retry=retry, wait=wait, stop=stop, sleep=self._clock.sleep, reraise=True)(next_attempt)


def _move_query_out_of_path(request: Request) -> Request:
    """Merge the path's query into `query`, where every transport looks for it. A name that is in `query` wins."""
    path, _, text = request.path.partition("?")
    pairs = parse_qsl(text, keep_blank_values=True, errors="surrogateescape")
    pairs = [(name, value) for name, value in pairs if name not in request.query]
    counts = Counter(name for name, _ in pairs)
    # A mapping cannot hold a name twice, as in `command=ls&command=-l`, so such parameters stay in the path.
    if repeated := [(name, value) for name, value in pairs if counts[name] > 1]:
        path += f"?{urlencode(repeated, errors='surrogateescape')}"
    query = {name: value for name, value in pairs if counts[name] == 1}
    return dataclasses.replace(request, path=path, query={**query, **request.query})


def _safe_wait(request: Request, error: BaseException | None) -> float | None:
    """How long to wait before repeating the request, or `None` if it must not be repeated."""
    if isinstance(error, ApiError) and (error.status == 429 or error.status >= 500):
        return error.retry_after
    if isinstance(error, TransportError) and error.dropped and request.method == "GET":
        # Only a read: a write may have landed.
        return DROPPED_WAIT
    return None


def parse_reply(body: bytes | Raw) -> dict[str, Any]:
    try:
        parsed = decode(body)
    except ValueError:
        parsed = None
    if not isinstance(parsed, dict):
        raise TransportError(NOT_AN_OBJECT)
    return parsed


def parse_reply_as(decoder: Decoder[T], body: bytes) -> T:
    try:
        return decode_as(decoder, body)
    except ValueError:
        raise TransportError(NOT_AN_OBJECT) from None
