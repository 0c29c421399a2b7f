"""The admission and conversion webhooks of one process, by their paths."""

import re
from collections.abc import Mapping
from typing import Any

from kit.informers import InformerFactory
from kit.kinds import CUSTOM_RESOURCE_DEFINITION, MUTATING_WEBHOOK_CONFIGURATION, VALIDATING_WEBHOOK_CONFIGURATION
from kit.manager.serving.admission import Webhook
from kit.manager.serving.conversion import ConversionWebhook
from kit.objects import Kind, Object
from kit.objects.crd.conversion import Conversion, conversion_of
from kit.objects.object import qualified_name
from kit.runtime import Clock
from kit.runtime.facade import core_of


class WebhookSet:
    def __init__(self) -> None:
        self.by_path: dict[str, Webhook | ConversionWebhook] = {}
        self._conversions: dict[str, Conversion] = {}  # by the name of the CRD

    def add(self, webhook: Webhook) -> None:
        path = webhook.path
        if not re.fullmatch(r"(/[a-z0-9]([-a-z0-9.]*[a-z0-9])?)+", path):
            raise ValueError(f"a webhook's path is like /validate-widget, with only lower-case DNS names, not {path!r}")
        if path in self.by_path:
            raise ValueError(f"the manager already has a webhook at {path}")
        self.by_path[path] = webhook

    def add_conversion(self, crd: Mapping[str, Any], clock: Clock) -> None:
        if not isinstance(crd, Mapping) or (conversion := conversion_of(crd)) is None:
            raise ValueError(
                f"{Object(crd) if isinstance(crd, Mapping) else crd} has no conversion functions; "
                "pass the `crd` of a CustomResource that has versions=[Version(...)]"
            )
        # Several kinds may share a path, and several operators in one process may name the same kind.
        webhook = self.by_path.setdefault(conversion.path, ConversionWebhook(conversion, clock))
        if isinstance(webhook, Webhook):
            raise ValueError(f"the manager already has a webhook at {conversion.path}")
        webhook.add(conversion)
        self._conversions[Object(crd).name] = conversion

    def converts(self, kind: Kind) -> bool:
        return any(qualified_name(each.hub) == qualified_name(kind) for each in self._conversions.values())

    def paths_by_caller(self, configuration_name: str) -> dict[tuple[Kind, str], list[str]]:
        """The paths that each webhook configuration or CRD should call, by its kind and name."""
        found = {(CUSTOM_RESOURCE_DEFINITION, name): [each.path] for name, each in self._conversions.items()}
        for path, webhook in self.by_path.items():
            if isinstance(webhook, Webhook):
                kind = MUTATING_WEBHOOK_CONFIGURATION if webhook.mutating else VALIDATING_WEBHOOK_CONFIGURATION
                found.setdefault((kind, configuration_name), []).append(path)
        return found


class DeclaredWebhooks:
    """An `Operator` is given only the informers, so it leaves its webhooks with them, for the manager to serve."""

    def __init__(self) -> None:
        self.admission: list[Webhook] = []
        self.converting_crds: list[Object] = []


def declared_webhooks(informers: InformerFactory) -> DeclaredWebhooks:
    return core_of(informers).singleton(DeclaredWebhooks)
