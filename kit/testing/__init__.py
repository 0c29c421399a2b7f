"""For tests: a fake cluster that needs no threads, and a real control plane that needs no containers."""

from kit.testing.binaries import BinariesUnavailableError, find_binaries
from kit.testing.calls import Call
from kit.testing.clock import FakeClock
from kit.testing.control_plane import ControlPlane
from kit.testing.fake.cluster import FakeCluster
from kit.testing.fake.refusals import NotModelledError
from kit.testing.informers import FakeInformers
from kit.testing.waiting import wait_for

__all__ = [
    "BinariesUnavailableError",
    "Call",
    "ControlPlane",
    "FakeClock",
    "FakeCluster",
    "FakeInformers",
    "NotModelledError",
    "find_binaries",
    "wait_for",
]
