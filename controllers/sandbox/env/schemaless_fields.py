"""Finds misspelt fields in the maps whose unknown fields the CRDs keep, by comparing them with Agent-Sandbox's.

The types here are in no installed CRD, so that the API server keeps fields that a later Agent-Sandbox adds.
"""

import functools
from collections.abc import Iterator
from typing import Any

from msgspec import Struct, field

from controllers.sandbox import types
from controllers.sandbox.env.spec_parts import FieldPath, Part, env_spec, groups_of, members_of
from controllers.sandbox.fields import dig
from controllers.sandbox.kinds import ENV, Json
from kit.objects import CrdSchema, custom_resource_definition


class _Fields(Struct, rename="camel"):
    pass


class _Gateway(_Fields):
    enabled: bool | None = None


class _Envd(_Fields):
    verbose: bool | None = None


class _Egress(_Fields):
    allowed_domains: list[str] | None = None
    allowed_cidrs: list[str] | None = field(default=None, name="allowedCIDRs")
    denied_cidrs: list[str] | None = field(default=None, name="deniedCIDRs")


class _SecretInjection(_Fields):
    credentials: list[Any] | None = None
    rules: list[Any] | None = None
    ca_cert_ttl: str | None = field(default=None, name="caCertTTL")


class _NetworkPolicy(_Fields):
    disable_egress: bool | None = None
    egress: _Egress | None = None
    allow_private_networks: bool | None = None
    secret_injection: _SecretInjection | None = None


class _Maps(_Fields):
    gateway: _Gateway | None = None
    network_policy: _NetworkPolicy | None = None
    envd: _Envd | None = None
    scale_up_policy: types.ScaleUpPolicy | None = None
    scale_down_policy: types.ScaleDownPolicy | None = None


def schemaless_problems(env: Json, cluster_id: str) -> Iterator[tuple[FieldPath, str]]:
    """Yield the path and the cause of each unknown field, and of each value of a wrong type, in those maps."""
    places: list[tuple[Part, tuple[str, ...], tuple[str, ...]]]
    places = [(env_spec(env), ("overrides",), ("gateway", "networkPolicy", "envd"))]
    places += [(member, ("spec",), ("gateway", "networkPolicy")) for member in members_of(env, cluster_id)]
    places += [(group, (), ("scaleUpPolicy", "scaleDownPolicy")) for group in groups_of(env)]
    for part, steps, names in places:
        if maps := {name: value for name in names if (value := dig(part.value, *steps, name))}:
            for path, cause in _schema().problems(ENV.new("any", spec=maps)):
                yield (*part.path, *steps, *path[1:]), cause


@functools.cache
def _schema() -> CrdSchema:
    return CrdSchema(custom_resource_definition(ENV, plural="sandboxenvs", spec=_Maps))
