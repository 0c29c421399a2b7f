"""The API server as functions on `Object`s, for any kind."""

from kit.client.apply import ApplyOutcome
from kit.client.client import Client
from kit.client.core import ObjectList
from kit.client.discovery import ApiResource
from kit.client.pods.logs import LogStream
from kit.client.pods.port_forward import PortForward
from kit.client.transport import Request, Response, Stream, Transport, WebSocket
from kit.client.watch import WatchEvent, WatchStream
from kit.runtime.exec_result import ExecResult

__all__ = [
    "ApiResource",
    "ApplyOutcome",
    "Client",
    "ExecResult",
    "LogStream",
    "ObjectList",
    "PortForward",
    "Request",
    "Response",
    "Stream",
    "Transport",
    "WatchEvent",
    "WatchStream",
    "WebSocket",
]
