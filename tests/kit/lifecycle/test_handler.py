import itertools
import json
from dataclasses import replace

import pytest

from kit import Kind, TransientError
from kit.lifecycle import (
    ACCESS_PERMISSION_ANNOTATION,
    LAST_APPLIED_ANNOTATION,
    AccessPermissions,
    ApplyResponse,
    DeleteResult,
    LifecycleHandler,
    ReconcileParameters,
    ResourceDefinition,
    Status,
    VerifyResponse,
)
from kit.objects import custom_resource_definition
from kit.runtime import NotLeaderError
from kit.runtime.facade import core_of
from tests.support.lifecycle import (
    CRATE,
    FAILURE,
    FINALIZER,
    FLAT,
    LAST_APPLIED,
    PERMISSIONS,
    POLL,
    SUCCESS,
    Manager,
    Spec,
)

CREATION = ["verify", "verify", "create", "completion"]
UPDATE = ["verify", "verify", "update", "completion"]


def ready(obj):
    [condition] = obj["status"]["conditions"]
    return condition["status"], condition["reason"], condition["observedGeneration"] == obj.generation


def writes(world, since):
    return [str(call) for call in world.calls()[since:] if call.is_write]


@pytest.mark.parametrize("kind", [CRATE, FLAT], ids=["with a status subresource", "without"])
def test_a_whole_life(either, kind):
    rig, world = either.start(kind), either.world
    made = rig.create(text="é")
    assert (rig.calls(), ready(made), made["status"]["observedGeneration"]) == (
        CREATION,
        ("True", "Succeeded", True),
        made.generation,
    )
    assert made.annotations[LAST_APPLIED] == '{"text":"é"}'

    rig.edit(spec={"text": "b"}, metadata={"finalizers": [FINALIZER, "test.example/other"]})
    assert (rig.manager.specs[-2].last_applied, rig.calls(), ready(rig.obj())[0]) == ({"text": "é"}, UPDATE, "True")

    earlier = len(world.calls())
    world.advance(3 * SUCCESS + 1)
    assert (rig.calls(), writes(world, earlier)) == (["verify"] * 3, [])

    world.delete(kind, "c")
    world.settle()
    assert (rig.calls(), rig.manager.things) == (["verify", "delete"], {})
    assert rig.obj().metadata["finalizers"] == ["test.example/other"]


def test_a_thing_that_exists_is_adopted_and_a_restart_only_verifies(rig):
    rig.start().answer(verify=VerifyResponse.READY).create()
    assert rig.calls() == ["verify", "completion"]

    earlier = len(rig.world.calls())
    rig.world.restart()
    rig.world.settle()

    assert (rig.calls(), writes(rig.world, earlier)) == (["verify"], [])


@pytest.mark.parametrize(("outside", "repair"), [({"text": "drift"}, UPDATE), (None, CREATION)])
def test_the_success_timer_finds_drift_and_deletion(rig, outside, repair):
    rig.manager.things[rig.start().create().uid] = outside
    rig.calls()

    rig.world.advance(SUCCESS - 1)
    assert rig.calls() == []
    rig.world.advance(1)
    assert rig.calls() == repair


def test_an_edit_during_an_outage_is_not_taken_for_done(rig):
    rig.start().create()
    rig.answer(verify=TransientError("down")).edit(spec={"text": "b"})
    assert (rig.state(), rig.status()["observedGeneration"], ready(rig.obj())) == (
        "Succeeded",
        1,
        ("False", "Retrying", True),
    )
    rig.calls()

    rig.answer(verify=VerifyResponse.READY).world.advance(1)

    assert (rig.calls(), "message" in rig.status()) == (["verify", "completion"], False)


def numbered(make):
    numbers = itertools.count()
    return lambda spec: make(next(numbers))


@pytest.mark.parametrize("kind", [CRATE, FLAT])
@pytest.mark.parametrize(
    ("answers", "most"),
    [
        ({"verify": VerifyResponse.UPDATE_REQUIRED, "update": ApplyResponse.ERROR}, 3),
        ({"verify": VerifyResponse.UPDATE_REQUIRED}, 4),
        ({"verify": numbered(VerifyResponse.ready)}, 2),
        ({"completion": numbered(lambda number: TransientError(str(number)))}, 4),
        ({"verify": VerifyResponse.RECREATE_REQUIRED}, 12),
        ({"verify": numbered(lambda n: VerifyResponse.MISSING if n % 2 else VerifyResponse.UPDATE_REQUIRED)}, 6),
    ],
    ids=["a failing update", "never satisfied", "a new payload", "a failing completion", "never deleted", "flapping"],
)
def test_nothing_loops_on_a_frozen_clock(rig, kind, answers, most):
    rig.start(kind).answer(**answers).create()

    assert len(rig.calls()) == most


