"""What the server refuses in a container."""

import re
from collections.abc import Collection

from kit.objects.codec import Json
from kit.objects.quantities import amount_of
from kit.testing.fake.built_ins import field_errors as check
from kit.testing.fake.built_ins.field_errors import Problems, forbidden, items, required, wrong
from kit.testing.fake.built_ins.volume_rules import of_mounts

PROBES = ("livenessProbe", "readinessProbe", "startupProbe")
_STANDARD_RESOURCES = ("cpu", "memory", "ephemeral-storage")
_OF_OTHER_KINDS = ("storage", "pods", "services", "secrets", "configmaps")
_ENV_FIELDS = (
    *("metadata.name", "metadata.namespace", "metadata.uid", "spec.nodeName", "spec.serviceAccountName"),
    *("status.hostIP", "status.hostIPs", "status.podIP", "status.podIPs"),
)
_PROBE_NUMBERS = ("initialDelaySeconds", "timeoutSeconds", "periodSeconds", "successThreshold", "failureThreshold")


def of_container(path: str, container: Json, volumes: Collection[str]) -> Problems:
    """The rules that hold for init containers too. `volumes` has the names of the Pod's valid volumes."""
    yield from check.present(path, container, "name", "image")
    yield from check.dns_label(f"{path}.name", container["name"] or None)
    yield from check.one_of(f"{path}.imagePullPolicy", container["imagePullPolicy"], "Always", "IfNotPresent", "Never")
    policy = container["terminationMessagePolicy"]
    yield from check.one_of(f"{path}.terminationMessagePolicy", policy, "File", "FallbackToLogsOnError")
    yield from _of_ports(path, container)
    yield from _of_env(path, container)
    yield from of_mounts(path, container, volumes)
    yield from _of_resources(f"{path}.resources", container["resources"])
    yield from _of_security(f"{path}.securityContext", container.get("securityContext", {}))


def of_probes_and_hooks(path: str, container: Json) -> Problems:
    for name in filter(container.__contains__, PROBES):
        at, probe = f"{path}.{name}", container[name]
        yield from _of_handler(at, probe, ("exec", "httpGet", "tcpSocket", "grpc"))
        yield from check.not_negative(at, probe, *_PROBE_NUMBERS)
        if name != "readinessProbe" and probe["successThreshold"] != 1:
            yield wrong(f"{at}.successThreshold", probe["successThreshold"], "must be 1")
    for name in ("postStart", "preStop"):
        if (hook := container.get("lifecycle", {}).get(name)) is not None:
            yield from _of_handler(f"{path}.lifecycle.{name}", hook, ("exec", "httpGet", "tcpSocket", "sleep"))


def _of_handler(path: str, handler: Json, kinds: tuple[str, ...]) -> Problems:
    yield from check.only_one(path, handler, kinds, "handler")
    kind = next((each for each in kinds if each in handler), None)
    if kind == "exec":
        yield from check.present(f"{path}.exec", handler["exec"], "command")
    elif kind in ("httpGet", "tcpSocket", "grpc"):
        yield from check.port(f"{path}.{kind}.port", handler[kind]["port"])
        yield from check.one_of(f"{path}.{kind}.scheme", handler[kind].get("scheme"), "HTTP", "HTTPS")


def _of_ports(path: str, container: Json) -> Problems:
    names = set()
    for at, each in items(path, container, "ports"):
        if problems := list(check.port(f"{at}.name", each.get("name"))):
            yield from problems
        elif each.get("name") in names:
            yield check.duplicate(f"{at}.name", each["name"])
        elif "name" in each:
            names.add(each["name"])
        yield from check.present(at, each, "containerPort")
        yield from check.port(f"{at}.containerPort", each["containerPort"] or None)
        yield from check.port(f"{at}.hostPort", each.get("hostPort"))
        yield from check.protocol(at, each)


def _of_env_name(path: str, name: str | None) -> Problems:
    if name and not re.fullmatch("[ -<>-~]+", name):
        rule = "a valid environment variable name must consist only of printable ASCII characters other than '='"
        yield wrong(path, name, rule)


