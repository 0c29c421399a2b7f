"""The `why` subcommand against a running manager, and `world.why`. The five stuck objects are in tests/cluster."""

import asyncio
import json
import socket

import pytest
import urllib3
from click.testing import CliRunner

from kit import Result
from kit.kinds import DEPLOYMENT
from kit.manager import why_command
from kit.manager.sharding.shard import shard_of
from kit.manager.why.printing import printed
from kit.manager.why.report import Node, ObjectReport
from kit.objects import owner_reference
from kit.runtime import PermanentError
from kit.testing import wait_for
from tests.support.kinds import CONFIG_MAP, THING, THING_CRD
from tests.support.lifecycle import CRATE
from tests.support.lifecycle import Rig as LifecycleRig
from tests.support.operators import FLEET, SITE, run

DEBUG = {"debug_address": "127.0.0.1:0", "metrics_address": None, "health_probe_address": None}


def why(rig, *arguments):
    host, port = rig.address("/why")
    return CliRunner().invoke(why_command(), [*arguments, f"--address={host}:{port}"])


def state(rig, name="thing/a"):
    return json.loads(why(rig, name, "-o", "json").stdout)["controllers"][0]


def started(new_rig, script=lambda thing: None, **options):
    rig = new_rig(**DEBUG, **options)
    rig.add(script)
    rig.start()
    return rig


def second_replica(new_rig, caplog, **options):
    """It forgets the first replica's address, so that the new one's is found."""
    caplog.clear()
    return started(new_rig, elect=True, **options)


@pytest.mark.parametrize("spelling", ["Thing", "things", "thing.test.example", "things.v1.test.example"])
def test_a_kind_is_spelt_as_for_kubectl(fake, new_rig, spelling):
    fake.create(THING, "a", spec={})
    rig = started(new_rig)

    wait_for(lambda: "Thing default/a, in things: resting" in why(rig, f"{spelling}/a").output)


def test_the_namespace_is_needed_only_if_several_have_that_name(fake, new_rig):
    for namespace, name in [("east", "a"), ("west", "a"), ("west", "b")]:
        fake.create(THING, name, namespace=namespace, spec={})
    rig = started(new_rig)

    wait_for(lambda: "Thing west/b, in things: resting" in why(rig, "thing/b").output)
    assert why(rig, "thing/a").output == "Error: there is a Thing a in east, west; pass --namespace\n"
    assert why(rig, "thing/a", "-n", "east").output.startswith("Thing east/a,")
    assert "Thing default/a&namespace=east #? does not exist" in why(rig, "thing/a&namespace=east #?").output


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        (["pod/a"], 1, "does not sync 'pod'; it syncs Thing.test.example"),
        (["thing"], 2, "write the object as KIND/NAME"),
        (["thing/default/a"], 2, "its namespace with --namespace"),
        (["-o", "mermaid"], 2, "name one as KIND/NAME"),
    ],
)
def test_an_unclear_question_gets_a_message(new_rig, arguments, status, message):
    done = why(started(new_rig), *arguments)

    assert (done.exit_code, message in done.output) == (status, True)


def test_an_address_without_the_endpoint_gets_a_message(new_rig):
    rig = new_rig()
    rig.add()
    rig.start()
    host, port = rig.address("/metrics")
    with socket.create_server(("127.0.0.1", 0)) as taken:
        closed = taken.getsockname()[1]

    wrong, silent = (CliRunner().invoke(why_command(), [f"--address={host}:{each}"]) for each in (port, closed))

    assert (wrong.exit_code, "answers with HTTP 404 and no report" in wrong.output) == (1, True)
    assert (silent.exit_code, "Start the controller with --debug-bind-address" in silent.output) == (1, True)


def test_the_endpoint_only_reads(fake, new_rig):
    fake.create(THING, "a", spec={})
    rig = started(new_rig)
    wait_for(lambda: state(rig)["state"] == "resting")
    host, port = rig.address("/why")
    before = fake.requests()

    assert urllib3.request("POST", f"http://{host}:{port}/why", retries=False).status == 501
    assert [each.exit_code for each in (why(rig), why(rig, "thing/a"))] == [0, 0]
    assert (fake.requests(), len(state(rig)["syncs"])) == (before, 1)


def test_without_an_object_it_ranks_the_failing_the_slowest_and_the_most_often_synced(fake, new_rig):
    def sync(thing):
        if thing.name == "bad":
            raise PermanentError("it has no colour")
        if thing.name == "slow":
            rig.clock.ahead += 40
        return Result(requeue_after=busy.pop() if thing.name == "busy" else None)

    busy, rig = [None, 0, 0, 0, 0, 0], new_rig(**DEBUG)
    for name in ("bad", "slow", "busy", *(f"plain{number}" for number in range(12))):
        fake.create(THING, name, spec={})
    rig.add(sync)
    rig.start()
    wait_for(lambda: rig.clock.ahead)  # the jump would time out a request that is in progress

    def finished():
        report = json.loads(why(rig, "-o", "json").output)
        return report["mostSynced"]["total"] == 15 and report["mostSynced"]["rows"][0]["syncs"] == 6 and report

    report = wait_for(finished)
    firsts = [report[each]["rows"][0]["title"] for each in ("failing", "slowest", "mostSynced")]
    assert firsts == ["Thing default/bad", "Thing default/slow", "Thing default/busy"]
    assert all(each in why(rig).output for each in ("it has no colour", "Slowest (10 of 15):", "Waiting: none"))
    assert why(rig, "-n", "other").output.count(": none") == 4


