"""The manual's code runs, and everything that is public is documented. The site's build checks the links."""

import ast
import asyncio
import importlib
import inspect
import re

import pytest

from controllers.sandbox import TEMPLATE
from controllers.sandbox.cli.run import command
from events import Event
from kit import Client, ControllerKit, InformerFactory, cli
from kit.testing import SimulationError
from scripts.built_in_kinds import KINDS
from scripts.public_api import PACKAGES
from tests.support.kinds import CONFIG_MAP, ROOT, SECRET


def blocks(page):
    return re.findall(r"^```python\n(.*?)^```", (ROOT / page).read_text(), re.DOTALL | re.MULTILINE)


def run(page, **given):
    for block in blocks(page):
        exec(compile(block, page, "exec"), given)
    return given


def test_the_readme_shows_the_example_that_is_run_on_a_cluster():
    assert blocks("README.md") == [(ROOT / "examples/widget.py").read_text()]


@pytest.mark.parametrize("page", ["docs/client.md", "docs/fake-cluster.md", "docs/informers.md", "docs/sandbox.md"])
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


def test_the_async_handler_of_the_controllers_page_needs_only_the_rights_that_it_shows(fake_world):
    page = run("docs/controllers.md")
    handler = page["Prober"](fake_world.client, lambda name: asyncio.sleep(0, f"{name} is up"))
    fake_world.load(ROOT / "examples/widget-crd.yaml")
    fake_world.add(lambda informers: ControllerKit(handler, informers.client, informers.informer(handler.kind)))

    fake_world.create(handler.kind, "w", spec={})
    fake_world.settle()

    fake_world.assert_has(CONFIG_MAP, "w", data={"answer": "w is up"})
    fake_world.assert_allowed(page["ROLE"])


def test_the_finalizer_function_of_the_controllers_page_leaves_others_alone(world, mocker):
    sync_bucket, cloud = run("docs/controllers.md")["sync_bucket"], mocker.Mock()
    obj = world.create(CONFIG_MAP, "a", metadata={"finalizers": ["other.example/theirs"]})

    sync_bucket(world.client, cloud, obj)
    world.assert_has(CONFIG_MAP, "a", metadata={"finalizers": ["other.example/theirs", "example.com/bucket"]})
    world.delete(CONFIG_MAP, "a")
    sync_bucket(world.client, cloud, world.find(CONFIG_MAP, "a"))

    world.assert_has(CONFIG_MAP, "a", metadata={"finalizers": ["other.example/theirs"]})
    assert cloud.mock_calls == [mocker.call.put("a"), mocker.call.remove("a")]


def test_the_status_function_of_the_controllers_page(fake):
    report = run("docs/controllers.md")["report"]
    fake.create(TEMPLATE, "t", spec={})

    assert [report(fake.client, fake.find(TEMPLATE, "t"), ready) for ready in (True, True, False)] == [
        True,
        False,
        True,
    ]


def test_the_testing_pages_ordinary_test_passes(any_world, monkeypatch):
    monkeypatch.chdir(ROOT)

    run("docs/testing.md")["test_a_widget_has_a_bucket_for_as_long_as_it_lives"](any_world)


def test_its_simulation_tells_the_story_that_it_shows_and_passes_once_mended(monkeypatch):
    monkeypatch.chdir(ROOT)
    page = run("docs/testing.md")

    with pytest.raises(SimulationError) as caught:
        page["test_it_survives_faults"]()
    assert f"```text{caught.value}\n```" in (ROOT / "docs/testing.md").read_text()

    page["Buckets"].keep = page["keep"]
    page["test_it_survives_faults"]()


def test_the_fake_clusters_page_names_each_built_in_kind():
    page = (ROOT / "docs/fake-cluster.md").read_text().partition("The built-in kinds are")[2].partition(".")[0]

    assert sorted(re.findall(r"[A-Z]\w+", page)) == sorted(" ".join(KINDS.values()).split())


@pytest.mark.parametrize("package", PACKAGES)
def test_every_public_class_and_function_has_a_docstring(package):
    module = importlib.import_module(package)
    values = {name: getattr(module, name) for name in module.__all__}
    definitions = {name: each for name, each in values.items() if inspect.isclass(each) or inspect.isfunction(each)}

    # The source is read because a dataclass, a named tuple or an enum makes up a `__doc__` when it has none.
    assert [
        name for name, each in definitions.items() if not ast.get_docstring(ast.parse(inspect.getsource(each)).body[0])
    ] == []


def test_the_manager_page_shows_the_example_that_is_run_on_a_cluster_and_its_own_assertions_hold(cluster):
    assert blocks("docs/manager.md")[0] == (ROOT / "examples/widget_operator.py").read_text()

    run("docs/manager.md", __name__="page", informers=InformerFactory(Client(cluster.client().transport)))


def test_the_manual_has_every_flag():
    page = (ROOT / "docs/sandbox.md").read_text() + (ROOT / "docs/operations.md").read_text()
    pages = {"diff": "preview", "render": "preview", "rbac": "controllers", "new": "tutorial", "cluster": "tutorial"}

    assert [option.opts[0] for option in command.params if f"`{option.opts[0]}" not in page] == []
    for name, inner in (command.commands | cli.main.commands).items():
        flags = [each.opts[0] for each in inner.params if each.opts[0].startswith("-")]
        flags = flags if name == "new" else [f"`{flag}" for flag in flags]  # those of `new` stand within its usage
        assert [flag for flag in flags if flag not in (ROOT / f"docs/{pages[name]}.md").read_text()] == []


def test_the_lifecycle_pages_test_passes_and_its_dependencies_are_as_it_says(fake_world):
    page = run("docs/lifecycle.md")

    page["test_a_bucket_lives_as_long_as_its_object"](fake_world)

    assert page["needs"]({"spec": {"project": "p"}}).owner.name == "p"


def test_the_pipelines_pages_test_passes_and_its_reconciler_works(fake_world):
    page = run("docs/pipelines.md")
    fake_world.add(page["last_words"])

    page["test_a_pod_knows_how_many_share_its_node"](fake_world)
    fake_world.delete(page["POD"], "b")
    fake_world.settle()

    fake_world.assert_has(CONFIG_MAP, "last-deleted", data={"pod": "b"})


def test_the_components_pages_tests_pass(fake_world, tmp_path, monkeypatch):
    page = run("docs/components.md")

    page["test_a_shop_waits_for_its_database_and_is_down_if_no_pod_comes"](fake_world)
    for update in ("1", ""):
        monkeypatch.setenv("UPDATE_GOLDEN", update)
        page["test_the_previews"](tmp_path)

    assert ["--http3" in each.read_text() for each in sorted(tmp_path.iterdir())] == [False, True]


def test_the_webhooks_pages_own_assertion_holds():
    assert run("docs/webhooks.md", __name__="page")["request"].object.annotations
