"""The warnings and refusals that `render` and the webhook share, and that the controller does not make."""

import pytest
from click.testing import CliRunner

from controllers.sandbox import TEMPLATE
from controllers.sandbox.cli.render import render
from controllers.sandbox.env.field_checks import field_warnings
from controllers.sandbox.env.webhook import Admission
from controllers.sandbox.kinds import schemas
from controllers.sandbox.settings import Settings
from kit import PermanentError
from kit.manager import AdmissionRequest
from tests.support.kinds import ROOT
from tests.support.sandbox import HASH, env, invoke, member, pod, segment, template

RUNNING = Settings(run_pools=True)
SELECTOR = {"annotations": {"agentbox.navix.sh/instance-type-node-selector": '{"a": "b"}'}}
SNAPSHOT = {"idleImage": "idle:1", "template": pod()}
LOTS = {"updateStrategy": {"maxUnavailable": "lots"}}


def stored(obj):
    return schemas()[obj["kind"]].with_defaults(obj)


def warnings(obj, settings=Settings()):  # noqa: B008 (it is frozen)
    return [each.message for each in field_warnings(stored(obj), settings)]


def scaled(*members, **group):
    return env(*members or [automatic()], autoscaling={"groups": [{"name": "default", "enabled": True} | group]})


def automatic(**config):
    return member(replicas=None, config=config)


@pytest.fixture
def judge(fake, stepped):
    """The refusal, or else the warnings."""
    admission = Admission(fake.informers, Settings())
    fake.user.create(template())
    fake.settle()

    def judge(obj, old=None):
        request = AdmissionRequest("UPDATE" if old else "CREATE", stored(obj), old and stored(old))
        try:
            (admission.judge_template if obj.kind == TEMPLATE else admission.judge_env)(request)
        except PermanentError as error:
            return str(error)
        return request.warnings

    return judge


@pytest.mark.parametrize(
    ("obj", "warning"),
    [
        (
            env(mode="OnDemandJob", defaults={"multiplier": 2}, templateRef={"name": "t", "version": "1"}),
            "templateRef.version, mode, defaults have no effect: sandbox-controller only stores this",
        ),
        (
            env(member(config={"instanceType": "big"}), member("n", config={"priority": 1, "scaleDownPriority": -1})),
            'members "m", "n": config.instanceType, config.priority, config.scaleDownPriority have no effect',
        ),
        (
            env(member(spec={"replicas": 1, "idleImage": "i", "maxUnavailable": 0, "template": {"metadata": {}}})),
            'member "m": spec.idleImage, spec.maxUnavailable, spec.template have no effect: a member with no',
        ),
        (
            env(member(), member("n", spec=SNAPSHOT), overrides={"image": "a:2", "envd": {"verbose": False}}),
            'member "n": overrides.image, overrides.envd have no effect: a frozen snapshot',
        ),
        (
            env(member(spec=SNAPSHOT, config={"labels": {"a": "b"}, "updateStrategy": {"maxUnavailable": 0}})),
            'member "m": config.labels, config.updateStrategy.maxUnavailable have no effect: a frozen snapshot',
        ),
        (env(member(spec=SNAPSHOT, metadata=SELECTOR)), 'member "m": metadata.annotations["agentbox.navix.sh/inst'),
        (template(visibility={"rules": [{"team": "a"}]}), "spec.visibility has no effect: any env can use any"),
        (template(metadata=SELECTOR), 'metadata.annotations["agentbox.navix.sh/instance-type-node-selector"] has no'),
        (env(overrides={"gateway": {"enabled": False, "x": 1}}), "spec.overrides.gateway.x: unknown field"),
        (env(overrides={"envd": {"Verbose": True}}), "spec.overrides.envd.Verbose: unknown field; did you mean verb"),
        (env(overrides={"envd": {"verbose": "true"}}), "spec.overrides.envd.verbose: must be true or false, but is a"),
        (
            env(member(spec=SNAPSHOT | {"networkPolicy": {"egress": {"deniedCidrs": []}}})),
            "spec.clusters[0].members[0].spec.networkPolicy.egress.deniedCidrs: unknown field; did you mean deniedCI",
        ),
        (scaled(maxReplicas=4), 'group "default": enabled, maxReplicas have no effect: only a controller with --run-'),
        (env(automatic(maxReplicas=4)), 'member "m": config.maxReplicas has no effect: only a controller with --run-'),
    ],
)
def test_a_field_that_has_no_effect_gets_one_warning(obj, warning):
    [given] = warnings(obj)

    assert given.startswith(warning)