def test_an_async_sync_that_hangs_shows_its_coroutine(fake, new_rig):
    async def wait_for_the_bank():
        await asyncio.to_thread(rig.release.wait, 120)

    fake.create(THING, "a", spec={})
    rig = new_rig(**DEBUG)
    rig.add(lambda thing: wait_for_the_bank())
    rig.start()

    wait_for(lambda: any("in wait_for_the_bank" in each for each in state(rig).get("stack", ())))


def test_a_standby_names_the_leader(fake, new_rig, caplog):
    fake.create(THING, "a", spec={})
    leader = started(new_rig, elect=True, identity="pod-one_1f")
    wait_for(lambda: state(leader)["state"] == "resting")
    standby = second_replica(new_rig, caplog, identity="pod-two_2e")

    wait_for(lambda: state(standby).get("ask") == "pod-one")
    sentence = "This replica does not hold the Lease default/lock. Ask pod-one, which holds it."
    assert why(standby, "thing/mistyped").exit_code == 1
    assert (sentence in why(standby, "thing/a").output, sentence in why(standby).output) == (True, True)


def test_a_replica_without_the_shard_names_the_one_that_has_it(fake, new_rig, caplog):
    names = {shard_of(f"default/{name}", 2): name for name in "abcdefgh"}.values()
    for name in names:
        fake.create(THING, name, spec={})
    first = started(new_rig, elect=True, shards=2, identity="pod-one_1f")
    wait_for(lambda: all(state(first, f"thing/{name}")["state"] == "resting" for name in names))
    second = second_replica(new_rig, caplog, shards=2, identity="pod-two_2e")

    def answers():
        return {(each["state"], each.get("ask")) for each in (state(second, f"thing/{name}") for name in names)}

    wait_for(lambda: answers() == {("other-replica", "pod-one"), ("resting", None)})
    assert "pod-one" in why(second).output


def test_the_tree_follows_owners_through_the_caches_and_shows_children_in_other_namespaces(fake_world):
    def function(ctx):
        ctx.list(DEPLOYMENT, namespace="", label_selector={"tier": "web"})
        ctx.apply(CONFIG_MAP.new("far", namespace="other"))
        ctx.apply(THING.new("near", spec={}))

    fake_world.install(THING_CRD)
    run(fake_world, function, owns=[CONFIG_MAP, THING], reads=[DEPLOYMENT])
    fake_world.informers.informer(CONFIG_MAP)
    fake_world.create(SITE, "a", spec={})
    fake_world.settle()
    below = {"ownerReferences": [owner_reference(fake_world.find(THING, "near"))]}
    fake_world.create(CONFIG_MAP, "grandchild", metadata=below)
    fake_world.settle()

    assert fake_world.why(SITE, "a").splitlines()[-5:] == [
        "Site default/a",
        "|- owns ConfigMap other/far",
        "|- owns Thing default/near",
        "|  `- owns ConfigMap default/grandchild",
        "`- reads a list of Deployment by tier (0 found)",
    ]
    assert '    n3["ConfigMap default/grandchild"]\n    n2 -->|owns| n3\n' in fake_world.why(
        SITE, "a", output="mermaid"
    )


def test_a_cluster_scoped_object_with_many_children_has_a_short_tree(fake_world):
    def function(ctx):
        for number in range(25):
            ctx.apply(CONFIG_MAP.new(f"c{number}", namespace="default"))

    run(fake_world, function, FLEET, owns=[CONFIG_MAP])
    fake_world.create(FLEET, "a", spec={})
    fake_world.settle()

    assert fake_world.why(FLEET, "a").splitlines()[-1] == "`- owns 5 more"


@pytest.mark.parametrize("output", ["text", "mermaid"])
def test_a_name_cannot_forge_a_line_or_end_a_label(output):
    report = ObjectReport(None, [], Node('Role a"]\n\x1b[2J<b>'))

    text = printed(report, output)

    assert ("\x1b" in text, text.count("\n")) == (False, 1 + (output == "mermaid"))
    assert output == "text" or text.count('"') == 2


def test_a_lifecycle_object_says_which_dependency_it_waits_for(fake_world):
    LifecycleRig(fake_world).start().create(needs=["Shelf top"])

    report = fake_world.why(CRATE, "c")

    assert "It is waiting: it waits for Shelf default/top, which does not exist" in report
    assert "reads Shelf default/top (absent)" in report


def test_a_handler_that_always_asks_for_another_sync_is_reported_with_the_cause(fake_world):
    run(fake_world, lambda ctx: ctx.requeue_after(0))
    fake_world.create(SITE, "a", spec={})

    with pytest.raises(AssertionError, match="each sync asks for the next one at once"):
        fake_world.settle()


def test_many_edits_by_a_user_are_no_loop(fake_world):
    run(fake_world, lambda ctx: setattr(ctx.status, "note", ctx.spec.text))
    fake_world.create(SITE, "a", spec={})
    for number in range(12):
        fake_world.patch(SITE, "a", spec={"text": str(number)})
        fake_world.settle()

    assert "hot loop" not in fake_world.why(SITE, "a")


def test_a_writer_that_keeps_removing_a_field_is_not_taken_for_a_hot_loop(fake_world):
    run(fake_world, lambda ctx: ctx.apply(CONFIG_MAP.new("c", data={"a": "b", "c": "d"})) and None, owns=[CONFIG_MAP])
    fake_world.create(SITE, "a", spec={})
    fake_world.settle()
    for _ in range(6):
        fake_world.patch(CONFIG_MAP, "c", data={"a": None})
        fake_world.settle()

    report = fake_world.why(SITE, "a")
    assert ("The previous 5 syncs were the same" in report, "hot loop" in report) == (True, False)
