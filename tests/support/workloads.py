"""Small workloads, and short ways to look at their Pods."""

from kit.kinds import DAEMON_SET, DEPLOYMENT, JOB, PERSISTENT_VOLUME_CLAIM, POD, STATEFUL_SET
from kit.objects import find_condition

CLAIM = PERSISTENT_VOLUME_CLAIM


def claim_spec(size="1Gi"):
    return {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": size}}}


def pod_spec(image="app:1", container=None, **fields):
    return {"containers": [{"name": "main", "image": image, **(container or {})}], **fields}


def mounting(claim):
    return pod_spec(volumes=[{"name": "data", "persistentVolumeClaim": {"claimName": claim}}])


def template(name, image="app:1", **fields):
    return {"metadata": {"labels": {"app": name}}, "spec": pod_spec(image, **fields)}


def _selecting(world, kind, name, spec):
    return world.create(
        kind, name, spec={"selector": {"matchLabels": {"app": name}}, "template": template(name)} | spec
    )


def deployment(world, name="web", **spec):
    return _selecting(world, DEPLOYMENT, name, spec)


def daemon_set(world, name="agent", **spec):
    return _selecting(world, DAEMON_SET, name, spec)


def stateful_set(world, name="db", **spec):
    claims = [{"metadata": {"name": "data"}, "spec": claim_spec()}]
    return _selecting(world, STATEFUL_SET, name, {"serviceName": name, "volumeClaimTemplates": claims} | spec)


def job(world, name="task", image="app:1", restart="Never", **spec):
    return world.create(JOB, name, spec={"template": template(name, image, restartPolicy=restart)} | spec)


def set_image(world, workload, image):
    world.patch(workload.kind, workload.name, spec={"template": template(workload.name, image)})


def condition(obj, name):
    found = find_condition(obj.get("status"), name)
    return found and (found["status"], found.get("reason"))


def is_ready(pod):
    return condition(pod, "Ready") == ("True", None)


def images(world):
    """Each Pod's image and whether it is ready, sorted."""
    return sorted((pod["spec"]["containers"][0]["image"], is_ready(pod)) for pod in world.list(POD))


def names(world, kind):
    return [each.name for each in world.list(kind)]
