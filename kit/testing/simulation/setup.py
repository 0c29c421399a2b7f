"""What a simulation is given, and how a run fails."""

from collections.abc import Callable, Collection, Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

from kit.objects import Kind, Object
from kit.runtime.containment import Interruption
from kit.testing.clock import NEW_YEAR_2026
from kit.testing.fake.kinds import Catalogue
from kit.testing.fake.writes import KnownWrites
from kit.testing.informers import MOST_SYNCS
from kit.testing.loading import Loadable, objects_in
from kit.testing.scene import Scene
from kit.testing.simulation.masks import Mask
from kit.testing.world import Built, admission_of, crds_of, require_outside

Check = Callable[[Scene], object]

# Beyond so many timers in a row that change nothing, the clock jumps to the end of the quiet time.
MOST_TIMERS = 50


@dataclass(frozen=True)
class Setup:
    builders: Sequence[Callable[..., Built]]
    catalogue: Catalogue
    outside: Callable[[], Any] | None
    outside_error: Callable[[str], Exception]
    invariants: Sequence[Check] = ()
    end_check: Check | None = None
    masks: Sequence[Mask] = ()
    may_outlive: Collection[Kind] = ()
    workers: int = 1
    most_syncs: int = MOST_SYNCS
    quiet_period: float = 300.0
    strict: bool = False
    most_timers: int = MOST_TIMERS
    heartbeats_count: bool = True  # whether a status write that only renews a time keeps a run from coming to rest
    start_time: float = NEW_YEAR_2026
    quiet_endings: set[Hashable] = field(default_factory=set)  # those in which a restart was seen to write nothing
    known_writes: KnownWrites = field(default_factory=KnownWrites)


def builders_of(
    build: Callable[..., Built] | Sequence[Callable[..., Built]], outside: Callable[[], Any] | None
) -> list[Callable[..., Built]]:
    """One for each process."""
    if outside is not None and not (callable(outside) and callable(getattr(outside(), "state", None))):
        raise TypeError(
            "outside takes a class or a function that makes the fake of the outside system, and that fake needs a "
            "method state(), which returns what it holds as plain data"
        )
    builders = [build] if callable(build) else list(build)
    for each in builders:
        require_outside(each, outside, "FakeCloud")
    return builders


def all_crds(builders: Iterable[Callable[..., Built]], given: Iterable[Loadable]) -> list[Object]:
    sources = [*(crd for each in builders for crd in crds_of(each)), *given]
    return [crd for source in sources for _, crd in objects_in(source)]


def catalogue_of(crds: Iterable[Object], builders: Iterable[Callable[..., Built]]) -> Catalogue:
    catalogue = Catalogue()
    for crd in crds:
        catalogue.install(crd)
    catalogue.admit_with(function for each in builders for function in admission_of(each))
    return catalogue


class Failure(Interruption):
    """Ends a run from anywhere within it. Two with the same `rule` count as the same bug."""

    def __init__(self, rule: str, text: str) -> None:
        super().__init__(text)
        self.rule = rule
