"""A Pod's `exec`, `log` or `portforward` subresource, and the checks of the arguments that these share."""

from collections.abc import Sequence
from typing import Any
from urllib.parse import urlencode

from kit.client.core import ClientCore, named
from kit.client.discovery import ApiResource
from kit.client.transport import Request, WebSocket
from kit.client.witness import noting_write
from kit.objects import Kind

POD = Kind("v1", "Pod")
MEBIBYTE = 1 << 20
LONGEST_TIMEOUT = 365 * 86400
# In both protocols, a message's first byte is the number of its channel. Only version 5 can close one channel.
V4, V5 = "v4.channel.k8s.io", "v5.channel.k8s.io"
MESSAGE_SIZE = 1 << 15
_PODS = ApiResource(POD, "pods", namespaced=True)


class PodEndpoint:
    def __init__(self, client: ClientCore, pod: Any, subresource: str, timeout: float) -> None:
        if isinstance(pod, str):
            raise TypeError(f"a Pod is given as an object, such as POD.new({pod!r}, namespace=...), not as a name")
        self.pod = named(pod)
        if self.pod.kind != POD:
            raise TypeError(f"{self.pod} is not a Pod, so it has no {subresource}; pass one of its Pods")
        if not 0 < timeout <= LONGEST_TIMEOUT:
            raise ValueError(f"{self.pod}: timeout must be a positive number of seconds up to a year, not {timeout!r}")
        self.path = _PODS.path(self.pod.namespace, self.pod.name, subresource)
        self.sender = client.sender
        self.timeout = timeout

    def require_count(self, name: str, value: int, least: int) -> int:
        if type(value) is not int or value < least:
            raise ValueError(f"{self.pod}: {name} must be a whole number of at least {least}, not {value!r}")
        return value

    def open_websocket(self, protocol: str, parameters: Sequence[tuple[str, str]]) -> WebSocket:
        # `Request.query` cannot repeat a name, as `command` needs.
        path = f"{self.path}?{urlencode(parameters, errors='surrogateescape')}"
        with noting_write("create", self.pod, self.path.rpartition("/")[2]):
            return self.sender.open_websocket(Request("POST", path, timeout=self.timeout, websocket_protocol=protocol))
