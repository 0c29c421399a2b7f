"""For each built-in kind: a valid object, and the fields that operators commonly set, with values to try.

A field has a list of values that are usually valid, and a list of values that usually are not. `None` removes it.
"""

from typing import NamedTuple

from kit import Kind


class Subject(NamedTuple):
    kind: Kind
    base: dict
    fields: dict
    directions: tuple = ()  # strategic merge patches that use `$` keys


def under(prefix, fields):
    return {f"{prefix}.{path}": values for path, values in fields.items()}


def nested(path, value):
    for name in reversed(path.split(".")):
        value = {name: value}
    return value


def named(name, **fields):
    return {"name": name, **fields}


def env_from(**source):
    return [named("A", valueFrom=source)]


def expression(operator, *values):
    return {"matchExpressions": [{"key": "app", "operator": operator, "values": list(values) or None}]}


APP = {"app": "a"}
RBAC = "rbac.authorization.k8s.io"
REQUIRED, PREFERRED = (f"{each}DuringSchedulingIgnoredDuringExecution" for each in ("required", "preferred"))
COUNT = [0, 1, 3, None], [-1]
FLAG = [True, False, None], []
SHARE = [0, 1, "0%", "50%", None], [-1, "1", "150%"]
MAIN, SIDE = named("main", image="app:1"), named("side", image="side")
HTTP, RUN = {"httpGet": {"port": 80}}, {"exec": {"command": ["true"]}}
CLAIM = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
METADATA = {
    "metadata.labels": ([APP, {"tier": ""}, None], [{"a b": "c"}, {"version": "1.0+x"}]),
    "metadata.annotations": ([{"a": "b"}, {"c": ""}, None], [{"a b": "c"}]),
}
PROBE = (
    [
        HTTP,
        RUN,
        {"tcpSocket": {"port": "http"}, "periodSeconds": 0, "initialDelaySeconds": 0},
        {"grpc": {"port": 1}},
        None,
    ],
    [
        *({}, HTTP | RUN, {"exec": {}}, {"httpGet": {"path": "/"}}, {"httpGet": {"port": "80"}}),
        *({"httpGet": {"port": 80, "scheme": "http"}}, HTTP | {"successThreshold": 2}, RUN | {"timeoutSeconds": -1}),
    ],
)
CONTAINER = {
    "name": (["main", "other"], ["", "Main", "a.b", "a_b", "a" * 64]),
    "image": (["app:2", "app", "app:latest", "host:5000/app", f"app@sha256:{'a' * 64}"], ["", None, "app:1 "]),
    "imagePullPolicy": (["Always", "Never", "", None], ["always"]),
    "args": ([["a"], ["a", ""], [], None], []),
    "workingDir": (["/a", ""], []),
    "stdin": FLAG,
    "ports": (
        [
            [named("http", containerPort=80)],
            [named("", containerPort=81, hostPort=0), {"containerPort": 80, "protocol": "UDP"}],
            [{"containerPort": 82, "hostPort": 8080}],
            [],
        ],
        [
            *([{"containerPort": each}] for each in (0, 70000)),
            *([named(each, containerPort=80)] for each in ("a-name-that-is-too-long", "80", "A", "a--b", "-a")),
            [named("a", containerPort=80), named("a", containerPort=81)],
            [{"containerPort": 80, "protocol": "tcp"}],
            [{"containerPort": 80, "hostPort": 1}, {"containerPort": 81, "hostPort": 1}],
        ],
    ),
    "env": (
        [
            [named("A", value="1"), named("B", value="")],
            [named("C", value="2"), named("A", value="3")],
            [named("1.a b")],
            env_from(fieldRef={"fieldPath": "metadata.name"}),
            env_from(fieldRef={"fieldPath": "metadata.labels['a']"}),
            env_from(secretKeyRef=named("s", key="k", optional=False)),
            env_from(resourceFieldRef={"resource": "limits.cpu"}),
            None,
        ],
        [
            *([named("")], [named("A=B")], [named("A", value=1)], env_from()),
            [named("A", value="1", valueFrom={"fieldRef": {"fieldPath": "metadata.name"}})],
            *(env_from(fieldRef={"fieldPath": each}) for each in ("", "spec.other", "metadata.labels")),
            *(env_from(configMapKeyRef=each) for each in (named("c"), {"key": "k"}, named("C", key="a b"))),
        ],
    ),
    "envFrom": (
        [[{"configMapRef": named("c"), "prefix": ""}], [{"secretRef": named("s")}], None],
        [[{}], [{"secretRef": {}}], [{"configMapRef": named("c"), "secretRef": named("S")}]],
    ),
    "resources.requests": (
        [{"cpu": "0.5"}, {"cpu": 1, "memory": "1024Mi"}, {"cpu": "0.0001", "memory": "0.5Gi"}, {"cpu": "0"}, {}, None],
        [{"cpu": "4"}, {"cpu": "-1"}, {"memory": "1GB"}, {"gpu": "1"}, {"storage": "1"}, {"example.com/gpu": "2"}],
    ),
    "resources.limits": (
        [{"cpu": "1000m", "memory": "1Gi"}, {"cpu": 1.5}, {"example.com/gpu": 1}, None],
        [{"cpu": "100m"}, {"memory": "1M"}],
    ),
    "volumeMounts": (
        [[named("data", mountPath="/a", readOnly=False)], [named("data", mountPath="/b", subPath="x")], None],
        [
            [named("absent", mountPath="/a")],
            [named("data", mountPath="")],
            [named("data", mountPath="/a"), named("data", mountPath="/a")],
            *([named("data", mountPath="/a", subPath=each)] for each in ("/x", "../x")),
        ],
    ),
    "livenessProbe": PROBE,
    "readinessProbe": PROBE,
    "startupProbe": PROBE,
    "lifecycle": ([{"preStop": RUN}, {"postStart": HTTP}, None], [{"preStop": {}}]),
    "securityContext": (
        [{}, {"runAsUser": 0, "privileged": False}, {"capabilities": {"drop": ["ALL"]}}],
        [{"runAsUser": -1}],
    ),
}
POD_SPEC = under("containers.0", CONTAINER) | {
    "containers": ([[MAIN, SIDE], [SIDE, MAIN], [SIDE]], [[], None, [MAIN, MAIN]]),
    "initContainers": (
        [
            [named("init", image="init:1")],
            [named("init", image="init:2", restartPolicy="Always", startupProbe=RUN)],
            None,
        ],
        [[MAIN], [named("init")], [named("init", image="init:1", readinessProbe=RUN)]],
    ),
    "volumes": (
        [
            [named("data", emptyDir={"sizeLimit": "1024Mi", "medium": ""})],
            [named("data", configMap=named("c")), named("more", secret={"secretName": "s"})],
            [named("data", persistentVolumeClaim={"claimName": "c", "readOnly": False})],
            [named("data", hostPath={"path": "/a"})],
            [named("data", projected={"sources": [{"configMap": named("c")}]})],
            [named("data", ephemeral={"volumeClaimTemplate": {"spec": CLAIM}})],
        ],
        [
            *(
                None,
                [named("data"), named("data")],
                [named("Data")],
                [named("data", emptyDir={}, configMap=named("c"))],
            ),
            *([named("data", **{each: {}})] for each in ("secret", "configMap", "persistentVolumeClaim", "hostPath")),
            [named("data", secret={"secretName": "s", "defaultMode": 644})],
            [named("data", configMap=named("c", items=[{"key": "k", "path": "/a"}, {"path": "b"}]))],
        ],
    ),
    "restartPolicy": ([], ["Always", "Never", "OnFailure", "", "never"]),
    "serviceAccountName": (["a", "b", "", None], ["A"]),
    "nodeSelector": ([{"a": "b"}, {}, None], [{"a": "b c"}]),
    "hostNetwork": FLAG,
    "automountServiceAccountToken": FLAG,
    "dnsPolicy": (["Default", "", None], ["None", "other"]),
    "hostname": (["a", ""], ["a.b"]),
    "terminationGracePeriodSeconds": ([0, 60, None], []),
    "activeDeadlineSeconds": ([], [0, 5, 10]),
    "priorityClassName": (["system-node-critical", "", None], ["absent"]),
    "imagePullSecrets": ([[named("a")], [named("b")], []], []),
    "securityContext": ([{"fsGroup": 0, "runAsNonRoot": False}, {}, None], [{"fsGroup": -1}]),
    "tolerations": (
        [[{"operator": "Exists"}], [{"key": "a", "value": "b", "effect": "NoSchedule"}], None],
        [
            *([{"value": "b"}], [{"key": "a", "operator": "Exists", "value": "b"}], [{"key": "a", "operator": "In"}]),
            *([{"key": "a", "effect": "Never"}], [{"key": "a", "tolerationSeconds": 1}]),
        ],
    ),
    "affinity": (
        [
            {"podAntiAffinity": {REQUIRED: [{"labelSelector": {"matchLabels": APP}, "topologyKey": "zone"}]}},
            {"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": [expression("In", "a")]}}},
            {},
        ],
        [
            {"podAntiAffinity": {PREFERRED: [{"podAffinityTerm": {}}]}},
            *({"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": each}}} for each in ([], [expression("In")])),
        ],
    ),
    "topologySpreadConstraints": (
        [[{"maxSkew": 1, "topologyKey": "zone", "whenUnsatisfiable": "DoNotSchedule"}]],
        [[{"topologyKey": "zone", "whenUnsatisfiable": "No"}]],
    ),
}
TEMPLATE = under("template.spec", POD_SPEC) | {
    "template.metadata.labels": ([APP | {"version": "1"}], [{"app": "b"}, APP | {"version": "1+x"}, None]),
    "template.metadata.annotations": METADATA["metadata.annotations"],
}
SELECTOR = (
    [{"matchLabels": APP}, expression("In", "a", "b"), expression("Exists")],
    [None, {}, {"matchLabels": APP | {"version": "1"}}, expression("In"), expression("Exists", "a"), expression("Is")],
)
WORKLOAD = TEMPLATE | {"selector": SELECTOR, "minReadySeconds": ([0, 5, None], [-1, 600])}
JOB = TEMPLATE | {
    **dict.fromkeys(("parallelism", "completions", "backoffLimit", "ttlSecondsAfterFinished"), COUNT),
    "activeDeadlineSeconds": ([1, 60, None], [-1]),
    "completionMode": (["Indexed", "NonIndexed", None], ["Other"]),
    "suspend": FLAG,
    "manualSelector": ([False, None], [True]),
    "selector": ([], [{"matchLabels": APP}, None]),
}
SERVICE_PORTS = (
    [
        [{"port": 80, "targetPort": 0, "name": ""}],
        [named("a", port=80, targetPort="http"), named("b", port=81, targetPort=8081)],
        [named("b", port=82)],
        [named("a", port=53), named("b", port=53, protocol="UDP")],
        [named("a", port=80, nodePort=30001)],
    ],
    [
        *(None, [{"port": 0}], [{"port": 70000}], [{"port": 80}, {"port": 81}], [named("A", port=80)]),
        *([named("a", port=80), named("a", port=81)], [named("a", port=80), named("b", port=80)]),
        *([{"port": 80, "targetPort": "8080"}], [{"port": 80, "protocol": "HTTP"}], [{"port": 80, "nodePort": 80}]),
        [named("a", port=80, nodePort=30002), named("b", port=81, nodePort=30002)],
    ],
)
RULE = {"apiGroups": [""], "resources": ["pods"], "verbs": ["get"]}
ROLE = {
    "rules": (
        [[RULE, RULE | {"resourceNames": ["a"]}], [RULE], [], None],
        [
            *([RULE | {name: []}] for name in RULE),
            [{"nonResourceURLs": ["/a"], "verbs": ["get"]}],
            [RULE | {"nonResourceURLs": ["/a"]}],
        ],
    )
}
BOUND = {"roleRef": named("a", kind="ClusterRole", apiGroup=RBAC)}
BINDING = {
    "roleRef.name": (["a", "b"], [""]),
    "roleRef.kind": (["Role"], ["role", None]),
    "roleRef.apiGroup": (["", None], [f"{RBAC}/v1"]),
    "subjects": (
        [
            [named("a", kind="ServiceAccount", namespace="n", apiGroup="")],
            [named("a", kind="User"), named("b", kind="Group")],
            [],
        ],
        [
            *([named("a", kind="ServiceAccount")], [named("A", kind="ServiceAccount", apiGroup=RBAC)]),
            *([{"kind": "User"}], [named("a")], [named("a", kind="User", apiGroup="v1")]),
        ],
    ),
}
BACKEND = {"service": named("a", port={"number": 80})}


