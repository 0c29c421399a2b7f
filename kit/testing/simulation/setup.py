"""What a simulation is given, and how a run fails."""

from collections.abc import Callable, Collection, Hashable, Sequence
from dataclasses import dataclass, field
from typing import Any

from kit.objects import Kind
from kit.runtime.containment import Interruption
from kit.testing.fake.kinds import Catalogue
from kit.testing.scene import Scene
from kit.testing.simulation.end_state import Mask
from kit.testing.simulation.user import Scenario
from kit.testing.world import Built

Check = Callable[[Scene], object]


@dataclass(frozen=True)
class Setup:
    builders: Sequence[Callable[..., Built]]
    scenario: Scenario
    catalogue: Catalogue
    outside: Callable[[], Any] | None
    outside_error: Callable[[str], Exception]
    invariants: Sequence[Check]
    end_check: Check | None
    masks: Sequence[Mask]
    may_outlive: Collection[Kind]
    workers: int
    most_syncs: int
    quiet_period: float
    quiet_endings: set[Hashable] = field(default_factory=set)  # those in which a restart was seen to write nothing


class Failure(Interruption):
    """Ends a run from anywhere within it. Two with the same `rule` count as the same bug."""

    def __init__(self, rule: str, text: str) -> None:
        super().__init__(text)
        self.rule = rule
