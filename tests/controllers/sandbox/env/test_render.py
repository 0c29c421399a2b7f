import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from controllers.sandbox import (
    Inputs,
    RenderError,
    image_pull_secret_exists,
    materialize_from_member,
    merge_owned_map_keys,
    owner_reference_for_env,
    render_sandbox_pool,
    validate,
)
from controllers.sandbox.env.image_reference import is_image_reference
from controllers.sandbox.env.planning import plan_member
from kit.objects import deep_copy
from kit.runtime import is_transient
from tests.support.kinds import SECRET
from tests.support.sandbox import HASH, env, member, pod, template
from tests.support.transports import about, intercept, status

TEAM, ENV_LABEL = "scheduling.navix.sh/team", "agentbox.navix.sh/env"
NAME, VERSION = "agentbox.navix.sh/template-name", "agentbox.navix.sh/template-version"
DIGEST = "sha256:" + "ab" * 32


def render(env_=None, template_=None, member_=None, secret=False):
    return render_sandbox_pool(Inputs(env_ or env(), template_ or template(), member_ or member(), secret))


def container(pool):
    return pool["spec"]["template"]["spec"]["containers"][0]


def test_the_plain_case_in_full():
    owner = env(metadata={"uid": "u", "labels": {"other": "x"}, "annotations": {"other": "x"}})
    reference = {"apiVersion": "agents.navix.sh/v1alpha1", "kind": "SandboxEnv", "name": "e", "uid": "u"}

    assert render(owner) == {
        "apiVersion": "agents.navix.sh/v1alpha1",
        "kind": "SandboxPool",
        "metadata": {
            "name": "m",
            "namespace": "default",
            "labels": {ENV_LABEL: "e", HASH: "130a29de"},
            "annotations": {NAME: "t", VERSION: "1.0.0"},
            "ownerReferences": [reference | {"controller": True, "blockOwnerDeletion": True}],
        },
        "spec": {
            "replicas": 2,
            "templateName": "t",
            "maxUnavailable": "20%",
            "idleImage": "idle:1",
            "template": pod() | {"metadata": {"labels": {HASH: "130a29de"}}},
        },
    }
    assert [owner_reference_for_env(owner)] == render(owner).owner_references


def test_later_labels_win_and_ours_win_over_all():
    owner, labelled = env(metadata={"labels": {TEAM: "a"}}), template(metadata={"labels": {TEAM: "b"}})
    own = member(metadata={"labels": {TEAM: "c"}})
    configured = own | {"config": {"labels": {TEAM: "d", ENV_LABEL: "x", HASH: "x"}, "scalingGroup": "big"}}

    pools = [render(owner), render(owner, labelled), render(owner, labelled, own), render(owner, labelled, configured)]

    assert [pool.labels[TEAM] for pool in pools] == ["a", "b", "c", "d"]
    assert pools[-1].labels == {TEAM: "d", ENV_LABEL: "e", HASH: "130a29de", "agentbox.navix.sh/scaling-group": "big"}


def test_the_sync_filter_applies_to_the_templates_metadata_only():
    docs = "agentbox.navix.sh/docs"
    private = [docs, "agentbox.navix.sh/pool-docs", "kubectl.kubernetes.io/last-applied-configuration", NAME, VERSION]
    metadata = {"labels": {"agentbox.io/sync-source": "x"}, "annotations": dict.fromkeys(private, "x") | {"k": "v"}}

    pool = render(template_=template(metadata=metadata, version=""))

    assert (pool.annotations, sorted(pool.labels)) == ({"k": "v", NAME: "t"}, [ENV_LABEL, HASH])
    assert docs in render(member_=member(config={"annotations": {docs: "x"}})).annotations


@pytest.mark.parametrize("resources", [{"requests": {"cpu": "4"}}, {}])
def test_inline_resources_replace_the_containers_whole(resources):
    sized = template()
    container(sized)["resources"] = {"limits": {"cpu": "1"}}

    assert container(render(None, sized, member(config={"inlineResources": resources})))["resources"] == resources


def test_overrides_are_copied_and_of_the_members_spec_only_replicas():
    copied = {"defaultIdleTimeout": "1h30m", "defaultStartupTimeout": "90s", "networkPolicy": {}, "gateway": {"a": 1}}

    spec = render(env(overrides=copied | {"envd": {"a": 1}}), None, member(spec={"idleImage": "no"}))["spec"]

    assert {name: spec[name] for name in copied} == copied
    assert (spec["idleImage"], spec["replicas"], "envd" in spec) == ("idle:1", 0, False)


