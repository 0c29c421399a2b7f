"""Finds containers that still run with older data from a ConfigMap or a Secret that the controller has written."""

from collections.abc import Iterator
from typing import NamedTuple

from kit.objects import Object
from kit.objects.codec import Json
from kit.testing.explorer.snapshot import Snapshot
from kit.testing.explorer.steps import signature

PLAIN_MOUNT = "a mounted volume"  # the kubelet updates its files, so a restart may not be needed
_Configs = dict[str, Json]  # the data of ConfigMaps and Secrets, by their titles


class Use(NamedTuple):
    """One way in which a container reads a ConfigMap or a Secret. With no `keys`, it reads all of them."""

    config: str
    keys: tuple[str, ...]
    way: str


class StaleUse(NamedTuple):
    pod: str
    config: str
    key: str
    way: str


def stale_uses(snapshot: Snapshot) -> list[StaleUse]:
    now, found = _configs(snapshot), []
    at_start = _configs_at_each_start(snapshot) if now else {}
    for pod, container, container_id in _running(snapshot):
        for use in _uses(pod, container):
            if use.config in now:
                changed = _changed_keys(use, at_start[container_id], now)
                found += [StaleUse(str(pod), use.config, key, use.way) for key in changed]
    return found


def restarted_for(before: Snapshot, after: Snapshot) -> set[tuple[str, str]]:
    """Each ConfigMap or Secret, with a key, whose change alone has made the controller restart the Pods."""
    old, new = _configs(before), _configs(after)
    if old == new:
        return set()
    earlier, later = (sorted(signature(each) for _, each, _ in _running(it)) for it in (before, after))
    ids = [{container_id for _, _, container_id in _running(each)} for each in (before, after)]
    if earlier != later or ids[0] & ids[1]:
        return set()
    uses = (use for pod, container, _ in _running(before) for use in _uses(pod, container))
    changed = {
        (use.config, key)
        for use in uses
        if use.config in old and use.config in new
        for key in _changed_keys(use, old, new)
    }
    return changed - {(each.config, each.key) for each in stale_uses(after)}


def _changed_keys(use: Use, old: _Configs, new: _Configs) -> list[str]:
    before, after = old.get(use.config, {}), new.get(use.config, {})
    return [key for key in use.keys or before | after if before.get(key) != after.get(key)]


def _configs(snapshot: Snapshot) -> _Configs:
    stored = (each for each in snapshot.stored if each.served.place in ("/configmaps", "/secrets"))
    return {str(each.obj): _data(each.obj) for each in stored if snapshot.is_written(each)}


def _data(config: Object) -> Json:
    return {**(config.get("data") or {}), **(config.get("binaryData") or {})}


def _configs_at_each_start(snapshot: Snapshot) -> dict[str, _Configs]:
    """By the container's id, which is new after each restart."""
    configs: _Configs = {}
    found: dict[str, _Configs] = {}
    for _, place, old, new in snapshot.history:
        if place in ("/configmaps", "/secrets") and (either := new or old):
            configs = configs | {str(either.obj): _data(new.obj) if new else {}}
        elif place == "/pods" and new:
            for status in (new.obj.get("status") or {}).get("containerStatuses") or ():
                found.setdefault(status.get("containerID", ""), configs)
    return found


def _running(snapshot: Snapshot) -> Iterator[tuple[Object, Json, str]]:
    for pod in (each.obj for each in snapshot.stored if each.served.place == "/pods" and not each.obj.deleting):
        statuses = {each["name"]: each for each in (pod.get("status") or {}).get("containerStatuses") or ()}
        for container in pod["spec"]["containers"]:
            if "running" in (status := statuses.get(container["name"], {})).get("state", ()):
                yield pod, container, status.get("containerID", "")


def _uses(pod: Object, container: Json) -> Iterator[Use]:
    def title(kind: str, reference: Json) -> str:
        return f"{kind} {pod.namespace}/{reference.get('name') or reference.get('secretName')}"

    volumes = {each["name"]: each for each in pod["spec"].get("volumes") or ()}
    for kind, field in (("ConfigMap", "configMap"), ("Secret", "secret")):
        for each in container.get("env") or ():
            if reference := (each.get("valueFrom") or {}).get(f"{field}KeyRef"):
                yield Use(title(kind, reference), (reference["key"],), "env")
        for each in container.get("envFrom") or ():
            if reference := each.get(f"{field}Ref"):
                yield Use(title(kind, reference), (), "envFrom")
        for mount in container.get("volumeMounts") or ():
            volume, part = volumes.get(mount["name"], {}), mount.get("subPath")
            for source in (volume, *((volume.get("projected") or {}).get("sources") or ())):
                if reference := source.get(field):
                    keys = {each["path"]: each["key"] for each in reference.get("items") or ()}
                    used = (keys.get(part, part),) if part else tuple(keys.values())
                    yield Use(title(kind, reference), used, "subPath" if part else PLAIN_MOUNT)
