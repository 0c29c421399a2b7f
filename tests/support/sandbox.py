"""Templates and envs for tests, and a view of what the controller makes of them."""

from click.testing import CliRunner

from controllers.sandbox import ENV, POOL, TEMPLATE
from kit.files import to_yaml
from kit.objects import deep_copy, find_condition

HASH = "agentbox.navix.sh/template-hash"


def pod(image="app:1", **fields):
    return {"spec": {"containers": [{"name": "main", "image": image}], **fields}}


def template(name="t", metadata=None, **spec):
    return TEMPLATE.new(
        name, metadata=metadata or {}, spec={"version": "1.0.0", "idleImage": "idle:1", "template": pod()} | spec
    )


def member(name="m", replicas=2, **fields):
    return {"name": name, "spec": {} if replicas is None else {"replicas": replicas}} | fields


def segment(*members, cluster="local"):
    return {"clusterID": cluster, "members": list(members)}


def env(*members, name="e", namespace="default", template="t", metadata=None, **spec):
    spec = {"templateRef": {"name": template}, "clusters": [segment(*members or [member()])]} | spec
    return ENV.new(name, namespace=namespace, metadata=metadata or {}, spec=spec)


_SELECTOR = "agentbox.navix.sh/instance-type-node-selector"
_POD = "template.spec.template"
# The values that `varied_inputs` gives to each field. Some are invalid, and some are equal in Python but not in JSON.
_VARIED = {
    "secret": [True, False],
    "env.metadata.name": ["e", "f", "g"],
    "env.metadata.labels": [{}, {"scheduling.navix.sh/team": "a"}, {"scheduling.navix.sh/user": "u"}],
    "env.spec.overrides.image": [None, "", "app:2", "app:3", "idle:1", "Bad Image"],
    "env.spec.overrides.podCreationImagePolicy": [None, "IdleImage", "PoolDefaultImage"],
    "env.spec.overrides.defaultIdleTimeout": [None, "", "90s", "1h", "soon"],
    "env.spec.overrides.gateway": [None, {}, {"enabled": True}, {"enabled": 1}, {"enabled": 1.0, "a": None}],
    "env.spec.overrides.envd": [None, {"verbose": True}, {"verbose": False}, {"verbose": 1}],
    "env.spec.overrides.updateStrategy": [None, {"maxUnavailable": 0}, {"maxUnavailable": "5%", "autoUpdate": False}],
    "env.spec.overrides.volumes": [None, [], *([{"claimName": "c", "mountPath": each}] for each in ("/a", "/b", "/"))],
    "template.metadata.name": ["t", "u"],
    "template.metadata.labels": [{}, {"a": "b", HASH: "x"}, {"agentbox.io/sync-source": "x"}],
    "template.metadata.annotations": [{}, {"agentbox.navix.sh/allow-unenforceable-readonly-volumes": "true"}],
    "template.spec.version": [None, "1", "2"],
    "template.spec.idleImage": ["idle:1", "idle:2", ""],
    "template.spec.runtimes": [None, [], [{"name": "a", "port": 1, "config": {"b": [None, 1e30, 2**63]}}]],
    f"{_POD}.metadata": [None, {}, {"labels": {}}, {"labels": {HASH: "x", "a": "b"}}, []],
    f"{_POD}.spec.containers": [*([{"name": each, "env": [{"name": "A"}]}] for each in "abc"), []],
    f"{_POD}.spec.hostPID": [None, True, False, 0],
    f"{_POD}.spec.hostname": [None, "null", "\u00e9\U0001f600\u2028\n", "x" * 33_000],
    f"{_POD}.spec.nodeSelector": [None, {"disk": "hdd"}, {"a": "1", "b": "2"}, {"b": "2", "a": "1"}],
    f"{_POD}.spec.imagePullSecrets": [None, [], [{"name": "ips-e"}], [{"name": "ips-f"}, {"name": "x"}], "x"],
    "member.name": ["m", "n", "o", "Not_A_Name"],
    "member.spec.replicas": [None, 0, 1, 2],
    "member.metadata.annotations": [{}, {"a": "b"}, {_SELECTOR: '{"disk": "ssd"}'}, {_SELECTOR: "{}"}],
    "member.config.annotations": [{}, {"a": "c"}, {"b": "c"}, {_SELECTOR: "{}"}],
    "member.config.scalingGroup": ["", "g"],
    "member.config.inlineResources": [None, {}, {"requests": {"cpu": 1}}, {"requests": {"cpu": "1"}, "limits": None}],
    "member.config.updateStrategy": [None, {"maxUnavailable": 0}, {"maxUnavailable": 1}],
}


def varied_inputs(chance, count):
    """Yield an env, a template, a member, and whether the pull Secret exists.

    Most cases differ from the one before in a single field, which shows if a cache overlooks that field.
    """
    for number in range(count):
        if number % 20 == 0:
            case = {"env": env(), "template": template(), "member": member(), "secret": False}
        path = chance.choice(list(_VARIED))
        *parents, name = path.split(".")
        parent = case = deep_copy(case)
        for step in parents:
            parent = parent.setdefault(step, {})
        parent[name] = chance.choice(_VARIED[path])
        yield tuple(deep_copy(case).values())


def invoke(command, *objects, flags=""):
    """With the objects on its standard input."""
    text = "---\n".join(map(to_yaml, objects))
    done = CliRunner().invoke(command, ["-", *flags.split()], input=text, standalone_mode=False, catch_exceptions=False)
    done.exit_code = done.return_value
    return done


class Sandboxes:
    """Templates are cluster-scoped, so this one is named after the world's namespace."""

    def __init__(self, world):
        self.world = world
        self.user = world.user
        self.template_name = world.namespace

    def add_template(self, **fields):
        return self.user.create(template(self.template_name, **fields))

    def add_env(self, *members, **fields):
        return self.user.create(
            env(*members, namespace=self.world.namespace, **{"template": self.template_name} | fields)
        )

    def edit_template(self, **spec):
        self.user.patch(TEMPLATE.new(self.template_name), {"spec": spec})

    def edit_env(self, **spec):
        self.user.patch(self.world.new(ENV, "e"), {"spec": spec})

    def set_members(self, *members):
        self.edit_env(clusters=[segment(*members)])

    def env(self, name="e"):
        return self.world.find(ENV, name)

    def pool(self, name="m"):
        return self.world.find(POOL, name)

    def spec(self, name="m"):
        return (self.pool(name) or {}).get("spec", {})

    def condition(self, type="Ready", name="e"):
        """Its reason, once it is about the env's present spec."""
        live = self.env(name)
        found = find_condition(live.get("status"), type)
        return found["reason"] if found and found["observedGeneration"] == live.generation else None

    def until(self, reason="AllMembersActive", name="e"):
        self.world.until(lambda: self.condition(name=name) == reason)

    def warnings(self, name="e"):
        return [(each.reason, each.message) for each in self.world.events(self.env(name)) if each.type == "Warning"]
