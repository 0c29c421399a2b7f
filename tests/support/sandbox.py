"""Templates and envs for tests, and a view of what the controller makes of them."""

from click.testing import CliRunner

from controllers.sandbox import ENV, POOL, TEMPLATE
from kit.files import to_yaml
from kit.objects import find_condition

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
