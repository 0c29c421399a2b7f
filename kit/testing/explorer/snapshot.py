"""The cluster, the outside system and the controller's health, at one moment when everything is at rest."""

import functools
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from kit.client import Request
from kit.lifecycle import LAST_APPLIED_ANNOTATION
from kit.objects import Object
from kit.objects.codec import decode, encode
from kit.objects.crd.structural import ANYTHING, Schema, parts_of
from kit.operator.children import SPARED
from kit.operator.marks import CREATED_ONCE
from kit.testing.fake import ownership
from kit.testing.fake.storage import Revision, Stored
from kit.testing.simulation.end_state import A_TIME, Meanings
from kit.testing.simulation.masks import OUTSIDE, Mask
from kit.testing.simulation.strict_rules import Violation
from kit.testing.sync_log import SyncOutcome

CLAIM = "PersistentVolumeClaim"
# The names of fields. A list's item is a step in brackets, such as `[0]` or `[name=web]`.
LeafPath = tuple[str, ...]
Leaves = dict[LeafPath, Any]
# Conditions are judged as health. A finalizer that is left over shows when the object is deleted.
_NOT_COMPARED = (("status", "conditions"), ("metadata", "finalizers"), ("metadata", "ownerReferences"))


class FlatObject(NamedTuple):
    """One object, or the outside system. `written` has the paths of the leaves that the controller has written."""

    kind: str
    leaves: Leaves
    written: frozenset[LeafPath]
    is_child: bool = False
    is_left_out: bool = False  # of the rules drift, history and leak


@dataclass(frozen=True, eq=False)
class Snapshot:
    """The Warnings and `activity` cover the time since the last snapshot. The other records cover the whole run."""

    stored: list[Stored]
    history: list[Revision]
    outside: bytes | None
    outside_ids: dict[bytes, bytes]  # each with what it stands for
    managers: frozenset[str]  # the controller's field managers
    children: dict[str, Request]  # by UID: the request with which the controller has created the object
    only_created: frozenset[str]  # the UIDs of the objects that were only ever applied with `create_only`
    masks: Sequence[Mask]
    syncs: list[SyncOutcome]  # the last syncs that failed, or had a write refused
    violations: list[Violation]
    has_warned: bool
    own_warnings: frozenset[str]  # the reasons of the Warnings that the controller has chosen to record
    activity: frozenset[str]  # the controller's reads, writes, commands, outside calls, timers and Events
    deleted: list[Object]  # as `Environment.deleted`
    deleted_claims: frozenset[str]  # the titles of all claims that the controller has deleted
    story_length: int

    @functools.cached_property
    def objects(self) -> list[Object]:
        return [each.obj for each in self.stored]

    @functools.cached_property
    def claims(self) -> set[str]:
        """The titles of the claims that are not being deleted."""
        return {str(obj) for obj in self.objects if obj["kind"] == CLAIM and not obj.deleting}

    @functools.cached_property
    def entries(self) -> dict[str, FlatObject]:
        """By title: the outside system, and each object but the Pods that the controller has not touched."""
        groups: dict[str, list[FlatObject]] = {}
        for stored in self.stored:
            if entry := self._entry(stored):
                groups.setdefault(self.title(stored.obj), []).append(entry)
        found = {}
        for title, group in groups.items():  # objects with generated names share a title
            for number, entry in enumerate(sorted(group, key=lambda each: str(each.leaves)) if group[1:] else group):
                found[f"{title} (number {number + 1})" if number else title] = entry
        if self.outside is not None:
            leaves = dict(_outside_leaves(self._masked(OUTSIDE, decode(self._meanings.of_text(self.outside))), ()))
            found[OUTSIDE] = FlatObject(OUTSIDE, leaves, frozenset(leaves))
        return found

    def title(self, obj: Object) -> str:
        return self._meanings.of_text(str(obj).encode()).decode()

    def is_written(self, stored: Stored) -> bool:
        """Whether the controller has made this object, or owns a field of it."""
        return stored.obj.uid in self.children or any(each.name in self.managers for each in stored.owners)

    def is_left_out(self, obj: Object) -> bool:
        return obj.kind in SPARED or CREATED_ONCE in obj.annotations or obj.uid in self.only_created

    @functools.cached_property
    def _meanings(self) -> Meanings:
        return Meanings(self.history, self.objects, self.outside_ids)

    def _entry(self, stored: Stored) -> FlatObject | None:
        obj, is_child = stored.obj, stored.obj.uid in self.children
        is_of_workload = obj["kind"] in ("Pod", "ReplicaSet") and not is_child and bool(obj.owner_references)
        if is_of_workload and not self.is_written(stored):
            return None
        owned = frozenset().union(*(paths for each, paths in stored.owners.items() if each.name in self.managers))
        if (content := self._masked(obj["kind"], self._meanings.of_object(obj))) is None:
            return None
        leaves, written = {}, set()
        for path, value, owned_as in _leaves(content, stored.served.schema, (), ()):
            leaves[path] = value
            if owned_as in owned:
                written.add(path)
        is_left_out = is_of_workload or self.is_left_out(obj) or (is_child and has_run_to_its_end(obj))
        return FlatObject(obj["kind"], leaves, frozenset(written), is_child, is_left_out)

    def _masked(self, kind: str, value: Any) -> Any:
        for mask in self.masks:
            value = mask.hide(kind, value)
        return value


