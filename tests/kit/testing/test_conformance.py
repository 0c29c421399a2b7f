"""Each case goes to the fake and to the real API server, which must agree. What it asserts is the real one's answer."""

import pytest

from kit import Kind, Object
from kit.objects import owner_reference
from kit.objects.managed_fields import applied_fields
from kit.objects.patches import merge_patched
from kit.runtime import ApiError, GoneError
from kit.testing import ControlPlane, FakeCluster, wait_for
from scripts.built_in_kinds import table
from tests.support.kinds import CONFIG_MAP, GLOBAL_THING, ROOT, SECRET, THING
from tests.support.rich import DEFAULTED, RICH
from tests.support.twins import NO_UID, Twins

HOLD = {"finalizers": ["test.example/hold"]}
LEASE = Kind("coordination.k8s.io/v1", "Lease")
DEPLOYMENT = Kind("apps/v1", "Deployment")


@pytest.fixture
def twins(control_plane):
    return Twins(control_plane.client())


def create(kind, name="a", **fields):
    return lambda side: side.client.create(side.new(kind, name, **fields))


def patch(kind, change, name="a", **options):
    return lambda side: side.client.patch(side.new(kind, name), change, **options)


def refusal(call):
    """The status, and the fields that it blames."""

    def answer(side):
        with pytest.raises(ApiError) as caught:
            call(side)
        return caught.value.status, sorted({each["field"].lstrip(".") for each in caught.value.causes} - {"<nil>"})

    return answer


@pytest.mark.needs_kubernetes("1.34", "the version that the fake models")
def test_the_table_of_built_in_kinds_is_what_the_real_server_says(control_plane):
    assert table() == (ROOT / "kit/testing/fake/built_in.json").read_text(), (
        "run: python -m scripts.built_in_kinds > kit/testing/fake/built_in.json"
    )


def test_a_custom_resource_is_pruned_and_defaulted(twins):
    spec = {
        "unknown": 1,
        "word": None,
        "maybe": None,
        "inner": {"c": 1},
        "free": {"any": None},
        "ports": [{"port": 1.0}],
    }

    made = twins.same(create(RICH, spec=spec, status={"phase": "ignored"}, other=1, metadata={"typo": 1, "labels": {}}))

    assert made["spec"] == {
        "mode": "slow",
        "maybe": None,
        "inner": {"b": 7},
        "free": {"any": None},
        "ports": [{"port": 1, "protocol": "TCP"}],
    }


@pytest.mark.parametrize(
    ("spec", "field"),
    [
        ({"replicas": True}, "spec.replicas"),
        ({"replicas": 10}, "spec.replicas"),
        ({"ratio": 0}, "spec.ratio"),
        ({"ratio": 0.7}, "spec.ratio"),
        ({"mode": "other"}, "spec.mode"),
        ({"word": "a\n"}, "spec.word"),
        ({"word": "abcd"}, "spec.word"),
        ({"size": []}, "spec.size"),
        ({"at": "yesterday"}, "spec.at"),
        ({"texts": {"a": "", "b": "", "c": ""}}, "spec.texts"),
        ({"order": ["a", None]}, "spec.order[1]"),
        ({"tags": ["a", "a"]}, "spec.tags[1]"),
        ({"ports": [{"port": 1}, {"port": 1, "protocol": "TCP"}]}, "spec.ports[1]"),
        ({"ports": [{"name": "a"}]}, "spec.ports[0].port"),
    ],
    ids=str,
)
def test_a_custom_resource_is_validated(twins, spec, field):
    assert twins.same(refusal(create(RICH, spec=spec))) == [422, [field]]


