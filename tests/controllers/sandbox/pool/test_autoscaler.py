import pytest

from controllers.sandbox import ENV, POOL, ClaimError, release
from tests.support.pools import Pools
from tests.support.sandbox import member

WARM = {"podCreationImagePolicy": "PoolDefaultImage"}


@pytest.fixture
def pools(fake_world):
    return Pools(fake_world, with_envs=True)


def scaled(name="m", **config):
    return member(name, None, config={"scalingGroup": "g"} | config)


def add_env(pools, *members, **group):
    pools.add_env(
        *members or [scaled()], overrides=WARM, autoscaling={"groups": [{"name": "g", "enabled": True} | group]}
    )


def try_to_claim(pools, **options):
    with pytest.raises(ClaimError):
        pools.claim(timeout=0, **options)


def test_an_empty_pool_grows_for_a_waiting_claim_and_shrinks_when_unused(any_world):
    pools = Pools(any_world, with_envs=True)
    add_env(pools)
    any_world.advance(60)
    assert pools.replicas() == [0]

    release(pools.client, pools.claim())
    any_world.settle()
    assert (pools.replicas(), list(pools.pool()["status"]["autoscaling"])) == ([1], ["lastScaleUpTime"])

    any_world.advance(600)
    assert (pools.replicas(), pools.pods()) == ([0], [])
    assert sorted(pools.pool()["status"]["autoscaling"]) == ["idleZeroSince", "lastScaleDownTime", "lastScaleUpTime"]
    assert [message for _, reason, message in pools.events(ENV) if reason.startswith("Scaled")] == [
        "scaled pool m from 0 to 1 replicas",
        "scaled pool m from 1 to 0 replicas",
    ]


def test_growth_is_a_quarter_of_the_running_pods_after_the_threshold_and_the_cooldown(pools):
    add_env(pools, scaleUpPolicy={"idleThresholdSeconds": 10, "cooldownSeconds": 50})
    pools.change(replicas=5)
    seen = []

    for claims, waits in ((5, (9, 1)), (2, (49, 1))):
        for _ in range(claims):
            pools.claim()
        for wait in waits:
            pools.world.advance(wait)
            seen += pools.replicas()

    assert seen == [5, 7, 7, 9]


@pytest.mark.parametrize(("window", "replicas"), [(20, 0), (40, 1), (0, 1)])
def test_growth_needs_a_claim_within_the_quiet_window(pools, window, replicas):
    add_env(pools, scaleUpPolicy={"idleZeroQuietWindowSeconds": window})
    try_to_claim(pools)

    pools.world.advance(60)

    assert pools.replicas() == [replicas]


def test_a_step_down_is_a_quarter_of_the_replicas_and_only_of_pods_that_have_long_been_idle(pools):
    add_env(pools)
    pools.change(replicas=5)
    pools.claim()
    pools.world.advance(200)
    pools.change(replicas=9)
    seen = []

    for wait in (99, 1, 59, 1, 60, 80, 60, 60, 60, 60):
        pools.world.advance(wait)
        seen += pools.replicas()

    assert seen[:8] == [9, 6, 6, 5, 5, 3, 2, 1]
    assert pools.phases()["running"] == 1


def test_replicas_rise_to_the_running_pods_whatever_the_bounds(pools):
    add_env(pools, scaled(maxReplicas=1), maxReplicas=1)
    pools.change(replicas=3)
    pools.claim(), pools.claim()
    assert pools.replicas() == [3]

    pools.change(replicas=0)

    assert pools.replicas() == [2]


def test_a_groups_bounds_cover_all_its_pools_and_only_limit_steps(pools):
    fixed = member("fixed", 1, config={"scalingGroup": "g"})
    add_env(pools, scaled("a"), scaled("b"), fixed, minReplicas=4, maxReplicas=2)
    assert pools.replicas("a", "b", "fixed") == [0, 0, 1]

    try_to_claim(pools, member="a")
    try_to_claim(pools, member="b")
    pools.world.advance(100)
    assert pools.replicas("a", "b", "fixed") == [1, 0, 1]

    pools.change("b", replicas=5)
    pools.world.advance(2000)
    assert sum(pools.replicas("a", "b", "fixed")) == 4


def test_a_members_bounds_limit_its_own_pool(pools):
    add_env(pools, scaled(minReplicas=1, maxReplicas=2))
    sandboxes = [pools.claim(), pools.claim()]
    with pytest.raises(ClaimError, match="replicas: 2, claimed: 2"):
        pools.claim()

    for each in sandboxes:
        release(pools.client, each)
    pools.world.advance(2000)
    assert pools.replicas() == [1]


@pytest.mark.parametrize(
    ("each", "group"),
    [(scaled(), {"enabled": False}), (scaled(scalingGroup="other"), {}), (scaled() | {"spec": {"replicas": 0}}, {})],
    ids=["disabled", "another group", "fixed replicas"],
)
def test_other_members_are_not_scaled(pools, each, group):
    add_env(pools, each, **group)
    try_to_claim(pools)

    pools.world.advance(100)

    assert (pools.replicas(), pools.pool().generation) == ([0], 1)


def test_a_pool_that_cannot_create_its_pods_does_not_keep_growing(pools):
    add_env(pools)
    pools.world.fail("create pods", 403, times=10_000)

    with pytest.raises(ClaimError, match="403"):
        pools.claim(timeout=120)

    pools.world.assert_has(POOL, "m", spec={"replicas": 1})
