import pytest

from controllers.sandbox import TEMPLATE
from controllers.sandbox.env.webhook import Admission
from controllers.sandbox.settings import Settings
from kit import PermanentError
from kit.manager import AdmissionRequest
from tests.support.sandbox import env, member, pod, segment, template

BAD = {"image": "Bad Image"}


@pytest.fixture
def judge(fake, stepped):
    """The refusal, or else the warnings."""
    admission = Admission(fake.informers, Settings())

    def judge(obj, old=None, operation="CREATE"):
        request = AdmissionRequest("UPDATE" if old and obj else operation, obj, old)
        try:
            (admission.judge_template if obj and obj.kind == TEMPLATE else admission.judge_env)(request)
        except PermanentError as error:
            return str(error)
        return request.warnings

    fake.user.create(template())
    fake.settle()
    return judge


@pytest.mark.parametrize(
    "wrong",
    [
        env(overrides=BAD),
        env(member(), member("n"), overrides={"image": "idle:1"}),
        env(member("Upper"), member(config={"labels": {"a b": "c"}})),
        env(member(spec={"template": pod()})),
        env(member(config={"annotations": {"bad key": "x"}})),
    ],
)
def test_an_env_that_cannot_render_is_refused_in_the_words_of_its_event(fake, stepped, judge, wrong):
    refusal = judge(wrong)

    fake.user.create(wrong)
    fake.settle()

    assert stepped.warnings() == [("RenderFailed", refusal)]


def test_a_good_env_costs_no_request(fake, judge):
    before = len(fake.calls())

    assert (judge(env()), fake.requests(before)) == ([], [])


def test_a_missing_template_is_a_warning_but_hides_no_fault_of_the_env(judge):
    assert judge(env(template="later")) == ['member "m": SandboxTemplate "later" does not exist']
    assert judge(env(template="later", overrides=BAD)) == judge(env(overrides=BAD)) != []


def test_another_clusters_members_are_not_judged(judge):
    [warning] = judge(env(clusters=[segment(member("Upper"), cluster="far")]))

    assert 'no segment for the local cluster "local"' in warning


def test_a_template_that_the_cache_has_not_seen_counts(fake, judge):
    fake.user.create(template("new"))
    fake.user.patch(template(), {"spec": {"idleImage": "idle:2"}})

    assert judge(env(template="new")) == judge(env(overrides={"image": "idle:1"})) == []


def test_if_the_template_cannot_be_read_the_cached_one_counts(fake, judge):
    fake.fail("list sandboxtemplates")

    assert "must differ" in judge(env(overrides={"image": "idle:1"}))


def test_a_broken_env_can_be_scaled_and_deleted_but_not_broken_further(judge):
    broken = env(overrides=BAD)
    deleting = env(overrides={"image": "Worse"}, metadata={"deletionTimestamp": "2026-01-01T00:00:00Z"})

    assert judge(env(member(replicas=0), overrides=BAD), broken) == [judge(broken)]
    assert judge(deleting, broken) == judge(None, broken, "DELETE") == []
    assert judge(env(member(), member("n"), overrides=BAD), broken).startswith('member "n": overrides.image')
    assert judge(broken, env()) == judge(broken)


def test_a_template_is_never_refused_and_names_the_envs_that_it_breaks(fake, judge):
    for name in "abcde":
        fake.user.create(env(member(name), name=name, overrides={"image": f"app:{int(name != 'a')}"}))
    fake.settle()

    warnings = judge(template(idleImage="app:1", template=pod("app:2")), template())

    assert [each.partition(":")[0] for each in warnings] == [
        *(f"SandboxEnv default/{name} cannot be rendered" for name in "bcd"),
        "nor can 1 more; sandbox-controller diff lists all",
    ]
    assert judge(template(idleImage="idle:2"), template()) == []


def test_two_faults_can_be_mended_one_at_a_time_but_not_swapped_for_a_third(judge):
    slow = {"defaultIdleTimeout": "5 min"}
    broken = env(overrides=BAD | slow)

    assert judge(env(overrides=slow), broken) == [judge(env(overrides=slow))]
    assert judge(env(overrides={"image": "Worse"} | slow), broken).startswith('member "m": overrides.image "Worse"')


def test_a_template_is_not_blamed_for_an_envs_own_fault(fake, judge):
    fake.user.create(env(overrides=BAD))
    fake.settle()

    assert judge(template(description="new"), template()) == judge(template()) == []


def test_a_template_with_too_many_envs_is_answered_in_time(fake, judge, mocker):
    for name in "abc":
        fake.user.create(env(member(name), name=name))
    fake.settle()
    mocker.patch.object(Admission, "_failures", side_effect=lambda *_: fake.clock.advance(1.5) or [])

    assert judge(template()) == ["only 2 of its 3 envs were checked; sandbox-controller diff checks all"]
