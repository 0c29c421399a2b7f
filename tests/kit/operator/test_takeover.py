"""`replaces_managers` and `replaces_finalizers`. tests/cluster/test_kopf_takeover.py does this with a real kopf."""

import pytest

from kit import Operator
from kit.kinds import CONFIG_MAP, DEPLOYMENT
from kit.objects import owner_reference
from kit.testing import Simulation
from kit.testing.interceptor import refusal
from tests.support.operators import NAME, SITE, names, ready, run
from tests.support.restarts import writes_of_a_restart

OLD, OLD_FINALIZER, OTHER_FINALIZER = "old-operator", "old.example/finalizer", "other.example/theirs"
FINALIZER = f"{NAME}.controller-kit/finalizer"
REPLACES = {"replaces_managers": [OLD], "replaces_finalizers": [OLD_FINALIZER]}


def old_site(world, name="a", finalizers=(OLD_FINALIZER,)):
    return world.create(SITE, name, spec={}, metadata={"finalizers": list(finalizers)})


def old_page(world, site, *, verb="create", **metadata):
    """A child as the old operator has left it, with one more key from a third manager."""
    metadata["ownerReferences"] = [owner_reference(site)]
    child = world.new(CONFIG_MAP, site.name, metadata=metadata, data={"text": "old", "legacy": "yes"})
    getattr(world.user, verb)(child, field_manager=OLD)
    return world.patch(CONFIG_MAP, site.name, data={"theirs": "kept"})


def page(ctx):
    ctx.apply(CONFIG_MAP.new(ctx.obj.name, data={"text": ctx.spec.text}))


def finalizers(world, kind):
    return world.find(kind, "a").metadata.get("finalizers", [])


def is_taken_over(world):
    assert world.find(CONFIG_MAP, "a")["data"] == {"text": "hello", "theirs": "kept"}
    assert (finalizers(world, CONFIG_MAP), ready(world)[0]) == ([], "True")


@pytest.mark.parametrize("verb", ["create", "apply"])
def test_the_old_managers_fields_are_removed_and_a_third_managers_stay(any_world, verb):
    run(any_world, page, owns=[CONFIG_MAP], **REPLACES)
    before = old_page(any_world, old_site(any_world), verb=verb)
    any_world.settle()

    is_taken_over(any_world)
    after = any_world.find(CONFIG_MAP, "a")
    assert (after.uid, {each["manager"] for each in after.metadata["managedFields"]}) == (before.uid, {NAME, "user"})
    assert writes_of_a_restart(any_world) == []


def test_a_manager_or_finalizer_that_is_not_named_keeps_what_it_has(any_world):
    run(any_world, page, owns=[CONFIG_MAP])
    old_page(any_world, old_site(any_world))
    any_world.settle()

    assert any_world.find(CONFIG_MAP, "a")["data"] == {"text": "hello", "legacy": "yes", "theirs": "kept"}
    assert finalizers(any_world, SITE) == [OLD_FINALIZER]


def test_a_deployment_whose_template_is_the_same_does_not_roll(any_world):
    pod = {"metadata": {"labels": {"app": "a"}}, "spec": {"containers": [{"name": "app", "image": "site:1"}]}}
    spec = {"selector": {"matchLabels": {"app": "a"}}, "template": pod}
    run(any_world, lambda ctx: ctx.apply(DEPLOYMENT.new("a", spec=spec)) and None, owns=[DEPLOYMENT], **REPLACES)
    metadata = {"ownerReferences": [owner_reference(old_site(any_world))]}
    before = any_world.user.create(any_world.new(DEPLOYMENT, "a", metadata=metadata, spec=spec), field_manager=OLD)
    any_world.settle()

    after = any_world.find(DEPLOYMENT, "a")
    assert (after.generation, after["spec"], ready(any_world)[0]) == (1, before["spec"], "True")
    assert writes_of_a_restart(any_world) == []


@pytest.mark.parametrize(
    ("function", "ours"), [(lambda ctx: None, [FINALIZER]), (None, [])], ids=["swapped", "removed"]
)
def test_the_old_finalizer_is_replaced_in_one_write(any_world, function, ours):
    run(any_world, lambda ctx: None, finalizer=function, **REPLACES)
    old_site(any_world, finalizers=[OLD_FINALIZER, OTHER_FINALIZER])
    any_world.settle()

    assert finalizers(any_world, SITE) == [OTHER_FINALIZER, *ours]
    any_world.assert_writes("patch sites a", "patch sites/status a")


