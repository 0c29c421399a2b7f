"""The code on the page about webhooks runs, and the page's Pod template fits what the subcommand prints."""

import pytest
import yaml
from click.testing import CliRunner

from kit.kinds import POD
from tests.support.manual import blocks, run

PAGE = "docs/webhooks.md"


@pytest.fixture
def page():
    return run(PAGE, __name__="page")


def test_the_pages_own_tests_pass_and_its_pod_gets_an_agent(page, fake_world):
    page["test_a_disk_gets_a_class_and_cannot_shrink"](fake_world)
    page["test_a_small_disk_is_fast"]()

    spec = {"containers": [{"name": "main", "image": "app"}]}
    pod = fake_world.create(POD, "a", metadata={"labels": {"disk": "data"}}, spec=spec)
    assert [each["name"] for each in pod["spec"]["containers"]] == ["main", "disk-agent"]


def test_the_pod_template_fits_the_printed_service_and_rights(page):
    [template] = map(yaml.safe_load, blocks(PAGE, "yaml"))
    [container] = template["spec"]["containers"]

    output = CliRunner().invoke(page["operator"].command, ["webhooks", "--namespace", "disks"]).stdout
    printed = {each["kind"]: each for each in yaml.safe_load_all(output)}

    service, [rule] = printed["Service"]["spec"], printed["Role"]["rules"]
    assert service["selector"] == template["metadata"]["labels"]
    assert container["ports"] == [{"name": service["ports"][0]["targetPort"], "containerPort": 9443}]
    assert container["args"] == [f"--webhook-cert-secret={rule['resourceNames'][0]}"]