@pytest.mark.parametrize(
    ("call", "status"),
    [
        (create(RICH, spec={"either": {"a": "", "b": ""}}), 422),
        (create(RICH, spec={"either": {"a": ""}, "ratio": 1.5, "size": "5%", "at": "2026-01-02T03:04:05Z"}), None),
        (create(RICH, "Upper"), 422),
        (create(RICH, ""), 422),
        (create(RICH, metadata={"resourceVersion": "5"}), 500),
        (create(RICH, metadata={"labels": {"a": 1}}), 400),
        (create(RICH, metadata={"annotations": {"a b": ""}}), 422),
        (create(RICH, metadata={"annotations": {"a": "x" * 262144}}), 422),
        (create(RICH, metadata={"ownerReferences": [{"apiVersion": "v1", "kind": "Pod", "name": "a"}]}), 422),
        (create(CONFIG_MAP, metadata={"finalizers": ["plain"]}), 422),
        (create(CONFIG_MAP, data={"a": "x" * (2**20 + 1)}), 422),
        (create(CONFIG_MAP, data={"a": "b"}, typo=1), None),
        (create(SECRET, data={"a": "not base64"}), 400),
        (create(SECRET, type="Opaque", data={"a": "Yg=="}, stringData={"c": "é"}), None),
        (create(Kind("v1", "Service"), "1.a", spec={"ports": [{"port": 80}]}), 422),
        (create(DEPLOYMENT, spec={"replicas": "1"}), 400),
        (lambda side: side.client.apply(side.new(DEPLOYMENT, "a", spec={"replicsa": 1})), 500),
        (lambda side: side.client.update(side.new(CONFIG_MAP, "a")), 404),
        (create(DEPLOYMENT, spec={"replicas": 2.0}), 400),
        (create(DEPLOYMENT, spec={"replicas": 2**40}), 400),
        (create(DEPLOYMENT, spec={"template": {"spec": {"overhead": {"memory": "1GB"}}}}), 400),
        (create(DEPLOYMENT, spec={"strategy": {"rollingUpdate": {"maxSurge": True}}}), 400),
        (lambda side: create(DEPLOYMENT, metadata={"finalizers": ["plain"]}, **workload(1))(side), 422),
        (lambda side: create(Kind("apps/v1", "StatefulSet"), "a.b", **workload(1))(side), 422),
        (lambda side: create(Kind("batch/v1", "CronJob"), "a" * 53, **SAMPLES["CronJob"](1))(side), 422),
        (create(LEASE, spec={"renewTime": "yesterday"}), 400),
        (create(SECRET, type="kubernetes.io/tls", data={"tls.crt": ""}), 422),
        (create(SECRET, type="Opaque", data={"a": "YWJj\n"}), None),
        (lambda side: [create(SECRET)(side), patch(SECRET, {"type": "other"})(side)], 422),
        (create(CONFIG_MAP, data={"a": ""}, binaryData={"a": ""}), 422),
        (create(DEFAULTED, "long"), 422),
        (lambda side: side.client.delete(create(RICH)(side), propagation="foreground"), 422),
        (lambda side: side.list(GLOBAL_THING, field_selector="metadata.namespace=a"), 400),
        (patch(RICH, {}), 404),
        (lambda side: side.list(CONFIG_MAP, field_selector="data.a=b"), 400),
    ],
)
def test_what_is_refused(twins, call, status):
    assert twins.same(call).get("refused") == status


def test_a_custom_resource_takes_no_strategic_patch_and_has_only_its_own_subresources(twins):
    twins.same(create(THING, spec={}))

    assert twins.same(patch(THING, {}, type="strategic"))["refused"] == 415
    assert twins.same(patch(THING, {}, subresource="scale"))["refused"] == 404


def test_a_time_comes_back_in_utc(twins):
    lease = create(LEASE, metadata={"finalizers": ["plain"]}, spec={"renewTime": "2026-01-02T03:04:05.000001+01:00"})

    assert twins.same(lambda side: lease(side)["spec"]) == {"renewTime": "2026-01-02T02:04:05.000001Z"}


def test_a_default_status_is_there_from_the_start(twins):
    assert twins.same(create(DEFAULTED))["status"] == {"phase": "Pending"}
    assert (
        twins.same(patch(DEFAULTED, {"status": {"replicas": 1}}, subresource="status"))["status"]["phase"] == "Pending"
    )


def test_generated_names_are_distinct_and_fit(twins):
    def names(side):
        made = {create(RICH, "", metadata={"generateName": "x" * 70})(side).name for _ in range(3)}
        return sorted((len(name), name[:58]) for name in made)

    assert twins.same(names) == [[63, "x" * 58]] * 3


def test_pages_are_of_one_snapshot(twins, mocker):
    mocker.patch("kit.client.core.PAGE", 2)
    for name in "abcde":
        twins.same(create(RICH, name))

    def list_while_changing(side):
        def change(obj):
            if obj.name == "a":
                side.client.delete(side.new(RICH, "d"))
                create(RICH, "f")(side)
            return obj.name

        return list(side.list(RICH, convert=change))

    assert twins.same(list_while_changing) == list("abcde")


