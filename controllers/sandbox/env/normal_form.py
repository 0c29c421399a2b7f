"""Normalizes a pool's spec, so that a render can be compared with a snapshot that Agent-Sandbox has written.

Agent-Sandbox decodes a template into Go structs and encodes those again. That adds nulls and empty structs, drops zero
values and rewrites quantities and durations, but it does not change what a Pod would be.
"""

from contextlib import suppress
from typing import Any

from controllers.sandbox.env.pool_spec import DEFAULT_MAX_UNAVAILABLE
from controllers.sandbox.env.spec import RENDERED_FIELDS, TIMEOUTS
from controllers.sandbox.fields import dig
from controllers.sandbox.kinds import HASH_LABEL, Json
from kit.objects import canonical_quantity, parse_duration, without_nulls

# For these fields, `false` and `0` mean the same as no value. For others, such as `runAsUser`, they do not.
_ZERO_IS_UNSET = frozenset(
    {
        *("hostNetwork", "hostPID", "hostIPC", "hostPort", "stdin", "stdinOnce", "tty"),
        *("initialDelaySeconds", "timeoutSeconds", "periodSeconds", "successThreshold", "failureThreshold"),
        *("readOnly", "partition", "chapAuthDiscovery", "chapAuthSession", "sslEnabled"),
        *("enabled", "disableEgress", "allowPrivateNetworks"),
    }
)
# For these fields, an empty value does not mean the same as no value. An empty selector matches everything.
_EMPTY_IS_SET = frozenset({"labelSelector", "namespaceSelector", "selector", "storageClassName", "egress"})
# The keys of these maps are the user's own, so no rule about a field's name applies to them.
_FREE_MAPS = frozenset(
    {"labels", "annotations", "nodeSelector", "matchLabels", "volumeAttributes", "options", "config"}
)
_QUANTITY_MAPS = frozenset({"limits", "requests", "overhead"})
_DURATIONS = frozenset({*TIMEOUTS, "caCertTTL"})


def normal_form(spec: Json) -> Json:
    """Return a normalized copy of the fields that rendering sets, without `replicas` and the hash label."""
    fields: Json = without_nulls({name: spec.get(name) for name in RENDERED_FIELDS})
    if isinstance(labels := dig(fields, "template", "metadata", "labels"), dict):
        labels.pop(HASH_LABEL, None)
    defaults = {"podCreationImagePolicy": "IdleImage", "maxUnavailable": DEFAULT_MAX_UNAVAILABLE}
    normal: Json = defaults | _normal("", fields)
    for runtime in normal.get("runtimes", ()):
        runtime.setdefault("protocol", "TCP")
    return normal


def _normal(name: str, value: Any) -> Any:
    if isinstance(value, list):
        return [_normal("", item) for item in value]
    if isinstance(value, dict) and name in _QUANTITY_MAPS:
        return {key: canonical_quantity(amount) for key, amount in value.items()}
    if isinstance(value, dict) and name not in _FREE_MAPS:
        fields = ((key, _normal(key, inner)) for key, inner in value.items())
        return {key: inner for key, inner in fields if not _is_unset(key, inner)}
    if name in ("sizeLimit", "divisor"):
        return canonical_quantity(value)
    if name in _DURATIONS:
        with suppress(ValueError):
            return round(parse_duration(value), 9)
    return value


def _is_unset(name: str, value: Any) -> bool:
    if name == "divisor":
        return bool(value == "0")
    return not value if name in _ZERO_IS_UNSET else value in ("", [], {}) and name not in _EMPTY_IS_SET
