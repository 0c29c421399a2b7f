"""Computes a pool's revision hash, which changes when the pool's idle Pods would differ."""

import msgspec

from controllers.sandbox.env.content_cache import cached_by_content
from controllers.sandbox.env.spec import TIMEOUTS
from controllers.sandbox.fields import dig, main_container
from controllers.sandbox.kinds import HASH_LABEL, Json
from kit.objects import deep_copy

_IGNORED = ("replicas", "templateName", "maxUnavailable", *TIMEOUTS)


def revision_hash(spec: Json) -> str:
    spec = deep_copy({name: value for name, value in spec.items() if name not in _IGNORED})
    if isinstance(metadata := dig(spec, "template", "metadata"), dict):
        if isinstance(metadata.get("labels"), dict):
            metadata["labels"].pop(HASH_LABEL, None)
        if not metadata.get("labels"):
            metadata.pop("labels", None)
    if isinstance(spec.get("template"), dict) and not metadata:
        spec["template"].pop("metadata", None)
    policy = spec.setdefault("podCreationImagePolicy", "IdleImage")
    if policy == "IdleImage" and spec.get("idleImage") and (container := main_container(spec)) is not None:
        container["image"] = spec["idleImage"]
    return _fnv1a(msgspec.json.encode(spec, order="sorted"))


# Looping over bytes is slow, and many specs give the same bytes once the fields that the hash ignores are removed.
@cached_by_content
def _fnv1a(data: bytes) -> str:
    value = 0x811C9DC5
    for byte in data:
        value = ((value ^ byte) * 0x01000193) & 0xFFFFFFFF
    return f"{value:08x}"
