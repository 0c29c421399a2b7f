import json
import os
import re
import sys
from concurrent.futures import ThreadPoolExecutor
from xml.etree import ElementTree

import click
import pytest

from benchmarks.peers import report
from benchmarks.peers.chart import LONGEST, chart
from benchmarks.peers.cluster import API_SERVER_FLAGS
from benchmarks.peers.command import in_turns
from benchmarks.peers.environments import contestant
from benchmarks.peers.parents import CONFIG_MAP, PARENT, check_served, crd_for, serve_parents
from benchmarks.peers.pods import Pods
from benchmarks.peers.report import CPU, Ratio
from kit.testing import BinariesUnavailableError, ControlPlane

KIT, FLOOR = contestant("kit"), contestant("floor")


def cache_results(**seconds):
    return {"cache": {name: [{CPU: each, report.HELD: each} for each in runs] for name, runs in seconds.items()}}


@pytest.fixture
def control_plane():
    """Not the shared one, where other tests would find these Pods."""
    if sys.platform != "linux":
        (pytest.fail if os.environ.get("CI") else pytest.skip)("the benchmarks need Linux")
    try:
        plane = ControlPlane(*API_SERVER_FLAGS)
    except BinariesUnavailableError as error:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"no real API server: {error}")
    with plane:
        yield plane


def test_the_kit_and_the_floor_do_each_work(control_plane):
    control_plane.install(crd_for(KIT))
    pods = Pods(control_plane, "pods", count=5, events=3)

    with ThreadPoolExecutor() as executor:  # at once, since no time is asserted
        parents = executor.map(lambda each: serve_parents(control_plane, each, 4, workers=2), [KIT, FLOOR])
        events = executor.map(pods.take_events, [KIT, FLOOR])
        caches = in_turns("cache", pods.fill_cache, [KIT, FLOOR], runs=1)
        (by_kit, by_floor), events = parents, list(events)

    assert 4.5 < pods.kilobytes_each < 5.5
    assert "kit / floor" in report.ratio_table({"cache": caches})
    assert [list(each) for each in events] == [[report.CPU_PER_EVENT]] * 2
    assert (by_floor[report.REQUESTS], by_floor[report.WRITES]) == (9, 2)
    assert by_kit[report.WRITES] >= 2


@pytest.mark.parametrize("name", ["kit", "operator"])
def test_a_bare_loop_makes_the_same_requests_and_stores_the_same_objects(control_plane, name):
    def traces_of(each):
        serve_parents(control_plane, each, 2, workers=1)
        namespace = f"parents-{each.name}".replace("_", "-")
        calls = [call for call in control_plane.calls(namespace) if call.resource not in ("", "leases", "events")]
        stored = [control_plane.client().get(kind, "parent-0", namespace=namespace) for kind in (PARENT, CONFIG_MAP)]
        for obj in stored:
            obj.metadata["managedFields"].sort(key=lambda entry: entry["manager"])
        text = re.sub(rf"{namespace}|[0-9a-f-]{{36}}|\d[-:T\d]+Z?", "", json.dumps(stored, sort_keys=True))
        return sorted((call.verb, call.resource, call.name) for call in calls), text

    control_plane.install(crd_for(contestant(name)))

    assert traces_of(contestant(f"{name}_bare")) == traces_of(contestant(name))


def test_contestants_take_turns_in_alternating_order():
    order = []

    in_turns("cache", lambda each: order.append(each.name), [KIT, FLOOR], runs=3)

    assert order == ["kit", "floor", "floor", "kit", "kit", "floor"]


def test_a_ratio_is_of_the_medians_and_its_spread_is_of_the_runs():
    results = cache_results(kit=[1, 4, 2], kopf=[30, 20, 24])

    assert Ratio("cache", CPU, "kopf", "kit").of(results) == (12, 5, 30)


def test_a_ratio_is_left_out_without_both_contestants_and_is_a_dash_with_nothing_to_divide_by():
    table = report.ratio_table(cache_results(kit=[3], floor=[0]))

    assert [line.split() for line in table.splitlines()[1:]] == [
        ["cache:", "CPU", "(s)", "kit", "/", "floor", "-", "-..-"]
    ]


def test_the_table_gives_the_median_the_spread_and_the_multiple_of_the_kit():
    table = report.work_table(cache_results(kit=[1, 4, 2], kopf=[30, 20, 25])["cache"])

    assert re.search(r"kopf +25 +20\.\.30 +12\.5\n", table)


def test_bars_are_in_proportion_and_the_shortest_is_first():
    svg = ElementTree.fromstring(chart(cache_results(kopf=[8], kit=[2]), {"cache": "A & B"}))

    assert [int(bar.get("width")) for bar in svg.findall(".//{*}rect")] == [LONGEST / 4, LONGEST] * 2


@pytest.mark.parametrize(
    "fault", [{"status": {}}, {"spec": {"colour": "blue"}}, {"metadata": {"name": "a", "uid": "another"}}], ids=str
)
def test_a_wrong_end_state_fails_the_run(fault):
    parent = PARENT.new("a", metadata={"uid": "1"}, spec={"colour": "red"}, status={"child": "a"})
    child = CONFIG_MAP.new("a", metadata={"ownerReferences": [{"uid": "1", "controller": True}]}, data=parent["spec"])
    check_served([parent], [child])

    parent.update(fault)

    with pytest.raises(click.ClickException, match="lacks its child or its status"):
        check_served([parent], [child])
