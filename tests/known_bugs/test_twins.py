"""`explore` has no finding on the fixed twin of any known bug. Some bugs share a twin."""

import pytest

from kit.testing import explore
from tests.known_bugs.catalogue import BUDGET, BUGS


@pytest.mark.filterwarnings("ignore:explore has not finished")
@pytest.mark.parametrize("bug", {id(bug.fixed): bug for bug in BUGS}.values(), ids=lambda bug: bug.name)
def test_a_fixed_twin_has_no_finding(bug):
    result = explore(bug.fixed, bug.sample, crds=[bug.crd], outside=bug.outside, budget=BUDGET)

    assert (result.not_varied, result.runs_with_faults > 25) == ({}, True)
