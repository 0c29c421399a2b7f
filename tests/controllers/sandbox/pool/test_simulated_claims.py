import pytest

from benchmarks.pool_scenarios import pool_simulations
from controllers.sandbox.pool import transitions
from kit import Client
from kit.testing import SimulationError
from tests.support.sampling import run_a_sample


@pytest.mark.parametrize("name", pool_simulations())
def test_no_fault_deletes_or_shares_a_claimed_pod(name):
    """`scripts/benchmark simulate` tries every systematic fault, and more seeds."""
    assert run_a_sample(pool_simulations()[name], every=20, seeds=15) > 20


def test_the_invariant_notices_a_deletion_without_a_precondition(mocker):
    delete = Client.delete
    mocker.patch.object(Client, "delete", lambda self, obj, resource_version=None, **more: delete(self, obj, **more))

    with pytest.raises(SimulationError, match="no_claimed_pod_is_deleted"):
        run_a_sample(pool_simulations()["claims_race_a_scale_down"], every=1, seeds=200)


def test_the_invariant_notices_a_claim_without_a_precondition(mocker):
    def careless(*arguments):
        patch = transitions.claiming(*arguments)
        del patch["metadata"]["resourceVersion"]
        return patch

    mocker.patch("benchmarks.pool_scenarios.claiming", careless)

    with pytest.raises(SimulationError, match="no_pod_serves_two_claims"):
        pool_simulations()["claims_race_a_rollout"].replay(0)
