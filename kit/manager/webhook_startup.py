"""Starts a manager's webhook server, once it has a certificate, and before the caches."""

import logging
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import TYPE_CHECKING

from kit.client import Client
from kit.controller.supervisor import Supervisor
from kit.informers.shared_informer import SharedInformer
from kit.manager.metrics import Metrics
from kit.manager.serving.admission import Webhook
from kit.manager.serving.webhook_set import WebhookSet, declared_webhooks
from kit.manager.serving.webhooks import TlsServer, WebhookServer
from kit.runtime import ConfigError, ForbiddenError, KindNotServedError, NotFoundError, UnauthorizedError

if TYPE_CHECKING:
    from kit.manager.serving.shared_certificate.keeper import CertificateKeeper

log = logging.getLogger(__name__)

# Seconds for which the caches may fill through other replicas' conversion webhooks. After that, this replica reports
# ready with empty caches, so that the Service sends conversions to it too.
CONVERSION_PATIENCE = 5.0
_NOT_ABOUT_CONVERSION = (ForbiddenError, UnauthorizedError, NotFoundError, KindNotServedError)


class WebhookStartup:
    def __init__(
        self, settings: WebhookServer | None, webhooks: WebhookSet, run: Supervisor, client: Client, metrics: Metrics
    ) -> None:
        self._settings = settings
        self._webhooks = webhooks
        self._run = run
        self._client = client
        self._metrics = metrics
        self._serving_since: float | None = None
        self.is_over = False  # whether the server is up, or will not be started

    @contextmanager
    def serving(self) -> Iterator[None]:
        """Serve inside a `with` block. If the run must stop before there is a certificate, nothing is served."""
        # A program that calls `add_webhook` may be meant to run without a server too, as sandbox-controller is.
        optional = {path for path, each in self._webhooks.by_path.items() if isinstance(each, Webhook)}
        for declared in map(declared_webhooks, self._run.factories):
            for webhook in declared.admission:
                self._webhooks.add(webhook)
            for crd in declared.converting_crds:
                self._webhooks.add_conversion(crd, self._client.clock)
        with ExitStack() as stack:
            if self._settings and self._webhooks.by_path:
                self._start(self._settings, stack)
            elif (paths := [it for it in self._webhooks.by_path if it not in optional]) and not self._client.is_dry_run:
                log.warning(
                    "the manager has no webhook server, so it does not serve %s. To turn the server on, "
                    "pass --webhook-cert-secret or --webhook-cert-path",
                    " and ".join(paths),
                )
            self.is_over = True
            yield

    def awaits_own_conversion(self) -> bool:
        """Whether the only caches that are still empty may be waiting for this replica's conversion webhook.

        The replica must then count as ready. A Service sends requests only to ready Pods, so otherwise no replica could
        start while no other replica runs.
        """
        since = self._serving_since
        if since is None or self._client.clock.monotonic() - since < CONVERSION_PATIENCE:
            return False
        empty = [it for each in self._run.informer_sets for it in each.informers() if not it.has_synced]
        return bool(empty) and all(map(self._may_need_conversion, empty))

    def _may_need_conversion(self, informer: SharedInformer) -> bool:
        has_other_cause = any(isinstance(each.last_error, _NOT_ABOUT_CONVERSION) for each in informer.reflectors)
        return self._webhooks.converts(informer.kind) and not has_other_cause

    def _start(self, settings: WebhookServer, stack: ExitStack) -> None:
        context, clock = None, self._client.clock
        if settings.cert_secret and settings.configuration_name:
            keeper = self._keeper(settings.cert_secret, settings.configuration_name)
            stack.callback(keeper.stop)
            if not keeper.start(self._run):
                return
            context = keeper.context
        posts = {path: self._metrics.observed(path, each.answer) for path, each in self._webhooks.by_path.items()}
        stack.enter_context(TlsServer(settings, posts, self._run.threads, clock, context))
        self._serving_since = clock.monotonic()

    def _keeper(self, secret: str, configuration_name: str) -> "CertificateKeeper":
        _require_cryptography()
        from kit.manager.serving.shared_certificate.keeper import CertificateKeeper

        paths = self._webhooks.paths_by_caller(configuration_name)
        keeper = CertificateKeeper(self._client, secret, configuration_name, paths)
        self._metrics.observe_client(keeper.client)
        self._metrics.observe_certificate(secret, lambda: keeper.expires_at)
        return keeper


def _require_cryptography() -> None:
    with suppress(ImportError):
        import cryptography

        if int(cryptography.__version__.partition(".")[0]) >= 42:
            return
    raise ConfigError(
        "a webhook certificate in a Secret needs the package cryptography, version 42 or newer; "
        "install controller-kit with its extra `webhooks`, as in controller-kit[webhooks]"
    )
