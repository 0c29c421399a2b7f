"""Runs the renewal's rounds in a thread, with its own client and with watches that wake it."""

import ssl
import threading
from collections.abc import Mapping

from kit.client import Client
from kit.controller.supervisor import TICK, Supervisor
from kit.informers import InformerFactory
from kit.manager.serving.shared_certificate.renewal import Renewal
from kit.manager.serving.shared_certificate.secret import ForeignSecretError
from kit.objects import Kind
from kit.runtime import ForbiddenError, RunError

REQUEST_TIMEOUT = 10.0
PAUSE = 1.0  # after a write of a caBundle, so that a tool which keeps undoing that write causes no busy loop


class CertificateKeeper:
    def __init__(
        self, managers_client: Client, secret: str, owner: str, paths: Mapping[tuple[Kind, str], list[str]]
    ) -> None:
        # It has its own client, because the manager's client refuses to write on a standby.
        self._clock = clock = managers_client.clock
        self.client = Client(
            managers_client.transport, clock=clock, timeout=REQUEST_TIMEOUT, namespace=managers_client.namespace
        )
        self._renewal = Renewal(self.client, secret, owner, paths)
        self._informers = InformerFactory(self.client, namespace=self.client.namespace)
        self._wake = threading.Event()
        self._stopping = threading.Event()

    @property
    def expires_at(self) -> float | None:
        return self._renewal.expires_at

    def context(self) -> ssl.SSLContext:
        return self._renewal.context()

    def start(self, run: Supervisor) -> bool:
        """Wait until there is a certificate that every caBundle trusts, and go on in a thread.

        A CRD's caBundle is left to that thread if writing it may need this replica's own admission webhook.
        Returns `False` if the run must stop first. Raises `RunError` if it takes longer than the caches may take.
        """
        renewal, deadline = self._renewal, self._clock.monotonic() + run.cache_sync_timeout
        while True:
            due = self._clock.monotonic() + renewal.step()
            if renewal.can_start:
                break
            if self._clock.monotonic() >= deadline or any(
                isinstance(it, ForeignSecretError) for it in renewal.problems
            ):
                raise RunError(self._why_not_started())
            if not run.wait_until(lambda: self._clock.monotonic() >= min(due, deadline)):  # noqa: B023 (called at once)
                return False
        for obj in (renewal.secret.obj, *(each.obj for each in renewal.holders)):
            informer = self._informers.informer(
                obj.kind, field_selector={"metadata.name": obj.name}, metadata_only=True
            )
            informer.subscribe(lambda change: self._wake.set())
        self._informers.start()
        run.threads.start("webhook-certificate", lambda: self._run(due))
        return True

    def stop(self) -> None:
        self._stopping.set()
        self._wake.set()
        self._informers.stop()

    def _run(self, due: float) -> None:
        while not self._stopping.is_set():
            if self._wake.is_set() or self._clock.monotonic() >= due:
                self._wake.clear()
                delay = self._renewal.step()
                due = self._clock.monotonic() + delay
                if self._renewal.has_written:
                    self._stopping.wait(PAUSE)
            self._wake.wait(TICK)

    def _why_not_started(self) -> str:
        problems = self._renewal.problems
        text = "; ".join(map(str, problems)) or "the Secret or a caBundle keeps changing"
        if any(isinstance(each, ForbiddenError) for each in problems):
            text += (
                ". The certificate needs get, list, watch and patch on its Secret, webhook configurations and CRDs, "
            )
            text += "and create on its Secret"
        return f"cannot set up the webhook certificate in {self._renewal.secret.obj}: {text}"