def test_a_watch_from_before_a_compaction_gets_410(control_plane):
    def watch_from_before(client, compact):
        version = client.list(CONFIG_MAP).resource_version

        def is_gone():
            made = [
                client.create(CONFIG_MAP.new("", namespace="default", metadata={"generateName": "x"})) for _ in "ab"
            ]
            compact()
            with client.watch(CONFIG_MAP, resource_version=version) as watch:
                try:
                    return watch.poll() and not made
                except GoneError as error:
                    return error.status, error.reason

        return wait_for(is_gone)

    fake = FakeCluster()
    with ControlPlane("--watch-cache=false", "--etcd-compaction-interval=200ms") as plane:
        assert (
            watch_from_before(plane.client(), list)
            == watch_from_before(fake.client(), fake.compact)
            == (410, "Expired")
        )


class TestGarbageCollection:
    @pytest.fixture
    def family(self, twins):
        def add(name, *owners, **metadata):
            def call(side):
                references = [
                    owner_reference(side.get(RICH, each)) | {"controller": each == owners[0]} for each in owners
                ]
                return create(RICH, name, metadata=metadata | {"ownerReferences": references})(side)

            twins.same(call)

        add("parent")
        add("aunt")
        add("child", "parent")
        add("shared", "parent", "aunt")
        add("grandchild", "child", **HOLD)
        return lambda: {
            each["metadata"]["name"]: each["metadata"] for each in twins.same_soon(lambda side: side.list(RICH))
        }

    def delete(self, twins, propagation):
        twins.same(lambda side: side.client.delete(side.new(RICH, "parent"), propagation=propagation))

    def test_in_the_background(self, twins, family):
        self.delete(twins, "Background")

        left = family()
        assert {name: each["deletionTimestamp"] for name, each in left.items()} == {
            "aunt": False,
            "shared": False,
            "grandchild": True,
        }
        assert [each["name"] for each in left["shared"]["ownerReferences"]] == ["aunt"]

    def test_in_the_foreground(self, twins, family):
        self.delete(twins, "Foreground")
        assert family()["parent"]["finalizers"] == ["foregroundDeletion"]

        twins.same(patch(RICH, {"metadata": {"finalizers": None}}, "grandchild"))

        assert family().keys() == {"aunt", "shared"}

    def test_leaving_orphans(self, twins, family):
        self.delete(twins, "Orphan")

        assert [name for name, each in family().items() if "ownerReferences" not in each] == ["aunt", "child"]

    def test_an_owner_is_known_by_its_uid_and_one_of_an_unknown_kind_is_not_known_to_be_gone(self, twins, family):
        for name, api_version in (("kept", "unknown.example/v1"), ("collected", RICH.api_version)):
            reference = {
                "apiVersion": api_version,
                "kind": "Rich",
                "name": "parent",
                "uid": NO_UID[:-1] + name[0].replace("k", "0"),
            }
            twins.same(create(RICH, name, metadata={"ownerReferences": [reference]}))

        assert family().keys() & {"kept", "collected"} == {"kept"}

    def test_a_cluster_scoped_owner(self, twins):
        def adopt_and_delete(side):
            owner = side.client.create(GLOBAL_THING.new(side.namespace, spec={}))
            side.client.apply(side.new(CONFIG_MAP, "a"), owner=owner)
            return side.client.delete(owner)

        twins.same(adopt_and_delete)

        assert twins.same_soon(lambda side: side.list(CONFIG_MAP)) == []

    def test_a_namespace_is_emptied_and_closed(self, twins):
        twins.same(create(RICH, "a"))
        twins.same(create(RICH, "b", metadata=HOLD))

        twins.same(lambda side: side.client.delete(Kind("v1", "Namespace").new(side.namespace)))

        assert len(twins.same_soon(lambda side: side.list(RICH))) == 1
        assert twins.same(create(RICH, "c"))["refused"] == 403

    def test_nothing_can_be_created_in_a_namespace_that_is_gone_until_it_is_made_again(self, twins):
        namespace = Kind("v1", "Namespace")
        twins.same(lambda side: side.client.delete(namespace.new(side.namespace)))
        assert twins.same_soon(lambda side: side.client.get(namespace, side.namespace))["refused"] == 404

        # The server's admission reads namespaces from a cache, which may still say that this one is being terminated.
        assert twins.same_soon(create(CONFIG_MAP))["refused"] == 404
        assert twins.same(lambda side: side.client.apply(side.new(CONFIG_MAP, "a")).object)["refused"] == 404

        twins.same(lambda side: side.client.create(namespace.new(side.namespace)).name)
        assert twins.same(lambda side: create(CONFIG_MAP)(side).name) == "a"


