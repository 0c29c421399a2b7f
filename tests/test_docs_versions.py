"""The code on the page about changing a CRD runs, and prints what the page shows."""

import pytest
import yaml
from click.testing import CliRunner

from kit import Operator
from kit.testing import assert_round_trip
from tests.support.manual import blocks, run
from tests.support.versions import site

PAGE = "docs/changing-a-crd.md"


@pytest.fixture(scope="module")
def page():
    return run(PAGE, __name__="page")


def test_the_pages_own_tests_pass(page, fake_world):
    page["test_an_old_client_erases_nothing"](fake_world)
    page["test_the_functions_lose_only_what_v1_cannot_hold"]()

    with pytest.raises(AssertionError) as caught:
        assert_round_trip(page["SITE"], kept=["spec.hosts"])
    assert blocks(PAGE, "text")[1] in str(caught.value)


def test_the_pages_manifests_fit_together(page):
    printed = {}
    for line in blocks(PAGE, "sh")[1].splitlines():
        done = CliRunner().invoke(page["operator"].command, line.partition(" > ")[0].split()[1:])
        printed |= {each["kind"]: each for each in yaml.safe_load_all(done.stdout)}
    [container] = map(yaml.safe_load, blocks(PAGE, "yaml"))

    called = printed["CustomResourceDefinition"]["spec"]["conversion"]["webhook"]["clientConfig"]["service"]
    service, [port] = printed["Service"]["metadata"], printed["Service"]["spec"]["ports"]
    assert (called["name"], called["namespace"], called["port"]) == (service["name"], "sites-system", port["port"])
    assert port["targetPort"] == container["ports"][0]["name"]
    assert container["args"][0].partition("=")[2] in str(printed["Role"]["rules"])


def test_the_release_that_stops_serving_v1_passes_the_check_with_the_pages_flag(tmp_path):
    def crds(*arguments, served):
        operator = Operator("sites")
        operator.controller(site(served=served))(lambda ctx: None)
        return CliRunner().invoke(operator.command, ["crds", "--namespace=sites-system", *arguments])

    (tmp_path / "live.yaml").write_text(crds(served=True).stdout)
    check = ["--check", str(tmp_path / "live.yaml")]

    assert [crds(*check, *more, served=False).exit_code for more in ([], ["--allow", "v1"])] == [1, 0]