def has_run_to_its_end(obj: Object) -> bool:
    """A finished Job or Pod is a record of something that was done once, and not a part of the desired state."""
    status = obj.get("status") or {}
    if obj["kind"] == "Job":
        return any(each["type"] in ("Complete", "Failed") for each in status.get("conditions") or ())
    return obj["kind"] == "Pod" and status.get("phase") == "Succeeded"


def leaf_text(path: LeafPath) -> str:
    steps = (
        step if step[:1] == "[" else f".{step}" if re.fullmatch(r"[\w-]+", step) else f'["{step}"]' for step in path
    )
    return "".join(steps).removeprefix(".")


def _leaves(
    value: Any, schema: Schema, path: LeafPath, owned_as: ownership.Path
) -> Iterator[tuple[LeafPath, Any, ownership.Path]]:
    """Each with the path under which `managedFields` would list it."""
    # A lifecycle handler's note of the last applied spec is a record, which a crash may rightly leave out of date.
    if path in _NOT_COMPARED or (len(path) == 3 and path[2].endswith(LAST_APPLIED_ANNOTATION)):
        return
    parts = parts_of(value, schema) if isinstance(value, dict | list) else None
    if parts is None:
        yield from ((inner_path, leaf, owned_as) for inner_path, leaf in _plain_leaves(value, path))
        return
    for key, (inner, inner_schema) in parts.items():
        step = key[2:] if key[0] == "f" else "[" + key[2:].strip("{}").replace('":', "=").replace('"', "") + "]"
        yield from _leaves(inner, inner_schema or ANYTHING, (*path, step), (*owned_as, key))


def _plain_leaves(value: Any, path: LeafPath) -> Iterator[tuple[LeafPath, Any]]:
    """An empty value counts as absent, and so does a time."""
    if isinstance(value, dict):
        for name, inner in value.items():
            yield from _plain_leaves(inner, (*path, name))
    elif isinstance(value, list):
        for index, item in enumerate(value):
            yield from _plain_leaves(item, (*path, f"[{index}]"))
    elif value not in (None, A_TIME):
        yield path, value


def _outside_leaves(value: Any, path: LeafPath) -> Iterator[tuple[LeafPath, Any]]:
    """A list's order tells only what was made first, so each item is known by its content. An empty entry counts."""
    if isinstance(value, dict) and value:
        for name, inner in value.items():
            yield from _outside_leaves(inner, (*path, name))
    elif isinstance(value, list) and value:
        texts = [encode(item, sort=True).decode() for item in value]
        yield from (((*path, f"[{text}]"), texts.count(text)) for text in texts)
    elif path[1:] or value not in ({}, []):
        yield path, value