def test_an_object_that_was_deleted_while_no_operator_ran_is_finalized_by_ours(any_world):
    finalized = []
    calls = run(any_world, page, finalizer=lambda ctx: finalized.append(ctx.obj.name), owns=[CONFIG_MAP], **REPLACES)
    old_page(any_world, old_site(any_world))
    any_world.delete(SITE, "a")
    any_world.settle()

    assert (calls, finalized, names(any_world, SITE), names(any_world, CONFIG_MAP)) == ([], ["a"], [], [])


@pytest.mark.parametrize("member", ["apply", "once"])
def test_the_old_finalizer_is_removed_from_a_child_and_another_stays(any_world, member):
    run(any_world, lambda ctx: getattr(ctx, member)(CONFIG_MAP.new("a")) and None, owns=[CONFIG_MAP], **REPLACES)
    old_page(any_world, old_site(any_world), finalizers=[OLD_FINALIZER])
    any_world.patch(CONFIG_MAP, "a", metadata={"finalizers": [OLD_FINALIZER, OTHER_FINALIZER]})
    any_world.settle()

    assert finalizers(any_world, CONFIG_MAP) == [OTHER_FINALIZER]
    assert writes_of_a_restart(any_world) == []


def test_a_child_that_was_made_once_keeps_the_old_operators_content(any_world):
    run(
        any_world,
        lambda ctx: ctx.once(CONFIG_MAP.new("a", data={"text": "new"})) and None,
        owns=[CONFIG_MAP],
        **REPLACES,
    )
    before = old_page(any_world, old_site(any_world))
    any_world.settle()

    assert (any_world.find(CONFIG_MAP, "a")["data"], ready(any_world)[0]) == (before["data"], "True")


def test_an_old_child_that_we_never_apply_loses_the_old_finalizer_too(any_world):
    run(any_world, lambda ctx: None, owns=[CONFIG_MAP], **REPLACES)
    old_page(any_world, old_site(any_world), finalizers=[OLD_FINALIZER, OTHER_FINALIZER])
    any_world.settle()

    assert finalizers(any_world, CONFIG_MAP) == [OTHER_FINALIZER]


def test_the_old_finalizer_on_a_child_does_not_outlast_an_owner_that_was_deleted_while_no_operator_ran(any_world):
    run(any_world, page, owns=[CONFIG_MAP], **REPLACES)
    old_page(any_world, old_site(any_world), finalizers=[OLD_FINALIZER])
    any_world.delete(SITE, "a")
    any_world.settle()

    assert (names(any_world, SITE), names(any_world, CONFIG_MAP)) == ([], [])


@pytest.mark.parametrize("writes", range(1, 6))
def test_a_crash_after_any_write_of_the_takeover_loses_nothing(any_world, mocker, writes):
    run(any_world, page, finalizer=lambda ctx: None, owns=[CONFIG_MAP], **REPLACES)
    old_page(any_world, old_site(any_world), finalizers=[OLD_FINALIZER])
    transport, done = any_world.client.transport, []
    send = transport.request

    def until_the_crash(request):
        if len(done) == writes:
            return refusal(403)
        response = send(request)
        if request.method == "PATCH" and response.status < 300:
            done.append(request)
        return response

    mocker.patch.object(transport, "request", until_the_crash)
    any_world.settle()
    mocker.stopall()
    assert len(done) == writes

    any_world.restart()
    any_world.settle()
    is_taken_over(any_world)
    assert finalizers(any_world, SITE) == [FINALIZER]


@pytest.mark.parametrize("times", range(1, 6))
def test_lost_replies_during_the_takeover_lose_nothing(any_world, times):
    run(any_world, page, owns=[CONFIG_MAP], **REPLACES)
    old_page(any_world, old_site(any_world), finalizers=[OLD_FINALIZER])
    any_world.fail("patch configmaps a", "lost reply", times=times)

    any_world.advance(30)

    is_taken_over(any_world)


def test_the_takeover_survives_every_fault():
    operator = Operator(NAME)
    operator.controller(SITE, owns=[CONFIG_MAP], **REPLACES)(page).finalizer(lambda ctx: None)

    def scenario(world):
        old_page(world, old_site(world), finalizers=[OLD_FINALIZER])
        old_page(world, old_site(world, "gone"))
        world.delete(SITE, "gone")
        yield

    def end_check(world):
        is_taken_over(world)
        assert (finalizers(world, SITE), names(world, SITE), names(world, CONFIG_MAP)) == ([FINALIZER], ["a"], ["a"])

    # An object that is made again has nothing to take over.
    assert Simulation(operator, scenario, end_check=end_check, without_faults=["recreate"]).run(seeds=50) > 50