def test_its_own_writes_do_not_disturb_the_backoff(rig):
    rig.start().answer(verify=numbered(lambda number: TransientError(f"failure {number}"))).create()

    rig.world.advance(10)

    assert (len(rig.calls()), rig.status()["message"]) == (11, "verify failed: failure 10")  # 5 ms, doubling


@pytest.mark.parametrize(
    ("change", "leaves"),
    [
        (lambda rig: rig.edit(spec={"text": "mended"}), True),
        (lambda rig: rig.edit(metadata={"annotations": {PERMISSIONS: "CUD"}}), True),
        (lambda rig: rig.world.advance(FAILURE), True),
        (lambda rig: rig.world.restart() or rig.world.settle(), True),
        (lambda rig: rig.edit(metadata={"labels": {"a": "b"}}) or rig.world.advance(FAILURE - 1), False),
    ],
    ids=["spec", "permissions", "timer", "restart", "label"],
)
def test_what_leaves_failed(rig, change, leaves):
    rig.start().answer(create=ApplyResponse.ERROR).create()

    change(rig.answer())

    assert rig.state() == ("Succeeded" if leaves else "Failed")


@pytest.mark.parametrize("fields", [{"metadata": {"finalizers": None}}, {"status": {"state": None}}])
def test_what_is_taken_from_it_is_put_back(rig, fields):
    rig.start().create()

    rig.edit(**fields)

    assert (rig.state(), rig.obj().metadata["finalizers"]) == ("Succeeded", [FINALIZER])


def test_a_permission_that_is_revoked_during_verify_stops_the_call_even_unseen_by_the_cache(either):
    rig = either.start()
    rig.place("Updating")
    rig.world.informers.deliver()
    rig.world.hold(CRATE)

    def revoke(spec):
        rig.world.patch(CRATE, "c", metadata={"annotations": {PERMISSIONS: "none"}})
        return VerifyResponse.UPDATE_REQUIRED

    assert rig.answer(verify=revoke).sync()[:2] == ("verify", "Failed")


@pytest.mark.parametrize("payload", [{"a": [None, {"b": None}]}, [1], "text", 0, False])
def test_a_payload_reaches_the_next_call_and_survives_none(either, payload):
    rig = either.start().answer(create=ApplyResponse.awaiting_verification(payload))
    rig.create()

    rig.answer(verify=VerifyResponse.READY).world.advance(POLL)
    rig.answer(verify=VerifyResponse(VerifyResponse.ERROR.result, "lost")).world.advance(SUCCESS)

    assert json.dumps([rig.manager.specs[-1].payload, rig.status()["payload"]]) == json.dumps([payload, payload])


def test_an_edit_during_create_is_a_conflict_that_repeats_no_call_and_is_not_noted_as_applied(either):
    rig = either.start()
    rig.place("Creating")

    def create(spec):
        rig.world.patch(CRATE, "c", spec={"text": "newer"})
        spec.instance["spec"]["text"] = "discarded"
        return ApplyResponse.succeeded("id")

    assert rig.answer(create=create).sync()[:2] == ("verify create", "Completing")
    obj = rig.obj()
    assert (obj["spec"], obj.annotations[LAST_APPLIED]) == ({"text": "newer"}, "{}")
    assert (obj["status"]["payload"], obj["status"]["observedGeneration"], obj.generation) == ("id", 1, 2)


def test_an_outcome_is_never_written_to_another_object_of_the_name(either):
    rig = either.start()
    rig.place("Creating")

    def create(spec):
        rig.world.patch(CRATE, "c", metadata={"finalizers": None})
        rig.world.delete(CRATE, "c")
        rig.world.create(CRATE, "c", spec={})
        return ApplyResponse.succeeded("id")

    rig.answer(create=create).world.sync(CRATE, "c")

    assert ("status" in rig.obj(), dict(rig.obj().annotations)) == (False, {})


def test_a_spec_that_is_too_large_to_note_is_a_warning(either):
    obj = either.start().create(text="x" * 2**18)

    assert (obj["status"]["state"], obj.annotations[LAST_APPLIED]) == ("Succeeded", "")
    assert [each.reason for each in either.world.events(obj) if each.type == "Warning"] == ["LastApplied"]


def test_a_status_that_the_server_refuses_is_told(rig):
    rig.start().place("Pending")
    rig.world.fail("update crates/status", 422)

    rig.world.settle()

    assert [each.reason for each in rig.world.events(rig.obj())] == ["StatusRefused"]


