"""What users and claimers do to pools, for the simulation, and the invariants that protect each claim."""

import functools
from collections.abc import Callable, Iterator
from typing import Any

from controllers.sandbox import ENV, POOL, TEMPLATE, crds, release
from controllers.sandbox.handler import pool_operator, sandbox_kit
from controllers.sandbox.pool.claiming import Claimer, ClaimRequest
from controllers.sandbox.pool.marks import IDLE, PHASE_LABEL, RUNNING, SANDBOX_ID, STARTING
from controllers.sandbox.pool.pods import is_claimable
from controllers.sandbox.pool.transitions import Terms, claiming
from kit import Object
from kit.kinds import CONFIG_MAP, POD
from kit.runtime import ConflictError, NotFoundError
from kit.testing import SETTLE, Scene, Simulation

Steps = Iterator[Any]
A_DAY = 86_400  # as a startup timeout, so that no run lasts long enough to reach it


def _note(world: Scene, pod: Object) -> None:
    """Record what a claimer has been told. The ConfigMap `won` keeps every claim, and `held` those not yet released."""
    for ledger in ("won", "held"):
        world.patch(CONFIG_MAP, ledger, data={pod.labels[SANDBOX_ID]: pod.name})


def _claims(world: Scene, ledger: str) -> dict[str, str]:
    """Return the name of each claim's Pod, by sandbox id."""
    return dict((world.find(CONFIG_MAP, ledger) or Object()).get("data") or {})


def claim(world: Scene, sandbox_id: str) -> None:
    """Try once, with the code of `claim`."""
    Claimer(world.user, world.new(ENV, "e"), ClaimRequest(sandbox_id, startup_timeout=A_DAY)).step()
    for pod in world.user.list(POD, label_selector={SANDBOX_ID: sandbox_id}):
        _note(world, pod)


def slow_claimer(world: Scene, sandbox_id: str) -> Callable[[], None]:
    """Read the idle Pods now. The function that is returned writes a claim, however old that read has become."""
    read = [pod for pod in world.list(POD) if is_claimable(pod)]

    def write() -> None:
        for pod in read:
            patch = claiming(pod, Terms(sandbox_id, "app:1", A_DAY, None), world.user.clock.time())
            try:
                _note(world, world.user.patch(pod, patch, type="strategic"))
            except (ConflictError, NotFoundError):
                continue
            return

    return write


def give_back(world: Scene, sandbox_id: str) -> None:
    if name := _claims(world, "held").get(sandbox_id):
        world.patch(CONFIG_MAP, "held", data={sandbox_id: None})
        release(world.user, name, sandbox_id=sandbox_id)


def no_claimed_pod_is_deleted(world: Scene) -> bool:
    pods = (world.find(POD, name) for name in _claims(world, "held").values())
    return all(pod and not pod.deleting and pod.labels[PHASE_LABEL] in (STARTING, RUNNING) for pod in pods)


def no_pod_serves_two_claims(world: Scene) -> bool:
    used = list(_claims(world, "won").values())
    is_idle_again = any(pod.name in used and pod.labels[PHASE_LABEL] == IDLE for pod in world.list(POD))
    return len(set(used)) == len(used) and not is_idle_again


def each_pool_has_its_pods(world: Scene) -> None:
    held, pods = set(_claims(world, "held").values()), world.list(POD)
    replicas = sum(pool["spec"]["replicas"] for pool in world.list(POOL))
    assert len(pods) == max(replicas, len(held)), f"there are {len(pods)} Pods for {replicas} replicas"
    assert all(pod.labels[PHASE_LABEL] == RUNNING if pod.name in held else is_claimable(pod) for pod in pods)


def _start(world: Scene, member: dict[str, Any], **env: Any) -> None:
    world.run_workloads()
    world.create(CONFIG_MAP, "won")
    world.create(CONFIG_MAP, "held")
    pod = {"spec": {"containers": [{"name": "main", "image": "app:1"}]}}
    world.create(TEMPLATE, "t", spec={"idleImage": "idle:1", "template": pod})
    world.create(ENV, "e", spec={"templateRef": {"name": "t"}, **_members(member), **env})


def _members(member: dict[str, Any]) -> dict[str, Any]:
    return {"clusters": [{"clusterID": "local", "members": [{"name": "m"} | member]}]}


def claims_race_a_scale_down(world: Scene) -> Steps:
    _start(world, {"spec": {"replicas": 2}})
    yield SETTLE
    late = slow_claimer(world, "late")
    world.patch(ENV, "e", spec=_members({"spec": {"replicas": 0}}))
    yield
    claim(world, "first")
    yield
    late()
    yield
    give_back(world, "first")


def claims_race_a_rollout(world: Scene) -> Steps:
    _start(world, {"spec": {"replicas": 2}}, overrides={"updateStrategy": {"maxUnavailable": 2}})
    yield SETTLE
    late = slow_claimer(world, "late")
    claim(world, "first")
    world.patch(TEMPLATE, "t", spec={"idleImage": "idle:2"})
    yield
    claim(world, "second")
    yield
    late()
    yield
    give_back(world, "first")
    yield
    claim(world, "third")


def a_claim_races_the_autoscaler(world: Scene) -> Steps:
    group = {"name": "default", "enabled": True, "maxReplicas": 1, "scaleDownPolicy": {"idleTimeoutSeconds": 100}}
    _start(world, {"config": {}}, autoscaling={"groups": [group]})
    yield SETTLE
    claim(world, "too-early")
    yield
    claim(world, "first")
    yield
    give_back(world, "first")
    yield
    claim(world, "second")


def pool_simulations() -> dict[str, Simulation]:
    # Deleting a pool ends its claims on purpose, so no pool or env is deleted and created again.
    return {
        each.__name__: Simulation(
            [functools.partial(sandbox_kit, report_availability=True), pool_operator()],
            each,
            crds=crds(),
            strict=True,
            invariants=[no_claimed_pod_is_deleted, no_pod_serves_two_claims],
            end_check=each_pool_has_its_pods,
            without_faults=["recreate"],
        )
        for each in (claims_race_a_scale_down, claims_race_a_rollout, a_claim_races_the_autoscaler)
    }
