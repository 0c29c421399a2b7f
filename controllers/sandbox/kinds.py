"""The three kinds, their CRDs, the controller's RBAC rules, and the labels and annotations that it uses."""

import functools
from typing import Any

from controllers.sandbox import types
from kit import Kind, Object
from kit.objects import Access, Column, CrdSchema, Scale, custom_resource_definition

Json = dict[str, Any]

AGENT_NAME = "sandbox-controller"

API_VERSION = "agents.navix.sh/v1alpha1"
TEMPLATE = Kind(API_VERSION, "SandboxTemplate")
ENV = Kind(API_VERSION, "SandboxEnv")
POOL = Kind(API_VERSION, "SandboxPool")
SECRET = Kind("v1", "Secret")

ACCESS = [
    Access.informer(TEMPLATE),
    Access.informer(ENV),
    Access(ENV, "patch", subresource="status"),
    Access.informer(POOL),
    Access.apply(POOL, owner=ENV),
    Access(POOL, "delete"),
    Access.informer(SECRET),
]

TEAM_LABEL = "scheduling.navix.sh/team"
USER_LABEL = "scheduling.navix.sh/user"
ENV_LABEL = "agentbox.navix.sh/env"
SCALING_GROUP_LABEL = "agentbox.navix.sh/scaling-group"
HASH_LABEL = "agentbox.navix.sh/template-hash"
TEMPLATE_NAME_ANNOTATION = "agentbox.navix.sh/template-name"
TEMPLATE_VERSION_ANNOTATION = "agentbox.navix.sh/template-version"
NODE_SELECTOR_ANNOTATION = "agentbox.navix.sh/instance-type-node-selector"
UNENFORCEABLE_ANNOTATION = "agentbox.navix.sh/allow-unenforceable-readonly-volumes"
LAST_APPLIED_ANNOTATION = "kubectl.kubernetes.io/last-applied-configuration"


def crds() -> list[Object]:
    """The CustomResourceDefinitions of SandboxTemplate, SandboxEnv and SandboxPool."""
    return [
        custom_resource_definition(
            TEMPLATE,
            plural="sandboxtemplates",
            short_names=["sbt"],
            namespaced=False,
            spec=types.TemplateSpec,
            status=types.TemplateStatus,
            columns=[Column("Version", ".spec.version")],
        ),
        custom_resource_definition(
            ENV,
            plural="sandboxenvs",
            short_names=["sbe"],
            spec=types.EnvSpec,
            status=types.EnvStatus,
            columns=[
                Column("Mode", ".spec.mode"),
                Column("Template", ".spec.templateRef.name"),
                Column("Members", ".status.memberCount", "integer"),
                Column("Running", ".status.runningReplicas", "integer"),
                Column("Idle", ".status.idleReplicas", "integer"),
                Column("Ready", '.status.conditions[?(@.type=="Ready")].status'),
            ],
        ),
        custom_resource_definition(
            POOL,
            plural="sandboxpools",
            short_names=["sbp"],
            spec=types.PoolSpec,
            status=types.PoolStatus,
            scale=Scale(".spec.replicas", ".status.runningReplicas", ".status.selector"),
            columns=[
                Column("Phase", ".status.phase"),
                Column("Replicas", ".spec.replicas", "integer"),
                Column("Idle", ".status.idleReplicas", "integer"),
                Column("Unavail", ".status.unavailableIdleReplicas", "integer"),
                Column("Running", ".status.runningReplicas", "integer"),
                Column("Starting", ".status.startingReplicas", "integer"),
                Column("Stopping", ".status.stoppingReplicas", "integer"),
                Column("Failed", ".status.failedReplicas", "integer"),
            ],
        ),
    ]


@functools.cache
def schemas() -> dict[str, CrdSchema]:
    """Return the schema of each CRD, keyed by the name of its kind."""
    return {crd["spec"]["names"]["kind"]: CrdSchema(crd) for crd in crds()}
