"""Gives a service account rights on a real API server, and asks whether it has them."""

import functools

from kit.client import Client
from kit.objects import Kind, Object
from kit.objects.access import binding
from kit.testing.waiting import wait_for


def binding_for(account: Object, role: Object) -> Object:
    bound = binding(role, account)
    bound["metadata"]["name"] = f"{account.namespace}.{account.name}"  # several accounts may have one role
    return bound


def grant(client: Client, account: Object, role: Object) -> None:
    client.apply(binding_for(account, role))
    # The authorizer learns of roles by a watch, a moment later.
    for rule in (rule for rule in role.get("rules") or () if "resources" in rule and "resourceNames" not in rule):
        group, resource, verb = (rule[name][0] for name in ("apiGroups", "resources", "verbs"))
        allowed = functools.partial(is_allowed, client, account, verb, group, resource, role.namespace)
        wait_for(allowed, f"{role} to take effect")


def is_allowed(client: Client, account: Object, verb: str, group: str, resource: str, namespace: str = "") -> bool:
    """Whether the authorizer lets this service account do that now."""
    plural, _, subresource = resource.partition("/")
    asked = {"verb": verb, "group": group, "resource": plural, "subresource": subresource, "namespace": namespace}
    spec = {"user": f"system:serviceaccount:{account.namespace}:{account.name}", "resourceAttributes": asked}
    review = Kind("authorization.k8s.io/v1", "SubjectAccessReview").new("", spec=spec)
    return bool(client.create(review)["status"]["allowed"])
