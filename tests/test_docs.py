"""The manual's code runs, and everything that is public is documented. The site's build checks the links."""

import ast
import asyncio
import importlib
import inspect
import re

import pytest
import yaml
from click.testing import CliRunner
from kubernetes.client import CoreV1Api
from kubernetes.config import new_client_from_config

from controllers.sandbox import TEMPLATE, claim
from controllers.sandbox.cli.run import command
from events import Event
from kit import Client, Context, ControllerKit, InformerFactory, cli
from kit.kinds import PERSISTENT_VOLUME_CLAIM, SERVICE
from kit.objects import owner_reference
from kit.operator import marks
from kit.testing import SimulationError, explore
from kit.testing.explorer.findings import RULES
from scripts.public_api import PACKAGES
from tests.support.kinds import CONFIG_MAP, ROOT, SECRET
from tests.support.manual import blocks, run
from tests.support.operators import ready
from tests.support.pools import Pools

CLAIM_SPEC = {"accessModes": ["ReadOnlyMany"], "resources": {"requests": {"storage": "1Gi"}}}


def test_the_readme_shows_the_examples_that_are_run_on_a_cluster():
    assert blocks("README.md") == [(ROOT / f"examples/{name}.py").read_text() for name in ("widget_operator", "widget")]


@pytest.fixture
def operator_page():
    return run("docs/operator.md", __name__="page")


def test_the_operator_pages_first_controller_waits_and_pauses_without_pruning(operator_page, fake_world):
    website = operator_page["WEBSITE"]
    fake_world.add(operator_page["operator"])
    fake_world.create(website, "a", spec={"theme": "dark", "exposed": True})
    fake_world.settle()
    assert ready(fake_world, website) == ("False", "Waiting", "no ConfigMap dark")

    fake_world.create(CONFIG_MAP, "dark", data={"background": "black"})
    fake_world.settle()
    assert ready(fake_world, website) == ("True", "Synced", "")
    fake_world.assert_has(website, "a", status={"theme": "dark"})

    fake_world.patch(website, "a", spec={"paused": True, "exposed": False})
    fake_world.settle()
    assert ready(fake_world, website) == ("False", "Waiting", "spec.paused is set")
    fake_world.assert_has(CONFIG_MAP, "a", data={"background": "black"})
    fake_world.assert_has(SERVICE, "a")


def test_the_operator_pages_controller_with_models(operator_page, fake_world):
    fake_world.add(operator_page["typed"])
    fake_world.create(CONFIG_MAP, "dark", data={"background": "black"})
    fake_world.create(operator_page["WEBSITE"], "a", spec={"theme": "dark"})
    fake_world.settle()

    fake_world.assert_has(CONFIG_MAP, "a", data={"background": "black"})


def test_the_operator_pages_test_with_derived_rights_passes(operator_page, real_world):
    operator_page["test_a_website_waits_for_its_theme_and_loses_its_service"](real_world)


@pytest.mark.parametrize("test", ["test_a_failed_check_is_reported", "test_a_service_gets_a_record"])
def test_the_operator_pages_tests_on_the_fake_pass(operator_page, fake_world, test):
    operator_page[test](fake_world)


def test_the_operator_pages_simulation_passes_and_would_find_a_record_that_is_left(operator_page):
    operator_page["test_no_crash_leaves_a_record_behind"]()

    operator_page["FakeDns"].remove = lambda self, name: None
    with pytest.raises(SimulationError):
        operator_page["test_no_crash_leaves_a_record_behind"]()


