import subprocess
import sys

import pytest

from kit import ControllerHandler, ControllerKit, Kind
from kit.testing import NotModelledError, wait_for
from tests.support.kinds import CONFIG_MAP, THING
from tests.support.rich import RICH, RICH_CRD


def kit_that(fake, sync):
    handler = type("Handler", (ControllerHandler,), {"agent_name": "test", "kind": THING, "sync": staticmethod(sync)})
    fake.create(THING, "a", spec={"number": 0})
    return ControllerKit(handler(), fake.client, fake.informers.informer(THING))


def test_a_bug_in_a_handler_fails_the_test(fake):
    with pytest.raises(KeyError, match="typo"):
        fake.informers.settle(kit_that(fake, lambda obj: obj["typo"]))


@pytest.mark.parametrize(
    ("call", "named"),
    [
        (lambda client: client.request("GET", "/version"), "/version"),
        (lambda client: client.request("GET", "/api/v1/namespaces/default/pods/a/proxy"), "pods/proxy"),
        (
            lambda client: client.request("POST", "/api/v1/namespaces", query={"fieldValidation": "Strict"}),
            "fieldValidation",
        ),
        (lambda client: client.list(Kind("v1", "ComponentStatus")), "componentstatuses"),
    ],
)
def test_what_the_fake_cannot_do_is_said_and_not_faked(fake, call, named):
    fake.create(CONFIG_MAP, "a")

    with pytest.raises(NotModelledError, match=named):
        call(fake.client)


@pytest.mark.parametrize("pattern", [r"^\p{L}+$", "^[[:alpha:]]+$"])
def test_so_is_a_pattern_that_only_go_can_read(fake, pattern):
    crd = RICH_CRD.copy()
    crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["spec"]["properties"]["word"]["pattern"] = (
        pattern
    )
    fake.install(crd)

    with pytest.raises(NotModelledError, match="cannot read the pattern"):
        fake.create(RICH, "a", spec={"word": "xy"})


def test_waiting_in_vain_says_for_what():
    with pytest.raises(TimeoutError, match=r"for a pool; the last answer was \[\]"):
        wait_for(list, "a pool", timeout=0)


@pytest.mark.parametrize(
    ("modules", "unwanted"),
    [
        ("kit.testing, controllers.sandbox.cli", "kubernetes"),
        ("controllers.sandbox", "kit.client"),
        ("kit.pytest_plugin", "kit.runtime"),
    ],
)
def test_importing_starts_nothing_and_loads_no_more_than_it_needs(modules, unwanted):
    report = f"print({unwanted!r} in sys.modules, threading.active_count(), logging.root.handlers)"

    printed = subprocess.check_output([sys.executable, "-c", f"import logging, sys, threading, {modules}; {report}"])

    assert printed == b"False 1 []\n"


@pytest.mark.parametrize(
    "kind", [Kind("v1", "Binding"), Kind("authorization.k8s.io/v1", "LocalSubjectAccessReview")], ids=str
)
def test_a_handler_that_writes_a_built_in_kind_which_the_fake_lacks_fails_the_test(fake, kind):
    with pytest.raises(NotModelledError, match="use a ControlPlane"):
        fake.informers.settle(kit_that(fake, lambda obj: fake.client.apply(kind.new("a"), owner=obj).changed))
