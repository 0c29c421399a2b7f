"""`overrides.volumes`, `overrides.envd.verbose` and the node selector annotation."""

import re

import pytest

from controllers.sandbox import Inputs, RenderError, render_sandbox_pool
from kit.objects import deep_copy
from tests.support.sandbox import HASH, env, member, template

SELECTOR = "agentbox.navix.sh/instance-type-node-selector"
ALLOW = "agentbox.navix.sh/allow-unenforceable-readonly-volumes"
VERBOSE = "AGENTBOX_ENVD_VERBOSE"


def with_pod(main=None, metadata=None, **fields):
    containers = [{"name": "main", "image": "app:1"} | (main or {}), {"name": "side"}]
    return template(metadata=metadata, template={"spec": {"containers": containers} | fields})


def render(template_=None, member_=None, **overrides):
    inputs = (env(overrides=overrides), template_ or with_pod(), member_ or member())
    before = deep_copy(inputs)
    pool = render_sandbox_pool(Inputs(*inputs))
    assert deep_copy(inputs) == before
    return pool


def pod_of(pool):
    return pool["spec"]["template"]["spec"]


def volume(claim="data", path="/data", **fields):
    return {"claimName": claim, "mountPath": path} | fields


def selecting(text):
    return member(metadata={"annotations": {SELECTOR: text}})


def mounting(path, **fields):
    return {"name": "main", "volumeMounts": [{"name": "own", "mountPath": path} | fields]}


def test_each_claim_is_one_volume_and_each_entry_is_one_mount_of_the_main_container():
    volumes = [volume("out", "/mnt/z", readOnly=False), volume(path="/work2", subPath="a/b"), volume(subPath="")]
    own = with_pod(mounting("/work"), volumes=[{"name": "own"}])

    pool = render(own, volumes=volumes)

    data, out = "abx-vol-data-ro-42ec30e0", "abx-vol-out-rw-ef1d0cd9"
    assert pod_of(pool)["volumes"] == [
        {"name": "own"},
        {"name": data, "persistentVolumeClaim": {"claimName": "data", "readOnly": True}},
        {"name": out, "persistentVolumeClaim": {"claimName": "out"}},
    ]
    assert pod_of(pool)["containers"][0]["volumeMounts"] == [
        {"name": "own", "mountPath": "/work"},
        {"name": data, "mountPath": "/data", "readOnly": True},
        {"name": out, "mountPath": "/mnt/z"},
        {"name": data, "mountPath": "/work2", "subPath": "a/b", "readOnly": True},
    ]
    assert pod_of(pool)["containers"][1] == {"name": "side"}
    assert render(own, volumes=volumes[::-1]) == pool
    assert render(own).labels[HASH] != pool.labels[HASH]


@pytest.mark.parametrize(("claim", "part"), [("a.b--c", "a-b-c"), ("a" * 60, "a" * 43), ("a" * 42 + ".b", "a" * 42)])
def test_a_volumes_name_is_a_dns_label(claim, part):
    [added] = pod_of(render(volumes=[volume(claim)]))["volumes"]

    assert re.fullmatch(f"abx-vol-{part}-ro-[0-9a-f]{{8}}", added["name"])


RESERVED = ("/proc", "/sys/x", "/dev/shm", "/etc", "/var/run/x", "/var/lib/kubelet")


@pytest.mark.parametrize(
    ("volumes", "problem"),
    [
        ([volume("Data")], "[0].claimName 'Data' must be"),
        ([volume(each, f"/{each}") for each in "abcde"], " names 5 claims, and the limit is 4"),
        ([volume(), volume(path="/b", readOnly=False)], '[1]: the claim "data" cannot be both read-only and writable'),
        ([volume(path="data")], '[0].mountPath "data" must be an absolute path'),
        *(([volume(path=each)], 'must be written as "/a"') for each in ("/a/", "//a", "/./a", "/etc/../a")),
        *(([volume(path=each)], f'"{each}" is reserved') for each in ("/", "/mnt")),
        *(([volume(path=each)], "which is reserved") for each in RESERVED),
        *(([volume(path="/a/b"), volume(path=each)], "overrides.volumes[0] mounts") for each in ("/a", "/a/b/c")),
        ([volume(), volume()], '[1].mountPath "/data" overlaps "/data"'),
        *(([volume(subPath=each)], "must be a relative path") for each in ("/a", "..", "../a", "a/../b")),
        *(([volume(subPath=each)], 'must be written as "a"') for each in ("a/", "./a")),
    ],
)
def test_an_invalid_volume_is_refused(volumes, problem):
    with pytest.raises(RenderError, match=rf"^overrides\.volumes.*{re.escape(problem)}"):
        render(volumes=volumes)


def test_paths_that_only_resemble_refused_ones_are_accepted():
    volumes = [volume("a", "/etcd", subPath="..a"), volume("b", "/mnt/a"), volume("c", "/mnt/ab"), volume("d", "/d")]

    assert len(pod_of(render(volumes=volumes))["volumes"]) == 4


