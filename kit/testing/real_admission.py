"""Has a real API server call an operator's validating and mutating functions, which run in the test's own process."""

import secrets
import threading
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress

from kit.client import Client
from kit.kinds import LEASE
from kit.manager import AdmissionRequest
from kit.manager.serving.admission import Webhook
from kit.objects import Kind
from kit.objects.codec import Json
from kit.operator.admission_function import AdmissionFunction
from kit.runtime import ApiError
from kit.testing.loopback_webhooks import LoopbackWebhooks
from kit.testing.waiting import wait_for

_PROBE = "controller-kit/admission-probe"


class RealAdmission:
    """The functions are called until `clean_up` is closed."""

    def __init__(self, admin: Client, server: LoopbackWebhooks, clean_up: ExitStack) -> None:
        self._admin = admin
        self._server = server
        self._clean_up = clean_up
        self._name = f"test-{secrets.token_hex(4)}"

    def register(self, functions: Sequence[AdmissionFunction]) -> None:
        """It returns once the API server calls them."""
        for kind in dict.fromkeys(each.configuration_kind for each in functions):
            entries = [
                each.registration(self._serve(each.path, each, mutating=each.mutating))
                for each in functions
                if each.configuration_kind == kind
            ]
            self._create(kind, entries)

    def _create(self, kind: Kind, entries: list[Json]) -> None:
        """The server learns of a configuration by a watch. A further webhook in it shows when that has happened."""
        was_called = threading.Event()
        probe = {
            "name": "probe.test.controller-kit",
            "admissionReviewVersions": ["v1"],
            "sideEffects": "None",
            "clientConfig": self._serve(f"/{kind.name.lower()}", lambda request: was_called.set(), mutating=False),
            "objectSelector": {"matchLabels": {_PROBE: self._name}},
            "rules": [
                {"apiGroups": [LEASE.group], "apiVersions": ["v1"], "resources": ["leases"], "operations": ["CREATE"]}
            ],
        }
        self._clean_up.callback(
            self._admin.delete, self._admin.create(kind.new(self._name, webhooks=[probe, *entries]))
        )
        lease = LEASE.new(self._name, namespace="default", metadata={"labels": {_PROBE: self._name}})

        def is_in_effect() -> bool:
            with suppress(ApiError):  # one of the operator's functions may refuse it
                self._admin.create(lease, dry_run=True)
            return was_called.is_set()

        wait_for(is_in_effect, f"the API server to use the {kind.name}")

    def _serve(self, path: str, function: Callable[[AdmissionRequest], None], *, mutating: bool) -> Json:
        own_path = f"/{self._name}{path}"
        # The server goes on calling for a moment after the configuration is deleted, when the next test may have begun.
        self._clean_up.callback(self._server.serve, own_path, Webhook(path, lambda request: None, False).answer)
        return self._server.serve(own_path, Webhook(path, function, mutating).answer)