def _of_env(path: str, container: Json) -> Problems:
    for at, variable in items(path, container, "env"):
        yield from check.present(at, variable, "name")
        yield from _of_env_name(f"{at}.name", variable["name"])
        if "valueFrom" in variable:
            yield from _of_value_source(f"{at}.valueFrom", variable)
    for at, source in items(path, container, "envFrom"):
        yield from _of_env_name(f"{at}.prefix", source.get("prefix"))
        given = [name for name in ("configMapRef", "secretRef") if name in source]
        for name in given:
            yield from check.present(f"{at}.{name}", source[name], "name")
            yield from check.subdomain(f"{at}.{name}.name", source[name].get("name"))
        if not given:
            yield wrong(f"{path}.envFrom", "", "must specify one of: `configMapRef` or `secretRef`")
        elif len(given) > 1:
            yield wrong(f"{path}.envFrom", "", "may not have more than one field specified at a time")


def _of_value_source(path: str, variable: Json) -> Problems:
    source = variable["valueFrom"]
    if "fieldRef" in source:
        yield from _of_field_path(f"{path}.fieldRef.fieldPath", source["fieldRef"]["fieldPath"])
    for name in ("configMapKeyRef", "secretKeyRef"):
        if name in source:
            yield from check.subdomain(f"{path}.{name}.name", source[name].get("name", ""))
            key = source[name]["key"]
            yield from check.config_key(f"{path}.{name}.key", key) if key else [required(f"{path}.{name}.key")]
    if not source:
        yield wrong(
            path, "", "must specify one of: `fieldRef`, `resourceFieldRef`, `configMapKeyRef` or `secretKeyRef`"
        )
    elif "value" in variable:
        yield wrong(path, "", "may not be specified when `value` is not empty")
    elif len(source) > 1:
        yield wrong(path, "", "may not have more than one field specified at a time")


def _of_field_path(path: str, field: str) -> Problems:
    if not field:
        yield required(path)
    elif field in (
        "metadata.labels",
        "metadata.annotations",
        "spec.restartPolicy",
        "spec.schedulerName",
        "status.phase",
    ):
        yield check.unsupported(path, field, _ENV_FIELDS)
    elif field not in (*_ENV_FIELDS, "spec.host") and not re.fullmatch(
        r"metadata\.(labels|annotations)\['.+'\]", field
    ):
        yield wrong(path, field, f"error converting fieldPath: field label not supported: {field}")


def _of_resources(path: str, resources: Json) -> Problems:
    limits, requests = resources.get("limits", {}), resources.get("requests", {})
    for part, amounts in (("limits", limits), ("requests", requests)):
        for name, amount in amounts.items():
            at = f"{path}.{part}[{name}]"
            if "/" not in name and name not in _STANDARD_RESOURCES and not name.startswith("hugepages-"):
                if name not in _OF_OTHER_KINDS:
                    yield wrong(at, name, "must be a standard resource type or fully qualified")
                yield wrong(at, name, "must be a standard resource for containers")
            if amount.startswith("-"):
                yield wrong(at, amount, "must be greater than or equal to 0")
    for name, amount in requests.items():
        must_be_equal = ("/" in name and "kubernetes.io/" not in name) or name.startswith("hugepages-")
        if name not in limits:
            if must_be_equal:
                yield required(f"{path}.limits", "Limit must be set for non overcommitable resources")
        elif must_be_equal and amount_of(amount) != amount_of(limits[name]):
            yield wrong(f"{path}.requests", amount, f"must be equal to {name} limit of {limits[name]}")
        elif amount_of(amount) > amount_of(limits[name]):
            yield wrong(f"{path}.requests", amount, f"must be less than or equal to {name} limit of {limits[name]}")


def of_user_ids(path: str, context: Json) -> Problems:
    for name in ("runAsUser", "runAsGroup", "fsGroup"):
        yield from check.between(f"{path}.{name}", context.get(name), 0, 2**31 - 1)


def _of_security(path: str, context: Json) -> Problems:
    """Many clusters allow privileged containers, and many do not. The fake allows them."""
    yield from of_user_ids(path, context)
    if context.get("allowPrivilegeEscalation") is False and context.get("privileged"):
        yield wrong(path, context, "cannot set `allowPrivilegeEscalation` to false and `privileged` to true")


def of_init_container(path: str, container: Json) -> Problems:
    yield from check.one_of(f"{path}.restartPolicy", container.get("restartPolicy"), "Always")
    if container.get("restartPolicy") == "Always":
        yield from of_probes_and_hooks(path, container)
        return
    for name in filter(container.__contains__, ("lifecycle", *PROBES)):
        yield forbidden(f"{path}.{name}", "may not be set for init containers without restartPolicy=Always")
