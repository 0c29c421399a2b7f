"""Sends a span for each sync to OpenTelemetry, if the standard `OTEL_*` variables ask for that.

Nothing is imported or called unless they do.
"""

import logging
import os
from collections.abc import Callable, Iterable

from kit.client import Client
from kit.controller.core import KitCore
from kit.runtime.facade import core_of

log = logging.getLogger(__name__)


def _setting(*names: str) -> str:
    return next(filter(None, (os.environ.get(f"OTEL_{name}", "").strip() for name in names)), "")


def _exporter_names() -> list[str]:
    """As the SDK's entry points name them."""
    has_endpoint = bool(_setting("EXPORTER_OTLP_TRACES_ENDPOINT", "EXPORTER_OTLP_ENDPOINT"))
    names = [each.strip() for each in (_setting("TRACES_EXPORTER") or "otlp" * has_endpoint).split(",")]
    if _setting("SDK_DISABLED").lower() == "true" or "none" in names:
        return []
    is_grpc = _setting("EXPORTER_OTLP_TRACES_PROTOCOL", "EXPORTER_OTLP_PROTOCOL") == "grpc"
    return [f"otlp_proto_{'grpc' if is_grpc else 'http'}" if name == "otlp" else name for name in names if name]


def start_tracing(kits: list[KitCore], clients: Iterable[Client]) -> Callable[[], None]:
    """Returns a function that sends the last spans.

    A controller is never kept from running by its tracing, because a cluster may set these variables in every Pod.
    """
    if not (kits and (names := _exporter_names())):
        return _nothing
    try:
        from kit.controller.records.spans import Spans

        spans = Spans(names, default_service=kits[0].name.partition("/")[0])
    except Exception as error:
        advice = "; install controller-kit[tracing]" if isinstance(error, ImportError) else ""
        log.warning("the OTEL_* variables ask for traces, but none will be sent: %s%s", error, advice)
        return _nothing
    for kit in kits:
        kit.worker.tracer = spans
    for client in clients:
        sender = core_of(client).sender
        sender.transport = spans.around(sender.transport)
    return spans.close


def _nothing() -> None:
    return
