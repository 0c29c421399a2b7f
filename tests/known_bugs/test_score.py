"""The table of docs/known-bugs.md is what `explore` finds, given only each bug's CRD and its sample."""

import re

import pytest

from kit.testing import SimulationError, explore
from tests.known_bugs.catalogue import BUDGET, BUGS
from tests.support.exploring import end_at_the_first_finding
from tests.support.kinds import ROOT

PAGE = (ROOT / "docs/known-bugs.md").read_text()
# Each has the address of the issue, the rule of the first finding or "missed", and whether it needs the default budget.
ROWS = re.findall(r"^\| \[.*?\]\((http.*?)\) \|.*\| \**([\w ]+?)\**( \(default budget\))? \|$", PAGE, re.MULTILINE)
TABLE = {issue: "missed" if needs_more and BUDGET < 400 else rule for issue, rule, needs_more in ROWS}


def test_the_manual_lists_each_bug_and_states_the_score():
    found = sum(rule != "missed" for rule in TABLE.values())

    assert sorted(TABLE) == sorted(bug.issue for bug in BUGS)
    assert f"finds **{found} of the {len(BUGS)}**" in PAGE
    assert found >= 17


@pytest.mark.filterwarnings("ignore:explore has not finished")
@pytest.mark.parametrize("bug", BUGS, ids=lambda bug: bug.name)
def test_a_bug_is_found_as_the_manual_says(bug, mocker):
    end_at_the_first_finding(mocker)
    try:
        explore(bug.buggy, bug.sample, crds=[bug.crd], outside=bug.outside, budget=BUDGET)
        rule = "missed"
    except SimulationError as error:
        rule = re.search(r"--- 1\. ([\w ]+):", str(error))[1]

    assert rule == TABLE[bug.issue]
