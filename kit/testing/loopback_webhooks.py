"""Serves webhooks from the test's own process to the API server of a `ControlPlane`."""

import base64
from contextlib import ExitStack
from pathlib import Path

from kit.manager.serving.webhooks import PostHandler, TlsServer, WebhookServer
from kit.objects.codec import Json
from kit.runtime import Clock
from kit.runtime.threads import Threads

_CERTIFICATE, _KEY = "apiserver.crt", "apiserver.key"


class LoopbackWebhooks:
    """It borrows the API server's own certificate from `folder`, which is valid for 127.0.0.1 and includes its CA."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._posts: dict[str, PostHandler] = {}
        self._port = 0
        self._running = ExitStack()

    def serve(self, path: str, post: PostHandler) -> Json:
        """Answer at this path from now on, and return the `clientConfig` that leads there."""
        self._posts[path] = post
        if not self._port:
            settings = WebhookServer(self._folder, address="127.0.0.1:0", cert_name=_CERTIFICATE, cert_key=_KEY)
            server = self._running.enter_context(TlsServer(settings, self._posts, Threads(), Clock()))
            self._port = server.socket.getsockname()[1]
        authority = base64.b64encode((self._folder / _CERTIFICATE).read_bytes()).decode()
        return {"url": f"https://127.0.0.1:{self._port}{path}", "caBundle": authority}

    def close(self) -> None:
        self._running.close()
        self._port = 0
