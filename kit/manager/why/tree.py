"""The tree of what an object owns and reads, as far as the caches and its last sync tell."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from kit.controller.records.sentences import read_text
from kit.controller.records.sync_record import Read
from kit.informers.owner_marks import OwnerMarks, owner_marks
from kit.informers.shared_informer import SharedInformer
from kit.manager.why.report import Node
from kit.objects import Kind
from kit.objects.object import qualified_name, split_key
from kit.objects.owners import MADE_FOR

DEEPEST = 4
CHILDREN_SHOWN = 20  # of one object
MOST_NODES = 200


_MADE_FOR = MADE_FOR.encode()


class _Child(NamedTuple):
    title: str
    uid: str
    is_deleting: bool


def tree_of(kind: Kind, key: str, uid: str, informers: Iterable[SharedInformer], reads: Iterable[Read]) -> Node:
    """`uid` is empty for an object that is not cached."""
    root = Node(f"{kind.name} {key}")
    if uid:
        _grow(root, uid, _by_owner(f"{qualified_name(kind)}/{key}", split_key(key)[0], uid, informers))
    known = {root.title, *(each.title for each in root.children)}
    for read in dict.fromkeys(reads):
        title = f"{read.kind} {read.key}" if read.key else read_text(read)
        if title not in known and read.by != ("owner",):
            root.children.append(Node(title, "reads", "absent" if read.key and not read.found else ""))
    return root


def _by_owner(stamp: str, namespace: str, uid: str, informers: Iterable[SharedInformer]) -> dict[str, set[_Child]]:
    """It reads through the caches once. An index would cost memory for good, and hold up the watches as it is built."""
    found: dict[str, set[_Child]] = {}
    prefix = f"{namespace}/" if namespace else ""
    for informer in informers:
        for record in informer.store.records():
            # An owner reference cannot lead into another namespace.
            if (record.key.startswith(prefix) and b'"ownerReferences"' in record.data) or _MADE_FOR in record.data:
                metadata = owner_marks(record)
                child = _Child(f"{informer.kind.name} {record.key}", record.uid, bool(metadata.deletion_timestamp))
                for owner in _owners(metadata, stamp, uid):
                    found.setdefault(owner, set()).add(child)
    return found


def _owners(metadata: OwnerMarks, stamp: str, uid: str) -> Iterator[str]:
    yield from (each.uid for each in metadata.owner_references or ())
    if metadata.made_for == stamp:
        yield uid


def _grow(root: Node, uid: str, by_owner: dict[str, set[_Child]]) -> None:
    """Level by level, so that a limit cuts off the farthest objects. Owner references may form a circle."""
    level, seen = [(root, uid)], {uid}
    for _ in range(DEEPEST):
        parents, level = level, []
        for parent, owner in parents:
            children = sorted(each for each in by_owner.get(owner, ()) if each.uid not in seen)
            shown = children[: max(min(CHILDREN_SHOWN, MOST_NODES - len(seen)), 0)]
            for child in shown:
                parent.children.append(node := Node(child.title, "owns", "being deleted" * child.is_deleting))
                level.append((node, child.uid))
                seen.add(child.uid)
            if more := len(children) - len(shown):
                parent.children.append(Node(f"{more} more", "owns"))
