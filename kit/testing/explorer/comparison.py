"""How two snapshots differ, apart from what is generated anew in each run."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from kit.objects.codec import encode
from kit.testing.explorer.snapshot import CLAIM, FlatObject, LeafPath, Snapshot, leaf_text
from kit.testing.simulation.masks import OUTSIDE
from kit.testing.simulation.story import cut

_LONGEST_VALUE = 200


class Difference(NamedTuple):
    """With no path, one of the two values is `None` because that snapshot lacks the whole object."""

    title: str
    kind: str
    path: LeafPath
    expected: Any
    found: Any

    @property
    def is_surplus(self) -> bool:
        """Whether an object, or something in the outside system, exists and should not."""
        return self.expected is None and (not self.path or self.title == OUTSIDE)

    def text(self, elsewhere: str) -> str:
        """`elsewhere` says where the expected value is from, as in "without faults"."""
        if not self.path and self.title != OUTSIDE:
            here, there = ("exists", "does not") if self.is_surplus else ("is missing", "exists")
            return f"{self.title} {here} here. It {there} {elsewhere}."
        here, there = (self._shown(each) for each in (self.found, self.expected))
        if here == there:
            there = "different"
        place = "In the outside system's state," if self.title == OUTSIDE else f"{self.title}:"
        return f"{place} {leaf_text(self.path)} is {here} here, and {there} {elsewhere}."

    def _shown(self, value: Any) -> str:
        if value is None:
            return "absent"
        if self.kind == "Secret" and self.path[0] not in ("metadata", "type"):
            return "set"
        if self.title == OUTSIDE and self.path and self.path[-1][:1] == "[":
            return "listed once" if value == 1 else f"listed {value} times"
        return cut(encode(value).decode(), _LONGEST_VALUE)


class Noise:
    """The leaves and the names that differ between runs which did the same, such as passwords and random suffixes."""

    def __init__(self) -> None:
        self.leaves: set[tuple[str, LeafPath]] = set()
        self._fixed_titles: set[str] = set()
        self._randomly_named: set[str] = set()  # kinds

    def learn(self, one: Snapshot, other: Snapshot) -> None:
        """The two have come about in the same way."""
        for title, entry in (one.entries | other.entries).items():
            if title in one.entries and title in other.entries:
                self._fixed_titles.add(title)
            else:
                self._randomly_named.add(entry.kind)
        first, second = self.entries(one), self.entries(other)
        for title in first.keys() & second.keys():
            these, those = first[title].leaves, second[title].leaves
            self.leaves.update((title, path) for path in these | those if these.get(path) != those.get(path))

    def entries(self, snapshot: Snapshot) -> dict[str, FlatObject]:
        """Objects with random names are numbered in the order of their creation."""
        if not self._randomly_named:
            return snapshot.entries
        found: dict[str, FlatObject] = {}
        for title, entry in snapshot.entries.items():
            if entry.kind in self._randomly_named and title not in self._fixed_titles:
                titles = (f"{entry.kind} with a generated name (number {each})" for each in range(1, len(found) + 2))
                title = next(each for each in titles if each not in found)
            found[title] = entry
        return found

    def differences(self, expected: Snapshot, found: Snapshot, *, of_all: bool = False) -> Iterator[Difference]:
        """In the fields that the controller has written. Only `of_all` includes the objects that are left out."""
        first, second = self.entries(expected), self.entries(found)
        for title, entry in (first | second).items():
            old, new = first.get(title), second.get(title)
            if not of_all and any(each and each.is_left_out for each in (old, new)):
                continue
            if entry.is_child and not (old and new):
                yield Difference(title, entry.kind, (), old and True, new and True)
                continue
            if entry.kind == CLAIM and not (old and new):
                continue
            these, those = (each.leaves if each else {} for each in (old, new))
            for path in these | those if these != those else ():
                is_written = any(each and path in each.written for each in (old, new))
                if is_written and these.get(path) != those.get(path) and (title, path) not in self.leaves:
                    yield Difference(title, entry.kind, path, these.get(path), those.get(path))
