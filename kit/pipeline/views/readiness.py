"""Tracks who writes each view, so that its readers can wait until it has been filled after a start."""

from collections.abc import Callable, Collection

from kit.objects import Kind


class ViewParticipant:
    """One writer or reader of views. It adds itself to `everyone`, the list of all participants of its `ViewStore`.

    `reads` and `writes` are functions, because a view that is named without its group may be declared later. A
    pipeline overrides `gaps`, `load`, `filters` and `drivers`, which the other participants call.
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
        self.filled = False  # whether it has written its first full set of outputs
        self.had_gaps = False  # whether it had `gaps` at the moment when it became filled
        self.only_patches = False
        self.writes = writes
        self._reads = reads
        self._everyone = everyone
        everyone.append(self)

    def finish(self) -> None:
        self.had_gaps = self.had_gaps or bool(self.gaps())
        self.filled = True

    def gaps(self) -> list[str]:
        """The source objects whose outputs are not known."""
        return []

    def load(self) -> int:
        """How many of its syncs are ready or running, after it has taken in every write to a view."""
        return 0

    def filters(self) -> set[tuple[str, ...]]:
        """The namespaces and selectors of its sources."""
        return set()

    def drivers(self) -> Collection[Kind]:
        """The views among its sources, without the views that are only its lookups."""
        return ()

    def writers_of(self, kinds: Collection[Kind]) -> list["ViewParticipant"]:
        return [each for each in self._everyone if each.writes() in kinds]

    def reach(self, parents: Callable[["ViewParticipant"], list["ViewParticipant"]]) -> list["ViewParticipant"]:
        """Its parents, their parents, and so on. The result includes this participant if it is part of a cycle."""
        found = list(dict.fromkeys(parents(self)))
        for each in found:
            found += [further for further in dict.fromkeys(parents(each)) if further not in found]
        return found

    def ancestors(self) -> list["ViewParticipant"]:
        return self.reach(ViewParticipant._parents)

    def upstream(self) -> list["ViewParticipant"]:
        """The ancestors that do not also depend on this participant. Waiting for the others would never end."""
        return [each for each in self.ancestors() if self not in each.ancestors()]

    def awaited(self, version: Callable[[], int]) -> list["ViewParticipant"]:
        """The upstream participants that are still filling their views. `version` counts the writes to views."""
        upstream = self.upstream()
        if unfilled := [each for each in upstream if not each.filled]:
            return unfilled
        # A cycle of pipelines needs more than one pass. Its views are complete only when all of them are idle.
        cyclic = [each for each in upstream if each in each.ancestors()]
        return [] if are_idle(cyclic, version) else cyclic

    def _parents(self) -> list["ViewParticipant"]:
        """The participants that write what this one reads, or that create what this one patches."""
        patched = self.writers_of([kind]) if self.only_patches and (kind := self.writes()) else []
        return self.writers_of(self._reads()) + [each for each in patched if not each.only_patches]


def are_idle(participants: Collection[ViewParticipant], version: Callable[[], int]) -> bool:
    """Whether all are idle at the same moment. A write could give work to a participant that was already asked."""
    before = version()
    return not participants or (not any(each.load() for each in participants) and version() == before)
