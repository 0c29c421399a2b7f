"""The pool controller in a world whose Pods run, and a view of what it makes."""

import functools
from collections import Counter

from controllers.sandbox import ENV, POOL, TEMPLATE, claim, crds
from controllers.sandbox.handler import pool_operator, sandbox_kit
from kit import Client
from kit.kinds import POD
from kit.objects import find_condition
from kit.runtime import Clock
from tests.support.operators import add
from tests.support.sandbox import HASH, env, pod, template

PREFIX = "agentbox.navix.sh/"
PHASE = PREFIX + "sandbox-phase"
OPERATOR = pool_operator()


def revision(name, image="app:1"):
    return pod(image) | {"metadata": {"labels": {HASH: name}}}


def marks(obj):
    """Its annotations, without their prefix."""
    return {key.removeprefix(PREFIX): value for key, value in obj.annotations.items()}


class WorldClock(Clock):
    """While a claimer sleeps, the controller and the kubelet work."""

    def __init__(self, world):
        self.time, self.monotonic, self.random = world.clock.time, world.clock.monotonic, world.clock.random
        self.sleep = world.advance


class Pools:
    def __init__(self, world, *, with_envs=False):
        self.world = world
        self.client = Client(world.user.transport, clock=WorldClock(world), namespace=world.namespace)
        world.install(*crds())
        if with_envs:
            world.add(OPERATOR)
            world.add(functools.partial(sandbox_kit, report_availability=True))
        else:
            add(world, OPERATOR)
        self.kubelet = world.run_workloads()

    def add_pool(self, replicas=2, name="m", metadata=None, **spec):
        spec = {"replicas": replicas, "idleImage": "idle:1", "template": revision("a")} | spec
        self.world.create(POOL, name, metadata=metadata or {}, spec=spec)
        self.world.settle()

    def add_env(self, *members, **spec):
        self.world.user.create(template(self.world.namespace))
        self.world.user.create(env(*members, namespace=self.world.namespace, template=self.world.namespace, **spec))
        self.world.settle()

    def change(self, name="m", **spec):
        self.world.patch(POOL, name, spec=spec)
        self.world.settle()

    def change_template(self, **spec):
        self.world.patch(TEMPLATE, self.world.namespace, spec=spec)
        self.world.settle()

    def label(self, pod, **labels):
        self.world.patch(
            POD, pod.name, metadata={"labels": {PREFIX + k.replace("_", "-"): v for k, v in labels.items()}}
        )

    def claim(self, **options):
        return claim(self.client, "e", **options)

    def pods(self):
        return self.world.list(POD)

    def names(self):
        return {each.name for each in self.pods()}

    def phases(self):
        return Counter(each.labels[PHASE] for each in self.pods())

    def revisions(self):
        return Counter(each.labels[HASH] for each in self.pods())

    def pool(self, name="m"):
        return self.world.find(POOL, name)

    def replicas(self, *names):
        return [self.pool(name)["spec"]["replicas"] for name in names or ["m"]]

    def condition(self, type, kind=POOL):
        found = find_condition(self.world.find(kind, "e" if kind == ENV else "m").get("status"), type)
        return found and (found["status"], found["reason"], found["message"])

    def events(self, kind=POOL):
        found = self.world.events(self.world.find(kind, "e" if kind == ENV else "m"))
        return [(each.type, each.reason, each.message) for each in found]
