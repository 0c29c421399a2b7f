"""The fixtures that pytest finds once the kit is installed. Until one is used, nothing more of the kit is imported."""

import os
from collections.abc import Iterator
from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from kit.testing import ControlPlane, World


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", "cluster: needs a real Kubernetes API server")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items: list[pytest.Item]) -> None:
    for item in items:
        parameters = getattr(getattr(item, "callspec", None), "params", {})
        if "control_plane" in getattr(item, "fixturenames", ()) or parameters.get("any_world") == "real":
            item.add_marker("cluster")


@pytest.fixture(scope="session")
def control_plane() -> Iterator["ControlPlane"]:
    """etcd and kube-apiserver on loopback. $CONTROLLER_KIT_KUBERNETES_VERSION chooses the version, as in 1.30.

    Where the programs cannot be had, the test skips. It fails instead if that variable or $CI is set.
    """
    from kit.testing import BinariesUnavailableError, ControlPlane
    from kit.testing.binaries import VERSION_VARIABLE

    try:
        plane = ControlPlane()
    except (BinariesUnavailableError, ValueError) as error:
        problem = f"no real API server: {error}"
        if os.environ.get("CI") or os.environ.get(VERSION_VARIABLE):
            raise pytest.fail.Exception(problem, pytrace=False) from None
        pytest.skip(problem)
    with plane:
        yield plane


@pytest.fixture
def fake_world(request: pytest.FixtureRequest) -> Iterator["World"]:
    """A World on a fake cluster."""
    from kit.testing import FakeWorld

    yield from _lend(FakeWorld(), request)


@pytest.fixture
def real_world(request: pytest.FixtureRequest, control_plane: "ControlPlane") -> Iterator["World"]:
    """A World in a new namespace of the real API server."""
    from kit.testing import RealWorld

    yield from _lend(RealWorld(control_plane), request)


@pytest.fixture(params=["fake", "real"])
def any_world(request: pytest.FixtureRequest) -> "World":
    """Runs the test twice: with fake_world and with real_world."""
    world: World = request.getfixturevalue(f"{request.param}_world")
    return world


def _lend(world: "World", request: pytest.FixtureRequest) -> Iterator["World"]:
    """A test that has failed is not also blamed for the calls that it never got to."""
    failed_before = request.session.testsfailed
    yield world
    world.__exit__(AssertionError if request.session.testsfailed > failed_before else None)