@pytest.mark.parametrize(
    ("own", "envs", "expected"), [(0, "50%", 0), (None, 0, 0), (None, "50%", "50%"), (None, None, "20%")]
)
def test_max_unavailable_comes_from_the_member_then_the_env(own, envs, expected):
    owner = env(overrides={"updateStrategy": {"maxUnavailable": envs}})

    pool = render(owner, None, member(config={"updateStrategy": {"maxUnavailable": own}}))

    assert pool["spec"]["maxUnavailable"] == expected


@pytest.mark.parametrize(
    ("overrides", "spec", "same"),
    [
        ({"image": "app:2"}, {}, True),
        ({"podCreationImagePolicy": "IdleImage", "defaultIdleTimeout": "1s"}, {"version": "2"}, True),
        ({}, {"template": pod() | {"metadata": {"labels": {HASH: "stale"}}}}, True),
        ({"podCreationImagePolicy": "PoolDefaultImage"}, {}, False),
        ({"gateway": {}}, {}, False),
        ({}, {"idleImage": "idle:2"}, False),
    ],
    ids=str,
)
def test_the_hash_changes_when_an_idle_pod_would(overrides, spec, same):
    assert (render(env(overrides=overrides), template(**spec)).labels[HASH] == "130a29de") == same


def test_under_pool_default_image_the_runtime_image_counts():
    owners = [
        env(overrides={"podCreationImagePolicy": "PoolDefaultImage", "image": image}) for image in ("app:1", "app:2")
    ]

    assert len({render(owner).labels[HASH] for owner in owners}) == 2


@pytest.mark.parametrize(
    ("listed", "exists", "expected"),
    [
        (["x"], True, ["x", "ips-e"]),
        (["ips-e", "x"], True, ["ips-e", "x"]),
        (["ips-e", "x", "ips-e", "y"], False, ["x", "y"]),
        (["ips-e"], False, None),
    ],
)
def test_the_pull_secret_is_stamped_or_taken_out(listed, exists, expected):
    body = template(template=pod(imagePullSecrets=[{"name": name} for name in listed]))

    stamped = render(template_=body, secret=exists)["spec"]["template"]["spec"].get("imagePullSecrets")

    assert stamped == (expected and [{"name": name} for name in expected])


def test_a_body_without_a_pod_template_gains_none():
    assert "template" not in render(template_=template(template=None), secret=True)["spec"]


