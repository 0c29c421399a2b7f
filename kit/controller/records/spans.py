"""A record as an OpenTelemetry span, with a span inside it for each request. It needs the `tracing` extra."""

import logging
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from importlib.metadata import entry_points
from urllib.parse import urlsplit

from opentelemetry import trace
from opentelemetry.sdk.resources import SERVICE_NAME, Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor
from opentelemetry.trace import SpanKind, StatusCode

from kit.client import Request, Response, Transport
from kit.controller.records.sentences import read_text, trigger_text, write_text
from kit.controller.records.sync_record import SyncRecord
from kit.objects.object import split_key
from kit.runtime import VERSION, ConfigError, Sync, current_sync

log = logging.getLogger(__name__)

FLUSH_TIMEOUT = 2.0  # a receiver that is down must not hold up a stop


class Spans:
    """It uses the process's own provider if the program has set one. Otherwise it makes one, which stays private."""

    def __init__(self, exporters: list[str], *, default_service: str) -> None:
        provider, self._own = trace.get_tracer_provider(), None
        if isinstance(provider, trace.ProxyTracerProvider):
            provider = self._own = _new_provider(exporters, default_service)
        self._tracer = provider.get_tracer("controller-kit", VERSION)
        log.info("each sync is traced with OpenTelemetry")

    @contextmanager
    def span(self, sync: Sync, record: SyncRecord) -> Iterator[None]:
        """It sets the record's `trace_id`, and reads the rest of the record when the block ends."""
        namespace, name = split_key(sync.key)
        identity = {"controller": sync.controller, "namespace": namespace, "name": name, "sync_id": sync.id}
        with _started(self._tracer, f"sync {sync.controller}", SpanKind.INTERNAL) as span:
            if span.is_recording():
                record.trace_id = trace.format_trace_id(span.get_span_context().trace_id)
            yield
            details = {
                "triggers": [trigger_text(each) for each in record.triggers],
                "waited_seconds": record.waited,
                "reads": [read_text(each) for each in record.reads],
                "writes": [write_text(each, dry_run=record.dry_run) for each in record.writes],
                "outcome": record.outcome,
                "message": record.message,
                "next": record.next,
            }
            span.set_attributes({f"controller_kit.{key}": value for key, value in (identity | details).items()})  # type: ignore[misc, unused-ignore]
            if record.outcome == "failed":
                span.set_status(StatusCode.ERROR, record.message)

    def around(self, transport: Transport) -> Transport:
        return _TracedTransport(transport, self._tracer)

    def close(self) -> None:
        if self._own is not None:
            closing = threading.Thread(target=self._own.shutdown, name="tracing-flush", daemon=True)
            closing.start()
            closing.join(FLUSH_TIMEOUT)


class _TracedTransport:
    """A span has a request's path, but never its query or its body, which can hold values."""

    def __init__(self, transport: Transport, tracer: trace.Tracer) -> None:
        self._transport = transport
        self._tracer = tracer

    def request(self, request: Request) -> Response:
        return self._traced(self._transport.request, request)

    def stream(self, request: Request) -> Response:
        return self._traced(self._transport.stream, request)

    def close(self) -> None:
        self._transport.close()

    def _traced(self, send: Callable[[Request], Response], request: Request) -> Response:
        if current_sync() is None:
            return send(request)
        with _started(self._tracer, request.method, SpanKind.CLIENT) as span:
            span.set_attributes({"http.request.method": request.method, "url.path": urlsplit(request.path).path})
            try:
                response = send(request)
            except Exception as error:
                span.set_attribute("error.type", type(error).__name__)
                span.set_status(StatusCode.ERROR)
                raise
            span.set_attribute("http.response.status_code", response.status)
            if response.status >= 400:
                span.set_attribute("error.type", str(response.status))
                span.set_status(StatusCode.ERROR)
            return response


def _started(tracer: trace.Tracer, name: str, kind: SpanKind) -> AbstractContextManager[trace.Span]:
    """The SDK would add an exception's text to the span, and that text may quote a Secret."""
    return tracer.start_as_current_span(name, kind=kind, record_exception=False, set_status_on_exception=False)


def _new_provider(exporters: list[str], default_service: str) -> TracerProvider:
    resource = Resource.create()
    if str(resource.attributes[SERVICE_NAME]).startswith("unknown_service"):
        resource = resource.merge(Resource({SERVICE_NAME: default_service}))
    installed = entry_points(group="opentelemetry_traces_exporter")
    if missing := [name for name in exporters if name not in installed.names]:
        raise ConfigError(
            f"the exporter {missing[0]} is not installed; these are: {', '.join(sorted(installed.names))}"
        )
    provider = TracerProvider(resource=resource, shutdown_on_exit=False)
    for name in exporters:
        provider.add_span_processor(BatchSpanProcessor(installed[name].load()()))
    return provider
