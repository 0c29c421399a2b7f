"""What users do to sandbox-controller, for the simulation."""

from collections.abc import Iterator
from typing import Any

from controllers.sandbox import ENV, POOL, TEMPLATE, crds
from controllers.sandbox.handler import sandbox_kit
from kit import Kind
from kit.testing import SETTLE, Scene, Simulation

SECRET = Kind("v1", "Secret")
Steps = Iterator[Any]


def pod(image: str) -> dict[str, Any]:
    return {"spec": {"containers": [{"name": "main", "image": image}]}}


def template(image: str) -> dict[str, Any]:
    return {"version": "1.0.0", "idleImage": "idle:1", "template": pod(image)}


def env(*members: dict[str, Any], template: str = "t", **more: Any) -> dict[str, Any]:
    return {"templateRef": {"name": template}, "clusters": [{"clusterID": "local", "members": list(members)}], **more}


def member(name: str, replicas: int | None = 1, **spec: Any) -> dict[str, Any]:
    return {"name": name, "spec": spec | ({} if replicas is None else {"replicas": replicas})}


def one_env(world: Scene) -> Steps:
    world.create(TEMPLATE, "t", spec=template("app:1"))
    yield
    world.create(ENV, "e", spec=env(member("m")))


def a_whole_life(world: Scene) -> Steps:
    world.create(ENV, "e", spec=env(member("a"), member("b")))
    yield
    world.create(TEMPLATE, "t", spec=template("app:1"))
    yield
    world.create(SECRET, "ips-e")
    yield
    world.patch(TEMPLATE, "t", spec=template("app:2"))
    yield
    world.patch(ENV, "e", spec=env(member("a", 3), member("c", idleImage="idle:9", template=pod("frozen:1"))))
    yield
    world.delete(POOL, "a")
    yield
    world.delete(SECRET, "ips-e")
    yield
    world.create(ENV, "short-lived", spec=env(member("d")))
    yield
    world.delete(ENV, "short-lived")


def a_member_moves_to_another_env(world: Scene) -> Steps:
    world.create(TEMPLATE, "t", spec=template("app:1"))
    world.create(ENV, "first", spec=env(member("m"), member("n")))
    yield
    world.create(ENV, "second", spec=env(member("m", 2), member("n", 2)))
    yield
    world.patch(ENV, "first", spec=env(member("n")))
    yield
    world.delete(ENV, "first")


def others_write_to_the_pools(world: Scene) -> Steps:
    world.create(TEMPLATE, "t", spec=template("app:1"))
    world.create(ENV, "e", spec=env(member("scaled", None), member("fixed")))
    yield SETTLE
    world.user.patch(world.new(POOL, "scaled"), {"spec": {"replicas": 5}}, subresource="scale")
    yield
    world.patch(TEMPLATE, "t", spec=template("app:2"))
    yield
    world.patch(POOL, "fixed", spec={"replicas": 9, "idleImage": "drift:1"}, metadata={"labels": {"theirs": "yes"}})
    yield
    world.patch(POOL, "scaled", status={"idleReplicas": 5}, metadata={"finalizers": ["pools.example/drain"]})
    yield
    world.patch(ENV, "e", spec=env(member("fixed")))
    yield SETTLE
    world.patch(ENV, "e", spec=env(member("scaled", None), member("fixed")))
    yield
    world.patch(POOL, "scaled", metadata={"finalizers": None})


def a_rollout_is_held_back(world: Scene) -> Steps:
    world.create(TEMPLATE, "t", spec=template("app:1"))
    world.create(ENV, "e", spec=env(member("m"), overrides={"updateStrategy": {"autoUpdate": False}}))
    yield SETTLE
    world.patch(TEMPLATE, "t", spec=template("app:2"))
    yield
    world.patch(ENV, "e", spec=env(member("m", 4)))
    yield
    world.create(SECRET, "ips-e")
    yield SETTLE  # without its template, a pool stays as it is, pull Secret and all
    world.delete(TEMPLATE, "t")


def a_template_breaks_and_heals(world: Scene) -> Steps:
    world.create(TEMPLATE, "t", spec=template("app:1"))
    world.create(ENV, "e", spec=env(member("m")))
    yield
    world.patch(TEMPLATE, "t", spec=template("idle:1"))
    yield
    world.patch(ENV, "e", spec=env(member("m", 2), member("n")))
    yield
    world.create(TEMPLATE, "other", spec=template("app:3"))
    yield
    world.patch(ENV, "e", spec={"templateRef": {"name": "other"}})


def a_pool_has_one_env(world: Scene) -> bool:
    return all(len(pool.owner_references) == 1 for pool in world.list(POOL))


def simulations() -> dict[str, Simulation]:
    # An env that is made again has new pools, so scenarios about what a pool remembers go without that fault.
    remembering = (others_write_to_the_pools, a_rollout_is_held_back)
    scenarios = (one_env, a_whole_life, a_member_moves_to_another_env, a_template_breaks_and_heals, *remembering)
    return {
        each.__name__: Simulation(
            sandbox_kit,
            each,
            crds=crds(),
            workers=2,
            invariants=[a_pool_has_one_env] if each is a_member_moves_to_another_env else [],
            without_faults=["recreate"] if each in remembering else [],
        )
        for each in scenarios
    }
