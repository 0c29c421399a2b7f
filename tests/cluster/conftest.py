import itertools
from contextlib import ExitStack

import pytest

from benchmarks.deployment import LEASE, NAME, Deployment, Replica
from benchmarks.fault_proxy import FaultProxy
from kit.testing import ControlPlane
from tests.support.sandbox import Sandboxes


@pytest.fixture
def stack():
    with ExitStack() as stack:
        yield stack


@pytest.fixture
def keep(stack, tmp_path):
    """Takes a function from a log's path to a process, which is killed, and its log shown, after the test."""
    numbers = itertools.count()

    def keep(start):
        process = start(tmp_path / f"{next(numbers)}.log")
        stack.callback(lambda: print(process.log))
        return stack.enter_context(process)

    return keep


@pytest.fixture
def spawn(keep):
    return lambda *arguments, env=None: keep(lambda log: Replica(log, *arguments, env=env))


@pytest.fixture
def own_plane(control_plane):
    """An empty one that the test may break. The shared one has already settled whether to skip."""
    with ControlPlane() as plane:
        yield plane


@pytest.fixture(scope="session")
def installed(control_plane):
    return Deployment(control_plane)


@pytest.fixture
def deployment(installed):
    installed.client.delete(LEASE.new(NAME, namespace=installed.namespace))
    return installed


@pytest.fixture
def replica(deployment, real, keep):
    """Starts one with the Deployment's arguments and account, on the test's namespace."""
    own = (f"--namespace={real.namespace}", "--log-level=debug")
    return lambda *flags, **options: keep(lambda log: deployment.start(log, *own, *flags, **options))


@pytest.fixture
def new_proxy(deployment, stack):
    return lambda: stack.enter_context(FaultProxy(deployment.kubeconfig))


@pytest.fixture
def boxes(real):
    return Sandboxes(real)