def test_a_delete_that_keeps_failing_keeps_the_finalizer_until_the_permission_goes(rig):
    rig.start().answer(delete=DeleteResult.ERROR).create()
    rig.world.delete(CRATE, "c")
    rig.world.advance(10)
    assert (rig.calls().count("delete"), rig.status()["message"]) == (11, "delete failed: it answered Error")

    rig.edit(metadata={"annotations": {PERMISSIONS: "none"}})

    assert (rig.obj(), len(rig.manager.things)) == (None, 1)


@pytest.mark.parametrize("state", ["Creating", "Completing"])
def test_a_leader_past_its_deadline_makes_no_outside_call(rig, mocker, state):
    rig.start().place(state)
    core_of(rig.world.client).sender.fence = mocker.Mock(side_effect=NotLeaderError("late"))

    assert rig.sync()[:3] == ("", state, NotLeaderError)


def in_an_annotation():
    def read(obj):
        return Status(**json.loads(obj.annotations.get("state", "{}")))

    def write(obj, status):
        obj.pop("status", None)
        obj.metadata.setdefault("annotations", {})["state"] = json.dumps(vars(replace(status, since=None)))

    return ResourceDefinition(read, write)


def test_a_definition_may_keep_the_status_anywhere(either):
    rig = either.start(definition=in_an_annotation(), dependencies=None)
    made, earlier = rig.create(), len(rig.world.calls())

    rig.world.advance(SUCCESS)

    assert (rig.calls(), writes(rig.world, earlier)) == ([*CREATION, "verify"], [])
    assert (json.loads(made.annotations["state"])["state"], made.get("status")) == ("Succeeded", None)


@pytest.mark.parametrize(
    ("wrong", "cause"),
    [
        ({"client": None}, "needs a client"),
        ({"kind": "Crate"}, "kind must be a Kind"),
        ({"manager": object()}, "has no method create, update, verify, delete"),
        ({"finalizer": ""}, "finalizer must be a name"),
        ({"kind": Kind("v1", "ConfigMap")}, "annotation_base must be a DNS name"),
        ({"completion": "text"}, "a completion is a function"),
    ],
)
def test_a_wrong_argument_is_named(fake_world, wrong, cause):
    with pytest.raises(ValueError, match=cause):
        LifecycleHandler(
            **{"client": fake_world.client, "kind": CRATE, "manager": Manager(), "finalizer": FINALIZER} | wrong
        )


def test_the_timers_are_not_negative_and_a_poll_of_0_is_30():
    assert ReconcileParameters(requeue_after=0) == ReconcileParameters(
        requeue_after=30, requeue_after_success=0, requeue_after_failure=0, missing_grace=60
    )
    with pytest.raises(ValueError, match="missing_grace must be 0 or more"):
        ReconcileParameters(missing_grace=-1)


def test_a_finalizer_that_is_taken_away_during_verify_is_back_before_create(rig):
    rig.start().place("Creating")

    def strip(spec):
        rig.world.patch(CRATE, "c", metadata={"finalizers": None})
        return VerifyResponse.MISSING

    assert rig.answer(verify=strip).sync()[:3] == ("verify", "Creating", 0)


def test_a_status_that_is_always_refused_holds_up_no_deletion(rig):
    rig.start().create()
    rig.world.fail("update crates/status", 422, times=100)
    rig.answer(delete=DeleteResult.AWAITING_VERIFICATION).world.delete(CRATE, "c")
    rig.world.settle()

    rig.answer().world.advance(POLL)

    assert (rig.obj(), rig.manager.things) == (None, {})


def test_an_error_whose_text_cannot_be_sent_is_escaped(rig, caplog):
    caplog.set_level("CRITICAL", "kit")  # nor can pytest pass it between its processes
    rig.start().answer(create=TransientError("bad \udc80")).create()

    assert rig.status()["message"] == "create failed: bad \\udc80"


def test_a_crd_without_the_status_fields_is_named_as_the_cause(rig):
    rig.world.install(custom_resource_definition(bare := Kind(CRATE.api_version, "Bare"), plural="bares", spec=Spec))

    [event] = rig.world.events(rig.start(bare).create())

    assert (event.reason, "does the CRD have these fields" in event.message, rig.calls()) == ("StatusRefused", True, [])


def test_a_users_code_can_read_both_annotations(rig):
    annotations, base = rig.start().create(permissions="c, u", text="a").annotations, rig.handler.annotation_base

    assert AccessPermissions.parse(annotations[base + ACCESS_PERMISSION_ANNOTATION]) == AccessPermissions(delete=False)
    assert annotations[base + LAST_APPLIED_ANNOTATION] == '{"text":"a"}'
