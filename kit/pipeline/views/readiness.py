"""Who fills which view, and how far each has come since the process started."""

from collections.abc import Callable, Collection

from kit.objects import Kind


class ViewParticipant:
    """One writer or reader of views. It adds itself to `everyone`, the list of its store.

    What it reads and writes is given as functions, since a view that is named without its group may be declared later.
    The others ask it whether it is `filled`, and the rest of what a pipeline overrides.
    """

    def __init__(
        self,
        name: str,
        everyone: list["ViewParticipant"],
        *,
        reads: Callable[[], Collection[Kind]] = tuple,
        writes: Callable[[], Kind | None] = lambda: None,
    ) -> None:
        self.name = name
        self.filled = False
        self.had_gaps = False  # at the moment when it became filled
        self.only_patches = False
        self._reads = reads
        self._writes = writes
        self._everyone = everyone
        everyone.append(self)

    def finish(self) -> None:
        self.had_gaps = self.had_gaps or bool(self.gaps())
        self.filled = True

    def gaps(self) -> list[str]:
        """The source objects whose outputs are not known."""
        return []

    def load(self) -> int:
        """How many of its syncs are ready or running, once it has heard of every write to a view."""
        return 0

    def filters(self) -> set[tuple[str, ...]]:
        """The namespaces and selectors of its sources."""
        return set()

    def drivers(self) -> Collection[Kind]:
        """The views among its sources, as opposed to those that it only looks into."""
        return ()

    def writers_of(self, kinds: Collection[Kind]) -> list["ViewParticipant"]:
        return [each for each in self._everyone if each._writes() in kinds]

    def reach(self, parents: Callable[["ViewParticipant"], list["ViewParticipant"]]) -> list["ViewParticipant"]:
        """Its parents, and theirs in turn. It is among them if it is part of a cycle."""
        found = list(dict.fromkeys(parents(self)))
        for each in found:
            found += [further for further in dict.fromkeys(parents(each)) if further not in found]
        return found

    def upstream(self) -> list["ViewParticipant"]:
        """Without those that depend on it in turn, which could only be waited for forever."""
        return [each for each in self._ancestors if self not in each._ancestors]

    def awaited(self, version: Callable[[], int]) -> list["ViewParticipant"]:
        """Those upstream that are still filling. `version` counts the writes to views."""
        upstream = self.upstream()
        if unfilled := [each for each in upstream if not each.filled]:
            return unfilled
        # What feeds itself needs more than one pass: it is complete only when it has come to rest.
        cyclic = [each for each in upstream if each in each._ancestors]
        return [] if are_idle(cyclic, version) else cyclic

    @property
    def _ancestors(self) -> list["ViewParticipant"]:
        return self.reach(ViewParticipant._parents)

    def _parents(self) -> list["ViewParticipant"]:
        """Those that write what it reads, and those that create what it patches."""
        patched = self.writers_of([kind]) if self.only_patches and (kind := self._writes()) else []
        return self.writers_of(self._reads()) + [each for each in patched if not each.only_patches]


def are_idle(fillings: Collection[ViewParticipant], version: Callable[[], int]) -> bool:
    """All at one moment: a write in between could have moved work to one that had already been asked."""
    before = version()
    return not fillings or (not any(each.load() for each in fillings) and version() == before)
