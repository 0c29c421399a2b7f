"""The state of a run in a form that is equal for two runs that ended equally well."""

import re
from collections.abc import Iterable, Mapping
from typing import Any

from kit.objects import Object
from kit.objects.codec import Json, decode, encode
from kit.testing.fake.storage import Revision
from kit.testing.simulation.environment import TIME, Environment
from kit.testing.simulation.masks import OUTSIDE, Mask

A_TIME = "(a time)"
GONE = "(gone)"
_UID = rb"[0-9a-f]{8}-0000-4000-[89]000-[0-9a-f]{12}"
_ADDRESS = rb"(?<![\d.])10\.\d+\.\d+\.\d+"
# Each with a part that all its matches have. To look for that first is much faster.
_GENERATED = {b"-0000-4000-": re.compile(_UID), b"T": TIME, b"10.": re.compile(_ADDRESS)}
_OBSERVED = re.compile(rb'("observedGeneration":)(\d+)')
_NODE_PORTS = [Mask("Service:spec.ports.nodePort"), Mask("Service:spec.healthCheckNodePort")]
_BY_SERVER = ("uid", "resourceVersion", "generation", "creationTimestamp")
# What the workload controllers count or remember tells only by which way a workload came to its state.
_WORKLOADS = ("Deployment", "StatefulSet", "DaemonSet", "Job", "Pod", "PersistentVolumeClaim", "ReplicaSet")
_WORKLOAD_STATUS = ("replicas", "readyReplicas", "updatedReplicas", "numberReady", "active", "succeeded", "phase")
_REVISION = "deployment.kubernetes.io/revision"


class Meanings:
    """Replaces what a cluster generates (UIDs, names, addresses and times) with what it stands for.

    `words` has further replacements, which are made only for whole words.
    """

    def __init__(
        self, history: Iterable[Revision], live: Iterable[Object], words: Mapping[bytes, bytes] | None = None
    ) -> None:
        self._words = words or {}
        self._exact: dict[bytes, bytes] = {}
        self._parts: dict[bytes, bytes] = {}
        objects = {obj.uid: obj for obj in live}
        for revision in history:
            if revision.new is None or revision.new.is_event:
                continue
            obj = revision.new.obj
            if revision.place in ("/pods", "/services") and (address := _address_of(obj)):
                self._exact[address] = GONE.encode()
            if revision.old is None:
                self._parts[obj.uid[:8].encode()] = GONE.encode()  # a name is often made from the start of a UID
                if is_generated(obj):
                    mark = "*" if obj.uid in objects else GONE
                    self._parts[obj.name.encode()] = (obj.metadata["generateName"] + mark).encode()
        for obj in objects.values():
            self._exact[obj.uid.encode()] = self._parts[obj.uid[:8].encode()] = f"the uid of {obj}".encode()
            if address := _address_of(obj):
                self._exact[address] = f"the address of {obj}".encode()

    def of_text(self, text: bytes) -> bytes:
        for sign, pattern in _GENERATED.items():
            text = pattern.sub(self._meaning, text) if sign in text else text
        for part, meaning in self._parts.items():
            if part in text:
                text = text.replace(part, meaning)
        for word in sorted(self._words, key=len, reverse=True):
            text = re.sub(rb"(?<![\w-])%s(?![\w-])" % re.escape(word), self._words[word], text)
        return text

    def of_object(self, obj: Object) -> Json:
        """It also leaves out versions and generations, and any order that tells only who came first."""
        metadata = {name: value for name, value in obj.metadata.items() if name not in _BY_SERVER}
        content = {name: value for name, value in obj.items() if name not in ("apiVersion", "kind")}
        content["metadata"] = metadata
        if "finalizers" in metadata:
            metadata["finalizers"] = sorted(metadata["finalizers"])
        if "ownerReferences" in metadata:
            metadata["ownerReferences"] = sorted(obj.owner_references, key=lambda each: (each["kind"], each["name"]))
        if isinstance(status := obj.get("status"), dict) and isinstance(conditions := status.get("conditions"), list):
            content["status"] = status | {"conditions": sorted(conditions, key=lambda each: str(each.get("type")))}
        current = b"%d" % obj.generation
        text = _OBSERVED.sub(lambda at: at[1] + (b'"current"' if at[2] == current else b'"old"'), encode(content))
        meant: Json = decode(self.of_text(text))
        return meant

    def _meaning(self, found: re.Match[bytes]) -> bytes:
        text = found[0]
        return self._exact.get(text) or (A_TIME.encode() if b":" in text else GONE.encode() if b"-" in text else text)


def is_generated(obj: Object) -> bool:
    prefix = obj.metadata.get("generateName")
    # A StatefulSet's Pods have a prefix too, although their names are fixed.
    return bool(prefix and obj.name.startswith(prefix[:58]) and len(obj.name) >= len(prefix[:58]) + 5)


def end_state(environment: Environment, masks: Iterable[Mask]) -> Json:
    """By kind and key. Of what the stand-ins for workloads have made, only the claims count."""
    storage, stand_ins = environment.storage, environment.stand_ins
    objects = [each.obj for each in storage.by_uid.values() if not each.is_event]
    meanings = Meanings(storage.since(1), objects)
    if stand_ins:
        kept = (obj for obj in objects if obj["kind"] == "PersistentVolumeClaim" or not stand_ins.has_made(obj.uid))
        objects = [_without_past(obj) if obj["kind"] in _WORKLOADS else obj for obj in kept]
    parts: list[tuple[str, str, Any]] = [(obj["kind"], obj.key, meanings.of_object(obj)) for obj in objects]
    if environment.outside_state is not None:
        parts.append((OUTSIDE, "", decode(meanings.of_text(environment.outside_state))))
    found: dict[str, list[Any]] = {}
    for kind, key, value in parts:
        for mask in (*masks, *_NODE_PORTS):
            value = mask.hide(kind, value)
        if value is not None:
            found.setdefault(meanings.of_text(f"{kind} {key}".strip().encode()).decode(), []).append(value)
    return {
        title: sorted(values, key=lambda each: encode(each, sort=True)) if values[1:] else values[0]
        for title, values in found.items()
    }


def _address_of(obj: Object) -> bytes | None:
    holder = obj.get("status") if obj["kind"] == "Pod" else obj.get("spec") if obj["kind"] == "Service" else None
    address = holder and (holder.get("podIP") or holder.get("clusterIP"))
    return address.encode() if address else None


def _without_past(workload: Object) -> Object:
    status = {name: value for name, value in (workload.get("status") or {}).items() if name in _WORKLOAD_STATUS}
    annotations = {name: value for name, value in workload.annotations.items() if name != _REVISION}
    return Object(workload, metadata=workload.metadata | {"annotations": annotations}, status=status)
