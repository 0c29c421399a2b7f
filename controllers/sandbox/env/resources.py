"""Converts a container's resources to the form that an env's status reports."""

import re
from typing import Any

import msgspec

from controllers.sandbox.fields import dig
from controllers.sandbox.kinds import Json
from kit.objects import canonical_quantity

_QUANTITY = re.compile(r"[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?")
# The status repeats the resources for each member, and the whole env has to fit in etcd.
_MOST_BYTES = 1024


def reported_resources(resources: Any) -> Json | None:
    """Return the valid parts of `resources`, with each quantity as a string, or `None` if there is nothing to report.

    Nothing validates a Pod template, but Agent-Sandbox's CRD validates this copy of its resources. A single invalid
    value would make the API server refuse the whole status, and an unknown field would be pruned after each write.
    """
    if not isinstance(resources, dict):
        return None
    reported: Json = {}
    for name in ("limits", "requests"):
        if isinstance(amounts := resources.get(name), dict):
            texts = {key: _as_text(amount) for key, amount in amounts.items()}
            reported[name] = {key: text for key, text in texts.items() if _QUANTITY.fullmatch(text)}
    if isinstance(claims := resources.get("claims"), list):
        valid = [
            {name: value for name in ("name", "request") if isinstance(value := dig(each, name), str)}
            for each in claims
        ]
        reported["claims"] = list({each["name"]: each for each in valid if "name" in each}.values())
    return reported if len(msgspec.json.encode(reported)) <= _MOST_BYTES else None


def _as_text(amount: Any) -> str:
    return amount if isinstance(amount, str) else str(canonical_quantity(amount))
