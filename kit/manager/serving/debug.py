"""The read-only endpoint that the `why` subcommand asks."""

import ipaddress
import logging
from collections.abc import Callable, Mapping

import msgspec

from kit.manager.serving.calls import LimitedCalls
from kit.manager.serving.server import NOT_FOUND, Address, HttpReply
from kit.manager.why.inquiry import Inquiry, UnclearQuestionError
from kit.manager.why.report import Report
from kit.runtime import Clock

log = logging.getLogger(__name__)

DEBUG_PATH = "/why"
UNCLEAR = 422  # the status of an answer whose text tells the user how to ask better
MOST_QUESTIONS = 2  # at a time, because each reads through the caches


class DebugEndpoint:
    def __init__(self, address: Address, inquiry: Callable[[], Inquiry], clock: Clock) -> None:
        self._inquiry = inquiry
        self._calls = LimitedCalls(f"an answer of {DEBUG_PATH}", clock, MOST_QUESTIONS)
        if not _is_loopback(address.host):
            log.warning(
                "the debug address %s is not loopback: whoever can reach it sees objects' names and syncs' errors, "
                "with no login",
                address,
            )

    def answer(self, rest: str, query: Mapping[str, list[str]]) -> HttpReply:
        if rest:
            return NOT_FOUND
        kind, name, namespace = (query.get(each, [""])[0] for each in ("kind", "name", "namespace"))

        def report() -> Report:
            return self._inquiry().about(kind, name, namespace) if kind else self._inquiry().overview(namespace)

        try:
            return HttpReply(200, msgspec.json.encode(self._calls.call(report)), "application/json")
        except UnclearQuestionError as error:
            return HttpReply(UNCLEAR, f"{error}\n".encode())


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