@pytest.mark.parametrize(
    ("inputs", "problem"),
    [
        ((None, None, {}), "env is missing"),
        ((env(), None, {}), "template is missing"),
        ((env(), template(), {"name": ""}), "name is empty"),
        ((env(overrides={"image": "Bad Image"}), template(template={}), member()), 'overrides.image "Bad Image"'),
        ((env(overrides={"image": "app:2"}), template(template={}), member()), "overrides.image is set, but"),
        ((env(), template(template={}), member(config={"inlineResources": {}})), "config.inlineResources is set, but"),
        ((env(overrides={"defaultIdleTimeout": "1d"}), template(), member()), "overrides.defaultIdleTimeout: '1d'"),
        ((env(overrides={"volumes": [{"claimName": "c"}]}), template(), member()), "overrides.volumes"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_cannot_be_rendered_is_a_permanent_error_that_names_the_field(inputs, problem):
    with pytest.raises(RenderError, match=problem) as caught:
        render_sandbox_pool(Inputs(*inputs))

    assert not is_transient(caught.value)


@pytest.mark.parametrize(
    "image", ["app", "a/b-c__d.e---f:V_1.x", "Host.example:5000/a", "[::1]:5000/a", f"a:1@{DIGEST}", DIGEST, "a" * 255]
)
def test_these_are_image_references(image):
    assert is_image_reference(image)


@pytest.mark.parametrize(
    "image",
    [
        "App",
        "a b",
        "a:",
        "a//b",
        "a___b",
        "a-",
        "a:-x",
        "a:" + "t" * 129,
        "a@sha256:ab",
        "a" * 256,
        "a\n",
        "a-" * 500 + "!",
    ],
    ids=lambda image: image[:20],
)
def test_these_are_not(image):
    assert not is_image_reference(image)


@pytest.mark.parametrize(
    ("spec", "problem"),
    [
        (None, "spec is missing"),
        ({"template": pod()}, "idleImage is empty"),
        ({"idleImage": "a", "template": pod("a")}, '"a" must differ .* "a"'),
    ],
)
def test_validate_refuses(spec, problem):
    with pytest.raises(RenderError, match=problem):
        validate(spec)


@pytest.mark.parametrize(
    ("owner", "body", "each", "problem"),
    [
        (env(), template(template={}), member(), "has no container"),
        (
            env(),
            template(template=pod(imagePullSecrets="x")),
            member(),
            "template.spec.imagePullSecrets must be a list",
        ),
        (env(), template(template=pod() | {"metadata": []}), member(), "template.metadata must be a map"),
        (
            env(),
            None,
            member(spec={"idleImage": "i", "template": pod(), "defaultIdleTimeout": "x"}),
            "spec.defaultIdle",
        ),
        (env(), template(), member("Not_A_Name"), "the member's name 'Not_A_Name'"),
        (env(name="e" * 64), template(), member(), f"of label {ENV_LABEL}"),
        (env(), template(), member(config={"labels": {"a b": ""}}), "the label key 'a b'"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_pool_that_would_be_refused_or_useless_does_not_go_out(owner, body, each, problem):
    pool, (reason, message) = plan_member(owner, body, each, True)

    assert (pool, reason, bool(re.search(problem, message))) == (None, "RenderFailed", True)


def test_a_snapshot_takes_no_override_config_or_hash():
    spec = {"replicas": 1, "idleImage": "idle:0", "template": pod("old:1")}
    frozen = member(spec=spec, metadata={"labels": {ENV_LABEL: "x", "k": "v"}}, config={"labels": {"no": "no"}})

    pool = materialize_from_member(env(overrides={"image": "app:2"}), frozen, False)

    assert (pool["spec"], pool.labels) == (spec, {ENV_LABEL: "e", "k": "v"})


names = st.sampled_from(["spec", "metadata", "labels", "containers", "imagePullSecrets", "name", "image"])
junk = st.recursive(
    st.none() | st.text(max_size=2) | st.integers(),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(names, inner),
)
pods = st.dictionaries(names, junk) | st.builds(
    lambda extra, rest: rest | pod(**extra),
    st.dictionaries(st.just("imagePullSecrets"), junk),
    st.dictionaries(names, junk),
)


def scribble_on(value):
    if isinstance(value, dict | list):
        for inner in value.values() if isinstance(value, dict) else value:
            scribble_on(inner)
        value.clear()


@given(pods, st.booleans())
def test_whatever_the_pod_template_holds_rendering_is_pure_and_a_snapshot_of_it_is_equal(body, secret):
    inputs = [env(overrides={"gateway": {"a": [1]}}), template(template=body), member(config={"scalingGroup": "g"})]
    before = deep_copy(inputs)

    pool = render(*inputs, secret)
    snapshot = inputs[2] | deep_copy({"metadata": pool.metadata, "spec": pool["spec"]})
    assert materialize_from_member(inputs[0], snapshot, secret) == pool

    scribble_on(pool)
    assert inputs == before


def test_merging_owned_keys_removes_nothing():
    theirs = {"a": "1", "b": "1"}

    assert merge_owned_map_keys(theirs, {"b": "2"}) is theirs
    assert (theirs, merge_owned_map_keys(None, {"a": "1"})) == ({"a": "1", "b": "2"}, {"a": "1"})


def test_a_client_or_a_lister_tells_whether_the_pull_secret_exists(world):
    world.create(SECRET, "ips-e")
    lister = world.informers.informer(SECRET, metadata_only=True)
    world.start()

    for reader in (world.client, lister):
        found = [image_pull_secret_exists(reader, world.namespace, name) for name in ("ips-e", "ips-other", "")]
        assert found == [True, False, False]


def test_in_doubt_the_pull_secret_does_not_exist(fake, mocker, caplog):
    fake.create(SECRET, "ips-e")
    intercept(mocker, fake.client, about("secrets"), status(500))

    assert not image_pull_secret_exists(fake.client, "default", "ips-e")
    assert "cannot tell whether Secret default/ips-e exists" in caplog.text
