"""The manual's code runs, and the manual names everything that is public."""

import importlib
import re

import pytest

from controllers.sandbox import TEMPLATE
from controllers.sandbox.cli import command
from events import Event
from kit import Client, InformerFactory
from tests.support.kinds import CONFIG_MAP, ROOT, SECRET

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
PACKAGES = ["events", "kit", "controllers.sandbox", "controllers.sandbox.handler"]
PACKAGES += [f"kit.{path.parent.name}" for path in sorted((ROOT / "kit").glob("*/__init__.py"))]


def blocks(page):
    return re.findall(r"^```python\n(.*?)^```", (ROOT / page).read_text(), re.DOTALL | re.MULTILINE)


def run(page, **given):
    for block in blocks(page):
        exec(compile(block, page, "exec"), given)
    return given


def test_the_readme_shows_the_example_that_is_run_on_a_cluster():
    assert blocks("README.md") == [(ROOT / "examples/widget.py").read_text()]


@pytest.mark.parametrize("page", ["docs/client.md", "docs/informers.md", "docs/sandbox.md"])
def test_a_pages_own_assertions_hold(cluster, page):
    client = Client(cluster.client().transport)

    run(page, client=client, informers=InformerFactory(client))

    assert all("assert " in block for block in blocks(page))


def test_the_handler_of_the_controllers_page(fake):
    page = run("docs/controllers.md")
    widget = fake.create(page["WIDGET"], "w", spec={"colour": "red"})
    fake.start(page["widget_kit"](fake.informers))
    assert fake.events(widget) == [Event("Warning", "NoSecret", "waiting for the Secret")]

    fake.create(SECRET, "w")
    fake.settle()

    assert fake.find(CONFIG_MAP, "w")["data"] == {"colour": "red"}


def test_the_status_function_of_the_controllers_page(fake):
    report = run("docs/controllers.md")["report"]
    fake.create(TEMPLATE, "t", spec={})

    assert [report(fake.client, fake.find(TEMPLATE, "t"), ready) for ready in (True, True, False)] == [
        True,
        False,
        True,
    ]


def test_the_testing_page_without_a_cluster():
    run("docs/testing.md")["test_a_gadget_gets_its_config_map"]()


def test_the_testing_page_on_a_real_api_server(control_plane):
    run("docs/testing.md")["test_the_server_fills_in_the_default"]()


@pytest.mark.parametrize("package", PACKAGES)
def test_the_reference_has_every_public_name(package):
    module = importlib.import_module(package)
    section = (ROOT / "docs/reference.md").read_text().split(f"## `{package}`\n")[1].split("\n## ")[0]

    assert [
        name for name in module.__all__ if not (hasattr(module, name) and re.search(rf"`{name}[`(]", section))
    ] == []


def test_the_manager_page_shows_the_example_that_is_run_on_a_cluster_and_its_own_assertions_hold(cluster):
    assert blocks("docs/manager.md")[0] == (ROOT / "examples/widget_operator.py").read_text()

    run("docs/manager.md", __name__="page", informers=InformerFactory(Client(cluster.client().transport)))


def test_the_manual_has_every_flag():
    page = (ROOT / "docs/sandbox.md").read_text() + (ROOT / "docs/operations.md").read_text()

    assert [option.opts[0] for option in command.params if f"`{option.opts[0]}" not in page] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!http)([^)#]+)", page.read_text())

    assert [target for target in targets if not (page.parent / target).exists()] == []
