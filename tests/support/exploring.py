"""Small controllers for the explorer's own tests: a CRD from a few properties, and a handler from a function."""

import re

from kit import ControllerHandler, ControllerKit, Kind
from kit.kinds import CONFIG_MAP, DEPLOYMENT, PERSISTENT_VOLUME_CLAIM, SECRET, SERVICE, STATEFUL_SET
from kit.testing import SimulationError, explore
from kit.testing.explorer.search import Search

APP = Kind("explored.example/v1", "App")
OWNED = (CONFIG_MAP, SECRET, SERVICE, DEPLOYMENT, STATEFUL_SET, PERSISTENT_VOLUME_CLAIM)
TEXT, FLAG, COUNT = {"type": "string"}, {"type": "boolean"}, {"type": "integer", "minimum": 0}
DISK = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}


def crd_with(properties, required=()):
    spec = {"type": "object", "properties": properties, "required": list(required)}
    status = {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
    schema = {"type": "object", "required": ["spec"], "properties": {"spec": spec, "status": status}}
    version = {"name": "v1", "served": True, "storage": True, "subresources": {"status": {}}}
    return Kind("apiextensions.k8s.io/v1", "CustomResourceDefinition").new(
        "apps.explored.example",
        spec={
            "group": APP.group,
            "scope": "Namespaced",
            "names": {"kind": "App", "plural": "apps"},
            "versions": [version | {"schema": {"openAPIV3Schema": schema}}],
        },
    )


def builder(sync, *, owned=OWNED, finalize=None):
    """`sync` and `finalize` get the client, the object, and the outside system if there is one."""

    def build(informers, *outside):
        client = informers.client

        def handle(_, app):
            if not app.deleting:
                if finalize:
                    client.add_finalizer(app, "explored.example/clean-up")
                return sync(client, app, *outside)
            if finalize and finalize(client, app, *outside) is not False:
                client.remove_finalizer(app, "explored.example/clean-up")
            return None

        handler = type("Handler", (ControllerHandler,), {"agent_name": "apps", "kind": APP, "sync": handle})()
        return ControllerKit(handler, client, informers.informer(APP), owned)

    return build


def explored(sync, spec, *others, optional=None, owned=OWNED, finalize=None, budget=60, **options):
    """Each field of `spec` is required, and has the type of its value. `optional` has the schemas of more fields."""
    types = {name: {str: TEXT, bool: FLAG, int: COUNT}.get(type(value)) for name, value in spec.items()}
    crd = crd_with(types | (optional or {}), [name for name in spec if name not in (optional or {})])
    build = builder(sync, owned=owned, finalize=finalize)
    return explore(build, APP.new("a", spec=spec), *others, crds=[crd], budget=budget, **options)


def report_of(run, *arguments, **options):
    """The report of the findings, or an empty text if there are none."""
    try:
        run(*arguments, **options)
    except SimulationError as error:
        return str(error)
    return ""


def end_at_the_first_finding(mocker):
    """The rest of the budget would only add to the time that the tests take."""
    report = Search._report

    def report_and_end(search, *finding):
        report(search, *finding)
        search.findings.raise_if_any(0)

    mocker.patch.object(Search, "_report", report_and_end)


def headings(report):
    return re.findall(r"^--- \d+\. (.*)", report, re.MULTILINE)


def rules(report):
    return {each.partition(":")[0] for each in headings(report)}


def workload(kind, app, *, image="app:1", replicas=1, annotations=None, selector=None, **container):
    labels = {"app": app.name} | (selector or {})
    pod = {"containers": [{"name": "main", "image": image, **container}]}
    template = {"metadata": {"labels": labels, "annotations": annotations}, "spec": pod}
    spec = {"replicas": replicas, "selector": {"matchLabels": labels}, "template": template}
    if kind == STATEFUL_SET:
        spec |= {"serviceName": app.name, "volumeClaimTemplates": [{"metadata": {"name": "data"}, "spec": DISK}]}
    return kind.new(app.name, spec=spec)