def pod(image, **more):
    container = {"name": "main", "image": image, "ports": [{"containerPort": 80}], "env": [{"name": "A", "value": "b"}]}
    return {"metadata": {"labels": {"app": "a"}}, "spec": {"containers": [container], **more}}


def workload(n):
    return {"spec": {"selector": {"matchLabels": {"app": "a"}}, "template": pod(f"app:{n}")}}


def job(n):
    return {"spec": {"parallelism": n, "template": pod("app:1", restartPolicy="Never")}}


def binding(n):
    role = {"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": "absent"}
    return {"roleRef": role, "subjects": [{"apiGroup": "rbac.authorization.k8s.io", "kind": "User", "name": f"u{n}"}]}


def role(n):
    return {"rules": [{"apiGroups": ["absent.example"], "resources": [f"r{n}"], "verbs": ["get"]}]}


# Each gives the content of a valid object, which differs with the number.
SAMPLES = {
    "ClusterRole": role,
    "ClusterRoleBinding": binding,
    "ConfigMap": lambda n: {"data": {"a": str(n)}},
    "CronJob": lambda n: {"spec": {"schedule": f"{n} * * * *", "jobTemplate": job(1)}},
    "DaemonSet": workload,
    "Deployment": workload,
    "Event": lambda n: {"involvedObject": {"kind": "Node", "name": "a"}, "message": str(n)},
    "HorizontalPodAutoscaler": lambda n: {
        "spec": {"maxReplicas": n, "scaleTargetRef": {"apiVersion": "apps/v1", "kind": "Deployment", "name": "a"}}
    },
    "Ingress": lambda n: {"spec": {"defaultBackend": {"service": {"name": "a", "port": {"number": n}}}}},
    "Job": job,
    "Lease": lambda n: {"spec": {"holderIdentity": str(n)}},
    "Namespace": lambda n: {"metadata": {"labels": {"a": str(n)}}},
    "NetworkPolicy": lambda n: {"spec": {"podSelector": {"matchLabels": {"a": str(n)}}}},
    "PersistentVolumeClaim": lambda n: {
        "metadata": {"labels": {"a": str(n)}},
        "spec": {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}},
    },
    "Pod": lambda n: pod(f"app:{n}"),
    "PodDisruptionBudget": lambda n: {"spec": {"maxUnavailable": n}},
    "ReplicaSet": workload,
    "Role": role,
    "RoleBinding": binding,
    "Secret": lambda n: {"data": {f"a{n}": "Yg=="}},
    "Service": lambda n: {"spec": {"clusterIP": "None", "ports": [{"port": n}]}},
    "ServiceAccount": lambda n: {"secrets": [{"name": f"s{n}"}]},
    "StatefulSet": workload,
    "Endpoints": lambda n: {"subsets": [{"addresses": [{"ip": "192.0.2.1"}], "ports": [{"port": n}]}]},
    "EndpointSlice": lambda n: {"addressType": "IPv4", "endpoints": [{"addresses": [f"192.0.2.{n}"]}]},
    "IngressClass": lambda n: {"metadata": {"labels": {"a": str(n)}}, "spec": {"controller": "a.example/a"}},
    "LimitRange": lambda n: {"spec": {"limits": [{"type": "Pod", "max": {"cpu": str(n)}}]}},
    "PodTemplate": lambda n: {"template": pod(f"app:{n}")},
    "PriorityClass": lambda n: {"value": 1, "description": str(n)},
    "ResourceQuota": lambda n: {"spec": {"hard": {"count/absent.example": str(n)}}},
    "RuntimeClass": lambda n: {"handler": "a", "metadata": {"labels": {"a": str(n)}}},
    "StorageClass": lambda n: {"provisioner": "a", "mountOptions": [str(n)]},
    "ValidatingWebhookConfiguration": lambda n: {"metadata": {"labels": {"a": str(n)}}},
}
# The API version of each kind that is not in the core group.
VERSIONS = {
    name: version
    for version, names in {
        "admissionregistration.k8s.io/v1": "ValidatingWebhookConfiguration",
        "apps/v1": "DaemonSet Deployment ReplicaSet StatefulSet",
        "autoscaling/v2": "HorizontalPodAutoscaler",
        "batch/v1": "CronJob Job",
        "coordination.k8s.io/v1": "Lease",
        "discovery.k8s.io/v1": "EndpointSlice",
        "networking.k8s.io/v1": "Ingress IngressClass NetworkPolicy",
        "node.k8s.io/v1": "RuntimeClass",
        "policy/v1": "PodDisruptionBudget",
        "rbac.authorization.k8s.io/v1": "ClusterRole ClusterRoleBinding Role RoleBinding",
        "scheduling.k8s.io/v1": "PriorityClass",
        "storage.k8s.io/v1": "StorageClass",
    }.items()
    for name in names.split()
}