@pytest.mark.parametrize(
    ("template_", "problem"),
    [
        (with_pod(mounting("/data/")), 'overlaps "/data", which the template\'s container "main" mounts'),
        (with_pod(mounting("/")), 'overlaps "/"'),
        (with_pod(initContainers=[mounting("/data/in")]), "the template's init container"),
        (with_pod(volumes=[{"name": "abx-vol-x"}]), "has the reserved prefix abx-vol-"),
        (with_pod(mounting("/a", recursiveReadOnly="Disabled")), "sets recursiveReadOnly"),
        (with_pod(volumes={}), "volumes in the Pod template must be a list of maps"),
        (with_pod({"volumeMounts": ["a"]}), "volumeMounts in the Pod template must be a list of maps"),
        (template(template={}), "overrides.volumes is set, but SandboxTemplate t has no container"),
    ],
)
def test_a_template_that_does_not_fit_the_volumes_is_refused_only_with_them(template_, problem):
    with pytest.raises(RenderError, match=problem):
        render(template_, volumes=[volume(readOnly=False)])

    assert render(template_, volumes=[]).name == "m"


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"hostPID": True}, "Pod has hostPID"),
        ({"hostIPC": True}, "Pod has hostIPC"),
        ({"volumes": [{"name": "v", "hostPath": {}}]}, 'volume "v" is a hostPath'),
        ({"main": mounting("/a", mountPropagation="Bidirectional")}, "Bidirectional propagation"),
        ({"initContainers": [{"name": "i", "securityContext": {"privileged": True}}]}, 'container "i" is privileged'),
        ({"main": {"securityContext": {"procMount": "Unmasked"}}}, "Unmasked procMount"),
        *(
            ({"main": {"securityContext": {"capabilities": {"add": ["KILL", each]}}}}, f"capability {each}")
            for each in ("SYS_ADMIN", "ALL", "cap_sys_admin")
        ),
    ],
)
def test_a_read_only_volume_that_the_pod_could_remount_needs_the_templates_consent(fields, cause):
    def annotated(value):
        return with_pod(metadata={"annotations": {ALLOW: value}}, **fields)

    with pytest.raises(RenderError, match=rf"^overrides\.volumes\[0\] is read-only, .*{cause}.*{ALLOW}"):
        render(annotated("yes"), member(config={"annotations": {ALLOW: "true"}}), volumes=[volume()])

    assert "abx-vol-data-ro" in str(pod_of(render(annotated("true"), volumes=[volume()])))
    assert "abx-vol-data-rw" in str(pod_of(render(with_pod(**fields), volumes=[volume(readOnly=False)])))


def test_verbose_replaces_its_variable_whole_or_else_comes_last():
    def variables(given, verbose):
        return pod_of(render(with_pod({"env": given}), envd={"verbose": verbose}))["containers"][0]["env"]

    other = {"name": "A", "value": "a"}

    assert variables([other], True) == [other, {"name": VERBOSE, "value": "true"}]
    assert variables([{"name": VERBOSE, "valueFrom": {}}, other], False) == [{"name": VERBOSE, "value": "false"}, other]


def test_the_members_node_selector_joins_the_templates_and_is_copied_to_the_pool():
    text = '{"gpu": "a100", "disk": "ssd"}'

    pool = render(with_pod(nodeSelector={"disk": "ssd", "os": "linux"}), selecting(text))

    assert pod_of(pool)["nodeSelector"] == {"disk": "ssd", "os": "linux", "gpu": "a100"}
    assert pool.annotations[SELECTOR] == text


def test_a_templates_own_node_selector_annotation_is_dropped():
    assert render(with_pod(metadata={"annotations": {SELECTOR: '{"a": "b"}'}})) == render()


@pytest.mark.parametrize(
    ("member_", "problem"),
    [
        *((selecting(each), "must be a JSON map") for each in ("", "a=b", "{}", "null", '{"a": 1}', "[" * 10**5)),
        (selecting('{"a b": "c"}'), "the label key 'a b'"),
        (selecting('{"a": "b c"}'), "the value 'b c'"),
        (selecting('{"disk": "hdd"}'), 'sets disk to "hdd", but the template sets it to "ssd"'),
        (member(config={"annotations": {SELECTOR: '{"a": "b"}'}}), "move it to metadata.annotations"),
    ],
)
def test_a_bad_node_selector_is_refused(member_, problem):
    with pytest.raises(RenderError, match=f"{SELECTOR}.*{problem}"):
        render(with_pod(nodeSelector={"disk": "ssd"}), member_)


@pytest.mark.parametrize(
    "overrides", [{}, {"volumes": []}, {"envd": {}}, {"envd": {"verbose": None}}, {"envd": {"verbose": "true", "a": 1}}]
)
def test_a_pool_that_uses_none_of_these_has_the_hash_that_the_first_release_gave_it(overrides):
    busy = with_pod(mounting("/a") | {"env": []}, volumes=[{"name": "own"}], nodeSelector={})

    assert [render(each, **overrides).labels[HASH] for each in (template(), busy)] == ["130a29de", "ccf89d53"]