def test_the_operator_pages_successor_replaces_the_official_clients_manager_and_kopfs_finalizer(
    operator_page, real_world
):
    website = operator_page["WEBSITE"]
    real_world.add(operator_page["successor"])
    marked = {"finalizers": ["kopf.zalando.org/KopfFinalizerMarker"]}
    owner = real_world.create(website, "a", spec={"theme": "dark"}, metadata=marked)
    with new_client_from_config(str(real_world.plane.kubeconfig)) as official:
        for name in ("a", "never-applied"):
            child = {"metadata": {"name": name, "ownerReferences": [owner_reference(owner)]}, "data": {"old": "x"}}
            CoreV1Api(official).create_namespaced_config_map(real_world.namespace, child)

    real_world.settle()

    assert [each["data"] for each in real_world.list(CONFIG_MAP)] == [{"theme": "dark"}, {"old": "x"}]
    real_world.assert_has(website, "a", metadata={"finalizers": None})


def test_the_compatibility_page_has_each_mark_of_an_operator():
    stored = [marks.MANAGED_BY, marks.OWNER_UID, marks.CREATED_ONCE, marks.MADE_FOR]
    stored += [marks.function_finalizer("<operator>"), marks.children_finalizer("<operator>")]
    section = (ROOT / "docs/compatibility.md").read_text().partition("### What an Operator stores")[2]

    assert [each for each in stored if f"`{each}" not in section] == []


def test_the_compatibility_page_has_each_name_that_the_kit_stores_under_its_own_prefix():
    source = "".join(path.read_text() for path in ROOT.glob("kit/**/*.py") if "kit/testing/" not in path.as_posix())
    names = set(re.findall(r'"(controller-kit[/-][a-z-]+)"', source))
    page = (ROOT / "docs/compatibility.md").read_text()

    # The check of the clock is a dry run, so its name is never stored.
    assert {each for each in names if not re.search(f"`{each}[`:]", page)} == {"controller-kit/clock-check"}


def test_the_operator_page_names_each_member_of_the_context():
    page = (ROOT / "docs/operator.md").read_text()
    members = [name for name in vars(Context) if not name.startswith("_")]

    assert [name for name in members if not re.search(rf"`(ctx\.)?{name}[`(]", page)] == []


@pytest.mark.parametrize(
    "page",
    [
        "docs/client.md",
        "docs/fake-cluster.md",
        "docs/informers.md",
        "docs/sandbox-pools.md",
        "docs/simulation.md",
        "docs/workloads.md",
    ],
)
def test_a_pages_own_assertions_hold(cluster, page, monkeypatch):
    monkeypatch.chdir(ROOT)
    client = Client(cluster.client().transport)

    run(page, client=client, informers=InformerFactory(client))

    assert all(re.search("assert[ _]", block) for block in blocks(page))


def test_the_sandbox_pages_claims_work_and_leave_nothing_claimed(fake_world):
    pools = Pools(fake_world, with_envs=True)
    fake_world.load(ROOT / "manifests/samples")

    run("docs/sandbox.md", client=pools.client)

    fake_world.settle()
    assert pools.phases() == {"idle": 4}


@pytest.mark.parametrize("env", blocks("docs/sandbox-pools.md", "yaml"), ids=["volumes", "autoscaling"])
def test_the_pools_pages_envs_get_a_sandbox_and_no_warning(env, fake_world, tmp_path):
    files = [tmp_path / "env.yaml", ROOT / "manifests/samples/template.yaml"]
    files[0].write_text(env)
    pools = Pools(fake_world, with_envs=True)
    fake_world.create(PERSISTENT_VOLUME_CLAIM, "datasets", spec=CLAIM_SPEC)
    fake_world.load(*files)
    name = yaml.safe_load(env)["metadata"]["name"]

    assert claim(pools.client, name).pod.name.startswith(name)
    assert CliRunner().invoke(command, ["render", "--run-pools", *map(str, files)]).stderr == ""


def test_the_handler_of_the_controllers_page(fake):
    page = run("docs/controllers.md")
    widget = fake.create(page["WIDGET"], "w", spec={"colour": "red"})
    fake.start(page["widget_kit"](fake.informers))
    assert fake.events(widget) == [Event("Warning", "NoSecret", "waiting for the Secret")]

    fake.create(SECRET, "w")
    fake.settle()

    assert fake.find(CONFIG_MAP, "w")["data"] == {"colour": "red"}


