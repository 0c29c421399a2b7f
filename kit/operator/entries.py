"""The entries of a controller's `owns` and `reads`."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import KW_ONLY, dataclass
from typing import Any, TypeVar

from kit.kinds import SECRET
from kit.objects import Kind, LabelSelector, Object
from kit.objects.models import kind_of
from kit.objects.selectors import Selector


@dataclass(frozen=True)
class _KindEntry:
    kind: Kind | type
    _: KW_ONLY
    label_selector: Selector = None
    optional: bool = False
    plural: str | None = None

    def __post_init__(self) -> None:
        kind_of(self.kind)
        LabelSelector(self.label_selector)


@dataclass(frozen=True, kw_only=True)
class Reads(_KindEntry):
    """An entry of `reads` with options.

    With a `label_selector`, only the objects that match are cached, and the others read as absent. An `optional` kind
    reads as empty while its CRD is not installed. `plural` is for RBAC, where English rules give the wrong one.

    `transform` takes an object and returns the part of it that is cached, and that the function then reads. It saves
    memory and time where objects are many or large. The name, namespace and labels are always kept.
    """

    transform: Callable[[Object], Mapping[str, Any]] | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.transform is not None and kind_of(self.kind) == SECRET:
            raise ValueError("Reads takes no transform for Secrets, because only their metadata is cached")


@dataclass(frozen=True, kw_only=True)
class Owns(_KindEntry):
    """An entry of `owns` with options.

    Each child must match the `label_selector`. An `optional` kind's CRD need not be installed: ask `ctx.is_served`.
    `plural` is for RBAC, where English rules give the wrong one.

    `prune` says whether a child is deleted when a sync no longer applies it. The default is yes, except for
    PersistentVolumeClaims, PersistentVolumes, Namespaces and CustomResourceDefinitions.
    """

    prune: bool | None = None


E = TypeVar("E", Owns, Reads)


def by_kind(given: Iterable[Kind | type | E], entry_type: type[E]) -> dict[Kind, E]:
    name = entry_type.__name__.lower()
    if isinstance(given, str) or not isinstance(given, Iterable):
        raise TypeError(f"{name} takes a list, even of one kind, as in {name}=[CONFIG_MAP]")
    found: dict[Kind, E] = {}
    for each in given:
        entry = each if isinstance(each, _KindEntry) else entry_type(each)
        if not isinstance(entry, entry_type):
            raise TypeError(f"in {name}, write {entry_type.__name__}(...) and not {type(each).__name__}(...)")
        kind = kind_of(entry.kind)
        if any((kind.group, kind.name) == (other.group, other.name) for other in found):
            raise ValueError(f"{kind.name} is in {name} twice; remove one of the entries")
        found[kind] = entry
    return found