def pod_spec(**more):
    return {"containers": [MAIN], "volumes": [named("data", emptyDir={})], **more}


def workload(**more):
    return {
        "spec": {
            "selector": {"matchLabels": APP},
            "template": {"metadata": {"labels": APP}, "spec": pod_spec()},
            **more,
        }
    }


def job():
    return {"spec": {"template": {"spec": pod_spec(restartPolicy="Never")}}}


def pod_directions(path):
    patches = [
        {"containers": [named("side", **{"$patch": "delete"})]},
        {"containers": [SIDE, {"$patch": "replace"}]},
        {"containers": [SIDE], "$setElementOrder/containers": [named("main"), named("side")]},
        {"containers": [MAIN, SIDE], "$setElementOrder/containers": [named("side"), named("main")]},
        {"$setElementOrder/containers": [named("side"), named("main")]},
        {"containers": [{"image": "app:3"}]},
        {"containers": [named("main", env=[named("D", value="4"), named("A", **{"$patch": "delete"})])]},
        {"volumes": [named("data", configMap=named("c"), **{"$retainKeys": ["name", "configMap"]})]},
        {"nodeSelector": {"$patch": "replace", "c": "d"}},
        {"securityContext": {"$patch": "delete"}},
        {"securityContext": {"$patch": "other"}},
    ]
    return tuple(nested(path, each) for each in patches)