def test_the_sharded_handler_of_the_scaling_page_follows_its_secret_and_keeps_one_child(fake):
    page = run("docs/scaling.md")
    widget = fake.create(page["WIDGET"], "w", spec={"colour": "red"})
    fake.create(CONFIG_MAP, "left-over", metadata={"ownerReferences": [owner_reference(widget)]})

    fake.start(page["widget_kit"](fake.informers))
    fake.create(SECRET, "red")
    fake.settle()

    assert {each.name: each["data"] for each in fake.user.list(CONFIG_MAP)} == {"w": {"has-secret": "True"}}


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


@pytest.mark.parametrize("package", PACKAGES)
def test_every_public_class_and_function_has_a_docstring(package):
    module = importlib.import_module(package)
    values = {name: getattr(module, name) for name in module.__all__}
    definitions = {name: each for name, each in values.items() if inspect.isclass(each) or inspect.isfunction(each)}

    # The source is read because a dataclass, a named tuple or an enum makes up a `__doc__` when it has none.
    assert [
        name for name, each in definitions.items() if not ast.get_docstring(ast.parse(inspect.getsource(each)).body[0])
    ] == []


def test_the_manager_pages_own_assertions_hold(cluster):
    run("docs/manager.md", __name__="page", informers=InformerFactory(Client(cluster.client().transport)))


def test_the_manual_has_every_flag():
    page = (ROOT / "docs/sandbox.md").read_text() + (ROOT / "docs/operations.md").read_text()
    pages = {"diff": ["preview"], "render": ["preview"], "rbac": ["controllers", "sandbox"]}
    pages |= {"why": ["debugging"], "crds": ["changing-a-crd"]}
    pages |= {name: ["tutorial"] for name in ("new", "cluster")}

    assert [option.opts[0] for option in command.params if f"`{option.opts[0]}" not in page] == []
    for name, inner in (command.commands | cli.main.commands).items():
        flags = [each.opts[0] for each in inner.params if each.opts[0].startswith("-")]
        flags = flags if name == "new" else [f"`{flag}" for flag in flags]  # those of `new` stand within its usage
        text = "".join((ROOT / f"docs/{each}.md").read_text() for each in pages.get(name, ["sandbox"]))
        assert [flag for flag in flags if flag not in text] == []


def test_the_debugging_pages_test_passes(fake_world):
    run("docs/debugging.md")["test_a_new_colour_changes_only_that_field"](fake_world)


def test_the_lifecycle_pages_test_passes_and_its_dependencies_are_as_it_says(fake_world):
    page = run("docs/lifecycle.md")

    page["test_a_bucket_lives_as_long_as_its_object"](fake_world)

    assert page["needs"]({"spec": {"project": "p"}}).owner.name == "p"


def test_the_pipelines_pages_test_passes_and_its_reconciler_works(fake_world):
    page = run("docs/pipelines.md")
    fake_world.add(page["last_words"])

    page["test_a_pod_knows_how_many_share_its_node"](fake_world)
    fake_world.user.delete(fake_world.new(page["POD"], "b"), grace_period=0)  # it is on a node with no kubelet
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


def test_the_explorer_page_finds_what_it_shows_and_passes_once_mended():
    first, mended = blocks("docs/explorer.md")
    exec(first, page := {"__name__": "page"})
    with pytest.raises(SimulationError) as caught:
        page["test_the_operator"]()
    shown = re.search(r"```text\n(.*?)```", (ROOT / "docs/explorer.md").read_text(), re.DOTALL)[1]
    assert shown in str(caught.value)

    exec(mended, page)

    page["test_the_operator"]()


def test_the_explorer_page_explains_each_rule_and_each_argument():
    page = (ROOT / "docs/explorer.md").read_text()
    names = [*RULES, *list(inspect.signature(explore).parameters)[2:]]

    assert [each for each in names if f"`{each}`" not in page] == []
