"""An `async def` function, and the outside system."""

import asyncio

import pytest
from click.testing import CliRunner

from kit import Operator, PermanentError
from kit.kinds import CONFIG_MAP, POD, SECRET
from kit.objects import Access
from kit.testing import Simulation
from tests.support.operators import SITE, names, ready, run


def test_an_async_function_applies_its_children_side_by_side_and_they_are_pruned(any_world):
    async def function(ctx):
        ctx.require("SecretFound", await ctx.get_async(SECRET, "key"))
        ctx.status.page_count = len(await ctx.list_async(SECRET))
        await ctx.once_async(CONFIG_MAP.new("first"))
        await asyncio.gather(*(ctx.apply_async(CONFIG_MAP.new(page)) for page in ctx.spec.pages))

    async def finalize(ctx):
        await ctx.outside.put(ctx.obj.name)

    queue = asyncio.Queue()
    calls = run(any_world, function, owns=[CONFIG_MAP], reads=[SECRET], finalizer=finalize, outside=queue)
    any_world.create(SITE, "a", spec={"pages": ["one", "two"]})
    any_world.settle()
    assert ready(any_world)[1] == "Waiting"

    any_world.create(SECRET, "key")
    any_world.settle()
    any_world.patch(SITE, "a", spec={"pages": ["two"]})
    any_world.settle()
    assert (names(any_world, CONFIG_MAP), len(calls)) == (["first", "two"], 3)

    any_world.delete(SITE, "a")
    any_world.settle()
    assert queue.get_nowait() == "a"


def test_a_false_require_in_a_task_group_makes_the_sync_wait(fake_world):
    async def check(ctx):
        ctx.require("Up", False, "not yet")

    async def function(ctx):
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(check(ctx))
            tasks.create_task(asyncio.Event().wait())

    run(fake_world, function)
    site = fake_world.create(SITE, "a", spec={})
    fake_world.settle()

    assert ready(fake_world) == ("False", "Waiting", "not yet")
    fake_world.assert_events(site)


def test_a_forgotten_await_is_reported_and_prunes_nothing(fake_world):
    async def function(ctx):
        applying = ctx.apply_async(CONFIG_MAP.new("one"))
        if ctx.spec.paused:
            applying.close()  # as the garbage collector would, but without its warning
        else:
            await applying

    run(fake_world, function, owns=[CONFIG_MAP])
    fake_world.create(SITE, "a", spec={})
    fake_world.settle()

    fake_world.patch(SITE, "a", spec={"paused": True})
    fake_world.settle()

    assert names(fake_world, CONFIG_MAP) == ["one"]
    assert "write `await ctx.apply_async(...)`" in ready(fake_world)[2]


@pytest.mark.parametrize(
    ("member", "arguments"),
    [("apply", [CONFIG_MAP.new("x")]), ("get", [SECRET, "x"]), ("list", [SECRET]), ("exec", ["x", ["true"]])],
)
def test_a_request_that_would_block_the_event_loop_is_refused(fake_world, member, arguments):
    async def function(ctx):
        ctx.get(CONFIG_MAP, "from-the-cache")
        getattr(ctx, member)(*arguments)

    run(fake_world, function, owns=[CONFIG_MAP], reads=[CONFIG_MAP, SECRET], access=[Access.exec()])
    fake_world.create(SITE, "a", spec={})

    with pytest.raises(PermanentError, match=rf"write `await ctx\.{member}_async"):
        fake_world.settle()


def test_a_test_supplies_the_answers_of_exec_and_logs(any_world):
    async def function(ctx):
        result = await ctx.exec_async("web", ["echo", "hi"])
        ctx.status.note = f"{result.stdout} {await ctx.logs_async(ctx.get(POD, 'web'), tail_lines=1)}"

    run(any_world, function, reads=[POD], access=[Access.exec(), Access.logs()])
    any_world.on_exec(lambda pod, command: f"{pod.name} says {command[1]}")
    any_world.on_logs(lambda pod: "first\nlast")
    any_world.create(POD, "web", spec={"containers": [{"name": "main", "image": "web"}]})
    any_world.create(SITE, "a", spec={})
    any_world.settle()

    any_world.assert_has(SITE, "a", status={"note": "web says hi last"})


class Cloud:
    def __init__(self):
        self.buckets = set()

    def state(self):
        return sorted(self.buckets)

    def make(self, name):
        self.buckets.add(name)

    def remove(self, name):
        self.buckets.discard(name)


def buckets(make_cloud):
    operator = Operator("buckets", outside=make_cloud)
    site = operator.controller(SITE)(lambda ctx: ctx.outside.make(ctx.obj.name))
    site.finalizer(lambda ctx: ctx.outside.remove(ctx.obj.name))
    return operator


def test_the_real_outside_system_is_made_only_to_run_and_only_if_no_fake_is_given(fake_world, mocker):
    make_cloud, fake = mocker.Mock(), Cloud()
    operator = buckets(make_cloud)
    assert CliRunner().invoke(operator.command, ["rbac"]).exit_code == 0

    with pytest.raises(TypeError, match="give the test a fake of it"):
        fake_world.add(operator)
    with pytest.raises(TypeError, match="give the test a fake of it"):
        Simulation(operator, lambda world: (yield))
    with pytest.raises(TypeError, match=r"not its class, as in outside=Cloud\(\)"):
        fake_world.add(operator, outside=Cloud)

    fake_world.add(operator, outside=fake)
    fake_world.restart()
    fake_world.create(SITE, "a", spec={})
    fake_world.settle()
    assert (fake.state(), make_cloud.call_count) == (["a"], 0)

    operator(fake_world.informers)
    assert make_cloud.call_count == 1


def test_the_simulation_fails_the_outside_system_and_nothing_leaks():
    def scenario(world):
        for name in "ab":
            world.create(SITE, name, spec={})
        yield
        world.delete(SITE, "a")

    def one_bucket(world):
        assert world.outside.state() == ["b"]

    assert Simulation(buckets(None), scenario, outside=Cloud, end_check=one_bucket).run(seeds=30) > 30
