"""For tests: a fake cluster, a real control plane that needs no containers, and a simulation with faults."""

from kit.testing.binaries import BinariesUnavailableError
from kit.testing.calls import Call
from kit.testing.clock import FakeClock
from kit.testing.control_plane import ControlPlane
from kit.testing.explorer.exploration import Exploration, explore
from kit.testing.fake.cluster import FakeCluster
from kit.testing.fake.refusals import NotModelledError
from kit.testing.golden import assert_golden
from kit.testing.informers import FakeInformers
from kit.testing.real_world import RealWorld
from kit.testing.round_trip import assert_round_trip
from kit.testing.scene import Scene
from kit.testing.simulation.search import Simulation, SimulationError
from kit.testing.simulation.user import SETTLE
from kit.testing.waiting import wait_for
from kit.testing.workloads.faults import Workloads
from kit.testing.world import FakeWorld, World

__all__ = [
    "SETTLE",
    "BinariesUnavailableError",
    "Call",
    "ControlPlane",
    "Exploration",
    "FakeClock",
    "FakeCluster",
    "FakeInformers",
    "FakeWorld",
    "NotModelledError",
    "RealWorld",
    "Scene",
    "Simulation",
    "SimulationError",
    "Workloads",
    "World",
    "assert_golden",
    "assert_round_trip",
    "explore",
    "wait_for",
]
