import pytest

from tests.support.kubelet import kubelet_with_pod


@pytest.fixture
def node(real):
    with kubelet_with_pod(real.user, real.namespace) as both:
        yield both


@pytest.fixture
def kubelet(node):
    return node[0]


@pytest.fixture
def pod(node):
    return node[1]
