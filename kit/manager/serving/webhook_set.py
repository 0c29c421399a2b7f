"""The webhooks of one process, by their paths."""

import re

from kit.informers import InformerFactory
from kit.kinds import MUTATING_WEBHOOK_CONFIGURATION, VALIDATING_WEBHOOK_CONFIGURATION
from kit.manager.serving.admission import Webhook
from kit.objects import Kind
from kit.runtime.facade import core_of


class WebhookSet:
    def __init__(self) -> None:
        self.by_path: dict[str, Webhook] = {}

    def add(self, webhook: Webhook) -> None:
        path = webhook.path
        if not re.fullmatch(r"(/[a-z0-9]([-a-z0-9.]*[a-z0-9])?)+", path):
            raise ValueError(f"a webhook's path is like /validate-widget, with only lower-case DNS names, not {path!r}")
        if path in self.by_path:
            raise ValueError(f"the manager already has a webhook at {path}")
        self.by_path[path] = webhook

    def paths_by_caller(self, configuration_name: str) -> dict[tuple[Kind, str], list[str]]:
        """The paths that each webhook configuration or CRD should call, by its kind and name."""
        found: dict[tuple[Kind, str], list[str]] = {}
        for path, webhook in self.by_path.items():
            kind = MUTATING_WEBHOOK_CONFIGURATION if webhook.mutating else VALIDATING_WEBHOOK_CONFIGURATION
            found.setdefault((kind, configuration_name), []).append(path)
        return found


def declared_webhooks(informers: InformerFactory) -> WebhookSet:
    """An `Operator` is given only the informers, so it leaves its webhooks with them, for the manager to serve."""
    return core_of(informers).singleton(WebhookSet)