@pytest.mark.parametrize(
    ("obj", "warning"),
    [
        (env(overrides={"gateway": {"enabled": True}}), "overrides.gateway has no effect: --run-pools does not restr"),
        (env(overrides={"networkPolicy": {"egress": {}}}), "overrides.networkPolicy has no effect: --run-pools does"),
        (env(member(spec=SNAPSHOT | {"gateway": {"enabled": True}})), 'member "m": spec.gateway has no effect: --run'),
        (template(runtimes=[{"name": "r", "readinessProbe": {"a": 1}}]), 'runtime "r": readinessProbe has no effect'),
        (scaled(enabled=False, maxReplicas=4), 'group "default": maxReplicas has no effect: the group is not enabled'),
        (scaled(member(replicas=None)), 'group "default": enabled has no effect: no member\'s config.scalingGroup'),
        (
            scaled(member(config={"minReplicas": 1})),
            'member "m": autoscaling, config.minReplicas have no effect: a member that sets spec.replicas is never',
        ),
        (env(automatic(maxReplicas=4)), 'member "m": config.maxReplicas has no effect: the member is in no enabled'),
        (
            scaled(scaleUpPolicy={"mode": "Aggressive"}, scaleDownPolicy={"protectionWindowSeconds": 0}),
            'group "default": scaleUpPolicy.mode, scaleDownPolicy.protectionWindowSeconds have no effect',
        ),
        (
            scaled(scaleUpPolicy={"cooldown": 1}),
            "spec.autoscaling.groups[0].scaleUpPolicy.cooldown: unknown field; did you mean cooldownSeconds?",
        ),
    ],
)
def test_so_does_a_field_that_run_pools_ignores(obj, warning):
    [given] = warnings(obj, RUNNING)

    assert given.startswith(warning)


@pytest.mark.parametrize(
    ("obj", "settings"),
    [
        (env(member(config={"priority": 0, "maxReplicas": 0}), overrides={"gateway": {"enabled": False}}), RUNNING),
        (env(member(spec=SNAPSHOT, config={"updateStrategy": {"autoUpdate": False}})), RUNNING),
        (scaled(automatic(maxReplicas=2), maxReplicas=4, scaleUpPolicy={"cooldownSeconds": 1}), RUNNING),
        (template(description="d", runtimes=[{"name": "r", "port": 1}]), RUNNING),
        (scaled(enabled=False), Settings()),
        (env(overrides={"gateway": {"enabled": True}, "networkPolicy": {"disableEgress": True}}), Settings()),
        (env(clusters=[segment(member(config={"priority": 1}), cluster="far")]), Settings()),
    ],
)
def test_defaults_switches_that_are_off_and_fields_that_work_get_none(obj, settings):
    assert warnings(obj, settings) == []


def test_overrides_reach_a_snapshot_with_a_hash_label_once_it_is_refreshed():
    obj = env(member(spec=SNAPSHOT, metadata={"labels": {HASH: "a"}}), overrides={"image": "app:2"})

    [frozen] = warnings(obj)

    assert frozen.endswith("or pass --refresh-snapshots")
    assert warnings(obj, Settings(refresh_snapshots=True)) == []


def test_the_warnings_of_a_large_env_fit_in_what_the_api_server_passes_on():
    config = {"priority": 1, "maxReplicas": 1, "labels": {"a": "b"}}
    specs = [SNAPSHOT | {"gateway": {"k" * 999: 1}}, {"idleImage": "i"}]
    members = [member(f"{index}{'m' * 250}", spec=specs[index % 2], config=config) for index in range(200)]

    given = warnings(scaled(*members), RUNNING)

    assert "95 more fields are unknown or have a wrong type" in given
    assert sum(map(len, given)) < 4096


def test_render_and_the_webhook_give_the_same_warnings_and_refuse_nothing(judge):
    objects = env(overrides={"gateway": {"enable": True}}), template(visibility={"rules": []})

    done = invoke(render, *objects)

    [typo], [unused] = map(judge, objects)
    assert typo == "spec.overrides.gateway.enable: unknown field; did you mean enabled?"
    assert done.stderr.splitlines() == [
        f"sandbox-controller: warning: standard input, line 31: SandboxTemplate t: {unused}",
        f"sandbox-controller: warning: standard input, line 15: SandboxEnv default/e: {typo}",
    ]
    assert (done.exit_code, "enable: true" in done.stdout) == (0, True)


@pytest.mark.parametrize("flags", ["", "--run-pools"])
def test_the_samples_get_no_warning(flags):
    done = CliRunner().invoke(render, [str(ROOT / "manifests/samples"), *flags.split()])

    assert (done.stderr, done.stdout.count("kind: SandboxPool")) == ("", 2)


@pytest.mark.parametrize(
    ("obj", "line", "field"),
    [
        (env(overrides=LOTS), 15, "overrides.updateStrategy.maxUnavailable"),
        (env(member(config=LOTS)), 12, 'member "m": config.updateStrategy.maxUnavailable'),
        (env(member(spec=SNAPSHOT | {"maxUnavailable": "lots"})), 13, 'member "m": spec.maxUnavailable'),
    ],
)
def test_render_and_the_webhook_refuse_an_invalid_max_unavailable(judge, obj, line, field):
    done = invoke(render, obj, template(), env(member("good"), name="other"))

    assert judge(obj) == f'{field}: "lots" is neither an integer of 0 or more nor a percentage such as "20%"'
    assert done.stderr == f"sandbox-controller: standard input, line {line}: SandboxEnv default/e: {judge(obj)}\n"
    assert (done.exit_code, done.stdout.count("kind: SandboxPool")) == (1, 1)


def test_an_env_that_is_stored_with_an_invalid_max_unavailable_syncs_and_can_be_updated(fake, stepped, judge):
    old = fake.user.create(env(member(config=LOTS)))
    stepped.until()

    assert stepped.spec()["maxUnavailable"] == "lots"
    assert judge(env(member("first"), member(replicas=9, config=LOTS)), old) == [judge(old)]
    assert judge(env(member(config={"updateStrategy": {"maxUnavailable": -1}})), old).startswith('member "m"')
    assert judge(env(member(config=LOTS), member("n", config=LOTS)), old).startswith('member "n"')
