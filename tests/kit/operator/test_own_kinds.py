"""Only the operator that controls or defines a kind serves, prints and migrates its conversion."""

import pytest
from click.testing import CliRunner

from kit import CustomResource, InformerFactory, Operator
from kit.manager.serving.webhook_set import declared_webhooks
from tests.support.admitting import DiskSpec
from tests.support.versions import in_v1, site

SITE = site()
ZONE = CustomResource(f"{SITE.group}/v1", "Zone", spec=DiskSpec)


def dns(use, **options):
    operator = Operator("dns", **options)
    operator.controller(ZONE, **({} if use == "validates" else {use: [SITE]}))(lambda ctx: None)
    operator.validating(SITE if use == "validates" else ZONE)(lambda ctx: None)
    return operator


def run(operator, *arguments, **options):
    return CliRunner().invoke(operator.command, arguments, catch_exceptions=False, **options)


@pytest.mark.parametrize("use", ["reads", "owns", "validates"])
@pytest.mark.parametrize("is_defined", [False, True], ids=["another operator's", "defined"])
def test_using_a_kind_does_not_take_over_its_conversion(cluster, mocker, use, is_defined):
    operator, informers = dns(use, defines=[SITE] * is_defined), InformerFactory(cluster.client())
    mocker.patch("kit.Client.from_kubeconfig", return_value=cluster.client())
    operator(informers)
    printed = run(operator, "crds", "-n", "dns")

    assert declared_webhooks(informers).converting_crds == [SITE.crd] * is_defined
    assert operator.crds == [ZONE.crd, *[SITE.crd] * is_defined]
    for output in (printed.stdout, run(operator, "webhooks", "-n", "dns").stdout, run(operator, "migrate").stderr):
        assert (SITE.crd.name in output) == is_defined
    assert ("defines=[...]" in printed.stderr) != is_defined


def test_the_check_ignores_a_crd_that_another_operator_converts():
    both = run(dns("reads", defines=[SITE]), "crds", "-n", "sites").stdout

    assert run(dns("reads"), "crds", "--check", "-", input=both).stdout == "No change is breaking.\n"


def test_a_world_installs_and_converts_a_kind_that_is_only_read(fake_world):
    fake_world.add(dns("reads"))

    fake_world.create(in_v1(SITE), "a", spec={"host": "a"})

    fake_world.assert_has(SITE, "a", spec={"hosts": ["a"]})
