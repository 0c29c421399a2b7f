"""An env that is too large is not rendered, and the controller, the webhook, `render` and `diff` all say why."""

import random

import pytest

from controllers.sandbox.cli.diff import diff
from controllers.sandbox.cli.render import render
from controllers.sandbox.env import limits, planning
from controllers.sandbox.env.limits import limit_problem
from controllers.sandbox.env.webhook import Admission
from controllers.sandbox.settings import Settings
from kit import Client, Object, PermanentError
from kit.objects import find_condition
from tests.support.sandbox import HASH, env, invoke, member, pod, template, varied_inputs


def members(count, **fields):
    return [member(f"m{number}", **fields) for number in range(count)]


TOO_LARGE = {
    "members": (
        lambda: env(*members(1001), template="default"),
        "the env has 1001 members in this cluster and the limit is 1000, so no pool is changed; split the env",
    ),
    "size": (
        lambda: env(*members(150), template="default", overrides={"gateway": {"a": "x" * 400_000}}),
        "the env's 150 pools would total 58 MiB and the limit is 16 MiB, so no pool is changed; "
        "use fewer members, smaller overrides or a smaller template",
    ),
}


@pytest.fixture(params=TOO_LARGE)
def case(request, stepped):
    stepped.add_template()
    stepped.add_env()
    stepped.until()
    build, message = TOO_LARGE[request.param]
    return build(), message


def test_the_env_fails_unrendered_and_its_pools_stay_until_it_fits(fake, stepped, case, mocker):
    large, message = case
    pool, since, rendered = stepped.pool(), len(fake.calls()), mocker.spy(planning, "render_sandbox_pool")

    stepped.edit_env(**large["spec"])
    stepped.add_env(member("other"), name="neighbour")

    stepped.until("RenderFailed")
    assert find_condition(stepped.env()["status"], "Ready")["message"] == message
    assert (stepped.pool(), stepped.warnings()) == (pool, [("RenderFailed", message)])
    assert {call.args[0].env.name for call in rendered.call_args_list} == {"neighbour"}
    assert [each for each in fake.requests(since) if "pools" in each] == ["patch sandboxpools"]
    stepped.set_members(member("n"))
    stepped.until()
    assert stepped.pool() is None


def test_render_and_diff_fail_with_the_same_message(fake, case, mocker):
    large, message = case
    mocker.patch.object(Client, "from_kubeconfig", return_value=Client(fake.user.transport))

    results = [invoke(command, template("default"), large) for command in (render, diff)]

    assert [(each.exit_code, each.stdout) for each in results] == [(1, ""), (2, "")]
    assert all(each.stderr.endswith(f"SandboxEnv default/e: RenderFailed: {message}\n") for each in results)


def test_the_webhook_refuses_it_but_lets_a_stored_one_shrink_in_steps(fake, stepped, case, mocker):
    large, message = case
    admission = Admission(fake.informers, Settings())
    growing, stored = (mocker.Mock(object=large, old_object=old, subresource="") for old in (stepped.env(), large))

    with pytest.raises(PermanentError) as refusal:
        admission.judge_env(growing)
    admission.judge_env(stored)

    assert str(refusal.value) == message
    stored.warn.assert_any_call(message)


def test_the_quick_bound_is_never_below_the_rendered_size():
    longest = (env(name="e" * 5000), template("t" * 5000), member(), False)

    for owner, body, each, _ in [longest, *varied_inputs(random.Random(0), 300)]:
        arguments = (Object(owner), Object(body), [each] * 3)
        assert limits._size_bound(*arguments) >= limits._rendered_size(*arguments)


BIG = pod(hostname="x" * 20_000)
FROZEN = {"idleImage": "idle:0", "template": pod()}


@pytest.mark.parametrize(
    ("body", "fields", "fits"),
    [
        (template(template=pod(hostname="x" * 15_000)), {}, True),
        (template(template=BIG), {}, False),
        (template(metadata={"annotations": {"copied": "x" * 20_000}}), {}, False),
        (template(metadata={"annotations": {"agentbox.navix.sh/docs": "x" * 200_000}}), {}, True),
        (template(template=BIG), {"spec": FROZEN}, True),
        (template(template=BIG), {"spec": FROZEN, "metadata": {"labels": {HASH: "a"}}}, False),
    ],
    ids=["just inside", "a Pod template", "an annotation", "docs", "hand-written snapshots", "stored renders"],
)
def test_the_template_counts_as_far_as_it_is_rendered(body, fields, fits):
    assert (limit_problem(env(), body, members(1000, **fields)) is None) is fits