@pytest.mark.parametrize("kind", [Kind(VERSIONS.get(name, "v1"), name) for name in SAMPLES], ids=str)
@pytest.mark.needs_kubernetes("1.34", "the version that the fake models")
def test_a_built_in_kind_merges_counts_generations_and_takes_updates_as_the_real_one(twins, kind):
    def life(side):
        def new(number, name=side.namespace, **metadata):
            content = SAMPLES[kind.name](number)
            namespace = "default" if kind.name == "Event" else side.namespace
            return kind.new(
                f"{name}-x", namespace=namespace, **content | {"metadata": content.get("metadata", {}) | metadata}
            )

        def status_of(call):
            try:
                return call() and 200
            except ApiError as error:
                return error.status

        states = [
            side.client.apply(each, field_manager="m").object
            for each in (new(1), new(2), new(2, annotations={"a": "b"}))
        ]
        unconditional = Object(states[-1], metadata=states[-1].metadata | {"resourceVersion": ""})
        return {
            "served": repr(sorted(side.client.resource(kind).subresources)),
            "generations": [each.generation for each in states],
            "owned": [applied_fields(each, "m", "") for each in states],
            "ours": {
                name: value
                for name, value in side.client.extract(states[-1], field_manager="m").items()
                if name != "metadata"
            },
            "with no version": status_of(lambda: side.client.update(unconditional)),
            "of what is absent": status_of(lambda: side.client.update(new(1, f"{side.namespace}-absent"))),
        }

    assert all(twins.same(life)["owned"])


def test_a_workload_has_a_scale_and_a_status_of_its_own(twins):
    twins.same(lambda side: side.client.apply(side.new(DEPLOYMENT, "a", **workload(1))).operation)
    twins.same(lambda side: patch(DEPLOYMENT, {"status": {"replicas": 2}}, subresource="status")(side)["status"])
    assert twins.same(lambda side: side.get(DEPLOYMENT, "a", subresource="scale"))["spec"] == {"replicas": 1}

    def scale(side):
        body = side.get(DEPLOYMENT, "a", subresource="scale") | {"spec": {"replicas": 3}}
        return side.client.update(body, subresource="scale", of=side.new(DEPLOYMENT, "a"))

    assert twins.same(scale)["status"] == {"replicas": 2, "selector": "app=a"}
    assert twins.same(lambda side: [(each := side.get(DEPLOYMENT, "a")).generation, each["spec"]["replicas"]]) == [2, 3]


@pytest.mark.parametrize("kind", [RICH, DEPLOYMENT], ids=str)
def test_the_uid_of_a_scale_is_a_precondition_except_in_a_patch_of_a_custom_resource(twins, kind):
    spec = {"replicas": 1} | (workload(1)["spec"] if kind == DEPLOYMENT else {})
    change = {"metadata": {"uid": NO_UID}, "spec": {"replicas": 2}}
    twins.same(lambda side: create(kind, spec=spec)(side).name)

    def update(side):
        body = merge_patched(side.get(kind, "a", subresource="scale"), change)
        return side.client.update(body, subresource="scale", of=side.new(kind, "a"))

    assert twins.same(update)["refused"] == 409
    assert twins.same(patch(kind, change, subresource="scale")).get("refused") == (409 if kind == DEPLOYMENT else None)