def ingress_rule(**path):
    return [{"http": {"paths": [{"path": "/", "pathType": "Prefix", "backend": BACKEND} | path]}}]


def apps(name, fields, *directions):
    all_directions = (*pod_directions("spec.template.spec"), *directions)
    return Subject(Kind("apps/v1", name), workload(), under("spec", WORKLOAD | fields), all_directions)


SUBJECTS = [
    apps(
        "Deployment",
        {
            "replicas": COUNT,
            "revisionHistoryLimit": COUNT,
            "paused": FLAG,
            "progressDeadlineSeconds": ([60, None], [0, -1]),
            "strategy": ([{"type": "Recreate"}, {"type": ""}, None], [{"type": "Other"}]),
            "strategy.rollingUpdate.maxSurge": SHARE,
            "strategy.rollingUpdate.maxUnavailable": SHARE,
        },
        nested("spec.strategy", {"$retainKeys": ["type"], "type": "Recreate"}),
        nested("spec.strategy", {"$retainKeys": ["rollingUpdate"], "type": "Recreate"}),
    ),
    apps("ReplicaSet", {"replicas": COUNT}),
    apps(
        "StatefulSet",
        {
            "replicas": COUNT,
            "revisionHistoryLimit": ([0, 3, None], []),
            "serviceName": (["a", "b", ""], ["A"]),
            "podManagementPolicy": (["Parallel", "", None], ["Other"]),
            "updateStrategy": ([{"type": "OnDelete"}, {"type": "RollingUpdate"}, None], [{"type": "Recreate"}]),
            "updateStrategy.rollingUpdate.partition": COUNT,
            "persistentVolumeClaimRetentionPolicy": ([{"whenDeleted": "Delete"}, None], [{"whenScaled": "Keep"}]),
            "volumeClaimTemplates": (
                [
                    [{"metadata": named("data"), "spec": CLAIM}],
                    [{"metadata": named("absent"), "spec": CLAIM | nested("resources.requests.storage", "2Gi")}],
                ],
                [[{"metadata": named("data")}], [{"metadata": named("Data"), "spec": CLAIM}]],
            ),
        },
    ),
    apps(
        "DaemonSet",
        {
            "revisionHistoryLimit": COUNT,
            "updateStrategy": ([{"type": "OnDelete"}, None], [{"type": "Recreate"}]),
            "updateStrategy.rollingUpdate.maxSurge": SHARE,
            "updateStrategy.rollingUpdate.maxUnavailable": SHARE,
        },
    ),
    Subject(Kind("batch/v1", "Job"), job(), under("spec", JOB), pod_directions("spec.template.spec")),
    Subject(
        Kind("batch/v1", "CronJob"),
        {"spec": {"schedule": "0 * * * *", "jobTemplate": job()}},
        under("spec.jobTemplate.spec", JOB)
        | {
            "spec.schedule": (
                ["*/5 1-3,7 ? JAN mon-fri", "@daily", "@every 1h"],
                [
                    "",
                    "* * * *",
                    "0 0 * * * *",
                    "60 * * * *",
                    "* * 0 * *",
                    "* * * * 7",
                    "*/0 * * * *",
                    "5-1 * * * *",
                    "@often",
                    "x * * * *",
                ],
            ),
            "spec.concurrencyPolicy": (["Forbid", "", None], ["Never"]),
            "spec.suspend": FLAG,
            "spec.startingDeadlineSeconds": COUNT,
            "spec.successfulJobsHistoryLimit": COUNT,
        },
        pod_directions("spec.jobTemplate.spec.template.spec"),
    ),
    Subject(Kind("v1", "Pod"), {"spec": pod_spec()}, under("spec", POD_SPEC), pod_directions("spec")),
    Subject(
        Kind("v1", "Service"),
        {"spec": {"ports": [named("a", port=80)], "selector": APP}},
        {
            "spec.type": (
                ["ClusterIP", "NodePort", "NodePort", "LoadBalancer", "LoadBalancer", "", None],
                ["Headless"],
            ),
            "spec": ([{"type": "ExternalName", "externalName": "a.example"}], [{"type": "ExternalName"}]),
            "spec.ports": SERVICE_PORTS,
            "spec.selector": ([{"app": "b"}, {}, None], [{"app": "a b"}]),
            "spec.clusterIP": (["None", "", "10.0.0.5", None], ["10.0.0.1", "192.168.0.1", "none"]),
            "spec.ipFamilyPolicy": (["SingleStack", "PreferDualStack", None], ["RequireDualStack", "Other"]),
            "spec.ipFamilies": ([["IPv4"], None], [["IPv6"], ["IPv4", "IPv6"]]),
            "spec.sessionAffinity": (["ClientIP", "None", None], ["Cookie"]),
            "spec.externalTrafficPolicy": (["Local", "Cluster", "", None], ["Other"]),
            "spec.internalTrafficPolicy": (["Local", None], ["Other"]),
            "spec.publishNotReadyAddresses": FLAG,
            "spec.allocateLoadBalancerNodePorts": ([None], [True, False]),
            "spec.loadBalancerSourceRanges": ([None], [["10.0.0.0/8"]]),
            "spec.externalIPs": ([["192.0.2.1"], None], [["a"]]),
        },
        (nested("spec.ports", [{"port": 80, "$patch": "delete"}, named("c", port=83)]),),
    ),
    Subject(
        Kind("v1", "PersistentVolumeClaim"),
        {"spec": CLAIM | {"storageClassName": "growing"}},
        {
            "spec.resources.requests.storage": (["2Gi", "3Gi", "1024Mi", "1073741824", "0.5Gi"], ["0", "1GB", None]),
            "spec.accessModes": ([["ReadWriteMany"]], [[], ["RWO"], ["ReadWriteOncePod", "ReadWriteOnce"]]),
            "spec.storageClassName": (["fixed", "", None], ["Fast"]),
            "spec.volumeMode": (["Block", None], ["Other"]),
            "spec.volumeName": (["a", "b", ""], []),
        },
    ),
    Subject(
        Kind("v1", "Secret"),
        {"data": {"a": "Yg=="}},
        {
            "data": (
                [{"b": ""}, {"tls.crt": "", "tls.key": ""}, {"username": "Yg=="}, None],
                [{"a b": ""}, {"a": "!"}],
            ),
            "stringData": ([{"a": "c"}, {".dockerconfigjson": "{}"}], [{".dockerconfigjson": "text"}, {"..a": ""}]),
            "type": (
                ["Opaque", "", "own", None],
                [
                    f"kubernetes.io/{each}"
                    for each in ("tls", "basic-auth", "dockerconfigjson", "ssh-auth", "service-account-token")
                ],
            ),
            "immutable": ([False, None], [True]),
        },
    ),
    Subject(
        Kind("v1", "ConfigMap"),
        {"data": {"a": "b"}},
        {
            "data": ([{"b": ""}, {"a": "c"}, None], [{"a/b": ""}, {".": ""}, {"a": 1}]),
            "binaryData": ([{"c": "Yg=="}, None], [{"a": "Yg=="}]),
            "immutable": ([False, None], [True]),
            "metadata.finalizers": ([["a.example/a", "a.example/b"], ["a.example/c"], None], [["plain"]]),
        },
        (
            {"metadata": {"$deleteFromPrimitiveList/finalizers": ["a.example/a"]}},
            {"metadata": {"$setElementOrder/finalizers": ["a.example/b", "a.example/a"]}},
            {"data": {"$patch": "replace", "z": "z"}},
        ),
    ),
    Subject(Kind("v1", "Namespace"), {}, {"spec.finalizers": ([["kubernetes"], ["a.example/a"], None], [])}),
    Subject(
        Kind("v1", "ServiceAccount"),
        {},
        {
            "automountServiceAccountToken": FLAG,
            "imagePullSecrets": POD_SPEC["imagePullSecrets"],
            "secrets": POD_SPEC["imagePullSecrets"],
        },
    ),
    Subject(Kind(f"{RBAC}/v1", "Role"), {"rules": [RULE]}, ROLE),
    Subject(Kind(f"{RBAC}/v1", "ClusterRole"), {"rules": [RULE]}, ROLE),
    Subject(Kind(f"{RBAC}/v1", "RoleBinding"), BOUND, BINDING),
    Subject(Kind(f"{RBAC}/v1", "ClusterRoleBinding"), BOUND, BINDING),
    Subject(
        Kind("policy/v1", "PodDisruptionBudget"),
        {"spec": {"selector": {"matchLabels": APP}}},
        {"spec.minAvailable": SHARE, "spec.maxUnavailable": SHARE, "spec.selector": SELECTOR},
    ),
    Subject(
        Kind("autoscaling/v2", "HorizontalPodAutoscaler"),
        {"spec": {"maxReplicas": 3, "scaleTargetRef": named("a", apiVersion="apps/v1", kind="Deployment")}},
        {
            "spec.minReplicas": ([1, 2, None], [0, 5]),
            "spec.maxReplicas": ([2, 5], [0]),
            "spec.scaleTargetRef.name": (["b"], [""]),
            "spec.behavior": (
                [{"scaleDown": {"stabilizationWindowSeconds": 0}}, {"scaleUp": {"selectPolicy": "Min"}}, None],
                [],
            ),
        },
    ),
    Subject(
        Kind("networking.k8s.io/v1", "Ingress"),
        {"spec": {"rules": ingress_rule()}},
        {
            "spec.rules": (
                [ingress_rule(path="", pathType="ImplementationSpecific"), [{"host": "*.a.example"}], [{"host": ""}]],
                [
                    None,
                    [{"host": "A"}],
                    [{"http": {}}],
                    ingress_rule(pathType=None),
                    ingress_rule(path="a"),
                    ingress_rule(pathType="Regex"),
                ],
            ),
            "spec.defaultBackend": (
                [BACKEND, {"service": named("a", port={"name": "http", "number": 0})}, None],
                [
                    {},
                    {"service": named("a")},
                    {"service": {"port": {"number": 70000}}},
                    {"service": named("a", port=named("a", number=1))},
                ],
            ),
            "spec.ingressClassName": (["a", None], []),
        },
    ),
    Subject(
        Kind("networking.k8s.io/v1", "NetworkPolicy"),
        {"spec": {"podSelector": {"matchLabels": APP}}},
        {
            "spec.podSelector": SELECTOR,
            "spec.policyTypes": ([["Egress"], [], None], [["Both"]]),
            "spec.ingress": (
                [[{}], [{"ports": [{"port": 80}], "from": [{"podSelector": {}}]}], None],
                [[{"from": [{}]}]],
            ),
            "spec.egress": (
                [[{"ports": [{"port": "dns", "protocol": "UDP"}]}], None],
                [[{"ports": [{"port": 0, "protocol": "udp"}]}]],
            ),
        },
    ),
]
