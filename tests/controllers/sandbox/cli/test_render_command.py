import json
import subprocess
import sys

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from controllers.sandbox import ENV, POOL, crds
from controllers.sandbox.cli.render import render
from controllers.sandbox.env import planning
from controllers.sandbox.env.webhook import Admission
from controllers.sandbox.handler import sandbox_kit
from controllers.sandbox.settings import Settings
from kit.files import to_yaml
from kit.manager import AdmissionRequest
from kit.objects import deep_copy
from kit.objects.codec import encode
from kit.testing import FakeCluster, FakeWorld
from tests.support.kinds import CONFIG_MAP, ROOT, SECRET
from tests.support.sandbox import HASH, env, invoke, member, pod, segment, template
from tests.support.transports import about


def pools(done):
    return {
        f"{each['metadata']['namespace']}/{each['metadata']['name']}": each for each in yaml.safe_load_all(done.stdout)
    }


def test_it_prints_the_pools_and_skips_other_kinds():
    foreign = {"apiVersion": "extensions.agents.x-k8s.io/v1alpha1", "kind": "SandboxTemplate"}

    done = invoke(
        render,
        env(member(), member("n")),
        CONFIG_MAP.new("c"),
        POOL.new("p"),
        foreign,
        foreign | {"kind": "AllowList", "items": ["a"]},
        template(),
    )

    assert (done.exit_code, done.stderr, list(pools(done))) == (0, "", ["default/m", "default/n"])
    assert pools(done)["default/m"]["metadata"]["labels"][HASH] == "130a29de"


def test_the_flags_choose_the_segment_and_the_namespace_of_objects_without_one():
    far = {"clusters": [segment(member("near")), segment(member("far"), cluster="east")]}
    objects = (template(), env(namespace=None, **far), env(namespace="own", **far), SECRET.new("ips-e"))

    found = pools(invoke(render, *objects, flags="--local-cluster-id east -n given"))

    secrets = {key: each["spec"]["template"]["spec"].get("imagePullSecrets") for key, each in found.items()}
    assert secrets == {"given/far": [{"name": "ips-e"}], "own/far": None}
    assert "ips-e" not in invoke(render, *objects, flags="--no-pull-secret").stdout


def test_as_json_it_is_one_list_even_of_none():
    done = invoke(render, template(), flags="-o json")

    assert (done.exit_code, json.loads(done.stdout)) == (0, {"apiVersion": "v1", "kind": "List", "items": []})
    assert "there is no SandboxEnv" in done.stderr


@pytest.mark.parametrize(
    ("objects", "problem"),
    [
        (
            [env(template="x")],
            'line 14: SandboxEnv default/e: TemplateNotFound: member "m": SandboxTemplate "x" is not among',
        ),
        (
            [env(overrides={"image": "B"})],
            'line 14: SandboxEnv default/e: RenderFailed: member "m": overrides.image "B"',
        ),
        ([env(member("A"))], 'line 10: SandboxEnv default/e: RenderFailed: member "A": the member\'s name'),
        ([env(clusters=[segment(cluster="x")])], "line 7: SandboxEnv default/e: LocalClusterNotFound"),
        ([env(overides={})], "line 13: SandboxEnv e: spec.overides: unknown field; did you mean overrides?"),
        ([env(mode="warmpool")], "line 13: SandboxEnv e: spec.mode: must be one of OnDemandJob, WarmPool"),
        ([env(member(config={"inlineResources": {"limits": {"memory": "1GB"}}}))], "memory: must be a quantity"),
        ([env(template="x"), template("x", version=1.1)], 'SandboxTemplate "x" cannot be read'),
        ([env() | {"kind": "SandboxEnvs"}], "line 2: kind: there is no SandboxEnvs; did you mean SandboxEnv?"),
        ([env() | {"kind": "\uff33\uff41\uff4e\uff44boxEnv"}], "did you mean SandboxEnv?"),
        ([env() | {"apiVersion": "agent.navix.sh/v1"}], "line 1: apiVersion: that of a SandboxEnv is agents.navix.sh/"),
        ([{"apiVersion": "v1", "kind": "list", "items": [env()]}], "kind: there is no list; did you mean List?"),
        ([env(member("good"))], 'SandboxEnv default/other: PoolNotOwned: member "good"'),
    ],
)
def test_a_bad_object_is_named_and_stops_no_other(objects, problem):
    done = invoke(render, *objects, template(), env(member("good"), name="other"))

    assert problem in done.stderr
    assert (done.exit_code, list(pools(done))) == (1, ["default/good"])


