"""The state of a run in a form that is equal for two runs that ended equally well."""

import re
from collections.abc import Iterable
from typing import Any

from kit.objects import Object
from kit.objects.codec import Json, decode, encode
from kit.testing.fake.storage import Storage

OUTSIDE = "outside"
_UID = rb"[0-9a-f]{8}-0000-4000-8000-[0-9a-f]{12}"
_TIME = rb"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(?:\.\d+)?(?:Z|[+-]\d\d:\d\d)"
_GENERATED = re.compile(_UID + b"|" + _TIME)
_OBSERVED = re.compile(rb'("observedGeneration":)(\d+)')
_BY_SERVER = ("uid", "resourceVersion", "generation", "creationTimestamp")
_MASK = re.compile(r"(?:(\w+):)?((?:\.?(?:[^.\[\]:]+|\[[^\]]+\]))*)")


class Mask:
    """`status.note`, `Widget:metadata.annotations[a.example/b]`, `ConfigMap:` or `outside:buckets.*.made`."""

    def __init__(self, text: str) -> None:
        found = _MASK.fullmatch(text)
        if not (found and text):
            raise ValueError(f"{text!r} is not a mask, such as status.note or Widget:metadata.labels[a.example/b]")
        self.kind = found[1]
        self.path = [bracketed or plain for bracketed, plain in re.findall(r"\[([^\]]+)\]|([^.\[\]]+)", found[2])]

    def hide(self, kind: str, value: Any) -> Any:
        return _without(value, self.path) if self.kind == kind or (not self.kind and kind != OUTSIDE) else value


def _without(value: Any, path: list[str]) -> Any:
    if not path:
        return None
    if isinstance(value, list):
        return [_without(item, path) for item in value]
    if not isinstance(value, dict):
        return value
    hidden = {name: _without(inner, path[1:]) for name, inner in value.items() if path[0] in ("*", name)}
    return {name: inner for name, inner in (value | hidden).items() if name not in hidden or inner not in (None, {})}


def end_state(storage: Storage, outside: bytes | None, masks: Iterable[Mask]) -> Json:
    """By kind and key. UIDs, generated names, times and generations are replaced by what they mean."""
    objects = [each.obj for each in storage.by_uid.values() if not each.is_event]
    everything = [revision.new.obj for revision in storage.since(1) if revision.new and not revision.old]
    names = {
        obj.name.encode(): (prefix + ("*" if obj.uid in storage.by_uid else "(gone)")).encode()
        for obj in everything
        if (prefix := obj.metadata.get("generateName")) and obj.name.startswith(prefix[:58])
    }
    uids = {obj.uid.encode(): f"the uid of {obj['kind']} {obj.key}".encode() for obj in objects}
    # A name is often made from the start of a UID.
    names |= {
        obj.uid[:8].encode(): uids.get(obj.uid.encode(), b"(gone)") for obj in everything if obj["kind"] != "Event"
    }

    def plain(text: bytes) -> bytes:
        text = _GENERATED.sub(lambda found: uids.get(found[0], b"(a time)" if b":" in found[0] else b"(gone)"), text)
        for name, meaning in names.items():
            text = text.replace(name, meaning)
        return text

    parts = [(obj["kind"], obj.key, _of_object(obj)) for obj in objects]
    found: dict[str, list[Any]] = {}
    for kind, key, text in parts + ([] if outside is None else [(OUTSIDE, "", outside)]):
        value = decode(plain(text))
        for mask in masks:
            value = mask.hide(kind, value)
        if value is not None:
            found.setdefault(plain(f"{kind} {key}".strip().encode()).decode(), []).append(value)
    return {
        title: sorted(values, key=lambda each: encode(each, sort=True)) if values[1:] else values[0]
        for title, values in found.items()
    }


def _of_object(obj: Object) -> bytes:
    metadata = {name: value for name, value in obj.metadata.items() if name not in _BY_SERVER}
    content = {name: value for name, value in obj.items() if name not in ("apiVersion", "kind")} | {
        "metadata": metadata
    }
    # The order of these tells only who came first.
    if "finalizers" in metadata:
        metadata["finalizers"] = sorted(metadata["finalizers"])
    if "ownerReferences" in metadata:
        metadata["ownerReferences"] = sorted(obj.owner_references, key=lambda each: (each["kind"], each["name"]))
    if isinstance(status := obj.get("status"), dict) and isinstance(conditions := status.get("conditions"), list):
        content["status"] = status | {"conditions": sorted(conditions, key=lambda each: str(each.get("type")))}
    current = b"%d" % obj.generation
    return _OBSERVED.sub(lambda found: found[1] + (b'"current"' if found[2] == current else b'"old"'), encode(content))
