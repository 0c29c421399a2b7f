"""Starts a manager's webhook server, once it has a certificate."""

import logging
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING

from kit.client import Client
from kit.controller.supervisor import Supervisor
from kit.manager.metrics import Metrics
from kit.manager.serving.certificates import Certificate
from kit.manager.serving.webhook_set import WebhookSet, declared_webhooks
from kit.manager.serving.webhooks import TlsServer, WebhookServer
from kit.runtime import ConfigError

if TYPE_CHECKING:
    from kit.manager.serving.shared_certificate.keeper import CertificateKeeper

log = logging.getLogger(__name__)


class WebhookStartup:
    def __init__(self, settings: WebhookServer | None, webhooks: WebhookSet, client: Client, metrics: Metrics) -> None:
        self._settings = settings
        self._webhooks = webhooks
        self._client = client
        self._metrics = metrics
        self.has_started = False

    @contextmanager
    def serving(self, run: Supervisor) -> Iterator[None]:
        """Serve inside a `with` block. If the run must stop before there is a certificate, nothing is served."""
        declared = [webhook for each in run.factories for webhook in declared_webhooks(each).by_path.values()]
        for webhook in declared:
            self._webhooks.add(webhook)
        with ExitStack() as stack:
            if self._settings and self._webhooks.by_path:
                self._start(self._settings, run, stack)
            elif declared:
                log.warning(
                    "the manager has no webhook server, so it does not serve %s. To turn the server on, "
                    "pass --webhook-cert-secret or --webhook-cert-path",
                    " and ".join(each.path for each in declared),
                )
            self.has_started = True
            yield

    def _start(self, settings: WebhookServer, run: Supervisor, stack: ExitStack) -> None:
        if settings.cert_path is not None:
            folder = Path(settings.cert_path)
            context = Certificate(folder / settings.cert_name, folder / settings.cert_key).context
        else:
            keeper = self._keeper(settings)
            stack.callback(keeper.stop)
            if not keeper.start(run):
                return
            context = keeper.context
        posts = {path: self._metrics.observed(path, each.answer) for path, each in self._webhooks.by_path.items()}
        stack.enter_context(TlsServer(settings.address, context, posts, run.threads, self._client.clock))

    def _keeper(self, settings: WebhookServer) -> "CertificateKeeper":
        require_cryptography()
        from kit.manager.serving.shared_certificate.keeper import CertificateKeeper

        secret, name = str(settings.cert_secret), str(settings.configuration_name)
        keeper = CertificateKeeper(self._client, secret, name, self._webhooks.paths_by_caller(name))
        self._metrics.observe_client(keeper.client)
        self._metrics.observe_certificate(secret, lambda: keeper.expires_at)
        return keeper


def require_cryptography() -> None:
    with suppress(ImportError):
        import cryptography

        if int(cryptography.__version__.partition(".")[0]) >= 42:
            return
    raise ConfigError(
        "a webhook certificate in a Secret needs the package cryptography, version 42 or newer; "
        "install controller-kit with its extra `webhooks`, as in controller-kit[webhooks]"
    )