def test_an_input_with_no_object_fails_as_a_broken_pipeline_should():
    done = invoke(render)

    assert (done.exit_code, done.stderr) == (1, "sandbox-controller: there is no object in standard input\n")


def test_of_two_objects_with_one_name_the_later_counts_with_a_warning():
    done = invoke(render, template(), template(), template(idleImage="idle:2"), env())

    assert (pools(done)["default/m"]["spec"]["idleImage"], done.stderr.count("replaces the one at")) == ("idle:2", 1)


def test_the_command_imports_no_client_and_writes_utf_8_in_any_locale():
    command = [sys.executable, "-X", "importtime", "-m", "controllers.sandbox", "render", "manifests/samples", "-"]
    extra = to_yaml(env(member(config={"annotations": {"k": "名"}}), template="notebook")).encode()

    done = subprocess.run(command, input=extra, capture_output=True, cwd=ROOT, env={"PYTHONIOENCODING": "ascii"})

    imported = {line.split("|")[-1].strip() for line in done.stderr.decode().splitlines()}
    assert (len(pools(done)), "k: 名" in done.stdout.decode(), "kit.files" in imported) == (3, True, True)
    assert not imported & {"kit.client", "kit.manager", "kubernetes", "urllib3"}


def some(**fields):
    return st.fixed_dictionaries({}, optional=fields)


words = st.sampled_from(["a", "y", "1e3", "010", "2026-01-02"])
texts = words | st.text(max_size=8)
free = st.dictionaries(texts, st.recursive(texts | st.none() | st.integers(-9, 9) | st.just(0.5), st.lists), max_size=2)
metadata = {"labels": st.dictionaries(words, words, max_size=2), "annotations": st.dictionaries(words, texts)}
strategies = some(autoUpdate=st.booleans(), maxUnavailable=st.sampled_from([0, 2, "5%"]))
bodies = some(
    template=free.map(lambda more: pod(imagePullSecrets=[{"name": "x"}], more=more)),
    runtimes=st.lists(some(port=st.just(80), config=free), max_size=1).map(lambda it: [{"name": "r"} | r for r in it]),
)
configs = some(
    **metadata,
    scalingGroup=words | st.just("") | st.none(),
    updateStrategy=strategies,
    inlineResources=some(requests=some(cpu=st.sampled_from([1, "1", "500m"]))),
)
specs = st.builds(dict.__or__, some(replicas=st.integers(0, 9), idleImage=st.just("idle:0")), bodies)
overrides = some(
    image=st.sampled_from(["app:2", "", "idle:1"]),
    podCreationImagePolicy=st.just("PoolDefaultImage"),
    defaultIdleTimeout=st.just("1h"),
    gateway=free,
    updateStrategy=strategies,
)


def canonical(pool):
    pool = deep_copy(pool)
    pool["metadata"]["ownerReferences"][0].pop("uid")
    pool["metadata"].pop("resourceVersion", None)
    return encode(pool, sort=True)


@given(
    bodies,
    some(**metadata),
    st.lists(some(spec=specs, config=configs), min_size=1, max_size=3),
    overrides,
    st.booleans(),
)
def test_render_the_webhook_and_the_controller_have_one_pool(body, of_template, listed, overrides, has_secret):
    listed = [{"name": f"m{index}"} | each for index, each in enumerate(listed)]
    objects = [template(metadata=of_template, **body), env(*listed, overrides=overrides)]
    objects += [SECRET.new("ips-e", namespace="default")] * has_secret
    world, requests, judged = FakeWorld(FakeCluster(*crds())), [], {}
    world.add(sandbox_kit)
    stored = [world.user.create(each) for each in objects]
    before, admission = deep_copy(stored), Admission(world.informers, Settings())
    world.informers.deliver()

    with pytest.MonkeyPatch.context() as patch:
        check = planning.validate_pool
        patch.setattr(planning, "validate_pool", lambda pool: check(pool) or judged.setdefault(pool.name, pool))
        admission.judge_env(AdmissionRequest("UPDATE", stored[1], stored[1]))
    with pytest.MonkeyPatch.context() as patch:
        send = world.client.transport.request
        patch.setattr(world.client.transport, "request", lambda request: requests.append(request) or send(request))
        world.sync(ENV, "e")
    sent = [json.loads(each.body) for each in filter(about("sandboxpools", "PATCH"), requests)]
    printed = json.loads(invoke(render, *objects, flags="-o json").stdout)["items"]

    assert [*map(canonical, printed)] == [*map(canonical, sent)] == [*map(canonical, judged.values())]
    assert (list(pools(invoke(render, *objects)).values()), stored) == (printed, before)
