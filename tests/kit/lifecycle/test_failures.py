"""Failures other than an ordinary exception from the manager: exits, and requests that the API server refuses."""

import asyncio
from contextlib import suppress

import pytest

from events.event import causes
from kit import Kind, PermanentError
from kit.lifecycle import (
    Dependency,
    DependencyDefinitions,
    LifecycleStatus,
    ReconcileParameters,
    VerifyResponse,
)
from kit.objects import custom_resource_definition, find_condition
from kit.runtime import ApiError, InvalidError
from kit.runtime.errors import EscapedError, is_terminal
from tests.support.lifecycle import CRATE, POLL, SHELF, Spec, needs

ESCAPES = pytest.mark.parametrize("escape", [SystemExit, asyncio.CancelledError])


def raising(error):
    def function(*_):
        raise error

    return function


def ready(rig):
    condition = find_condition(rig.status(), "Ready")
    return condition["status"], condition["reason"]


def warnings(rig, name="c"):
    return [each.message for each in rig.world.events(rig.obj(name)) if each.type == "Warning"]


@ESCAPES
@pytest.mark.parametrize("call", ["verify", "create", "update", "completion", "delete"])
def test_an_exit_in_a_call_is_shown_and_retried_like_any_other_error(rig, escape, call):
    uid = rig.start().create().uid
    rig.answer(**{call: raising(escape())})
    if call == "create":
        rig.manager.things.clear()
    if call == "delete":
        rig.world.delete(CRATE, "c")
    with suppress(EscapedError):  # a world raises what the kit would log with a traceback
        rig.edit(spec={"text": "b"})
    while rig.handler.recorder.step():
        pass

    assert rig.status()["message"].endswith(f"{call} failed: {escape.__name__}")
    assert (ready(rig)[0], warnings(rig)[0].endswith(rig.status()["message"])) == ("False", True)

    rig.answer().world.advance(1)
    assert rig.manager.things == ({} if call == "delete" else {uid: {"text": "b"}})


@ESCAPES
def test_an_exit_in_dependencies_fails_only_that_object_and_holds_up_no_deletion(rig, escape):
    rig.start(dependencies=lambda obj: raising(escape())() if obj.name == "c" else needs(obj))
    with pytest.raises(EscapedError):
        rig.create()
    rig.create("d", needs=["Crate c"])

    assert rig.status()["message"] == f"reading its dependencies failed: {escape.__name__}"
    assert rig.status("d")["message"] == "it waits for Crate default/c, which has not succeeded"

    rig.world.delete(CRATE, "c")
    rig.world.settle()
    assert rig.obj() is None


@ESCAPES
def test_an_exit_in_succeeded_is_a_failure(rig, escape):
    rig.world.create(SHELF, "s", spec={})
    declared = DependencyDefinitions(dependencies=[Dependency(SHELF, "s", succeeded=raising(escape()))])

    rig.start(dependencies=lambda obj: declared).create()

    assert (rig.state(), rig.status()["message"].endswith(escape.__name__)) == ("Failed", True)


@pytest.mark.parametrize("declared", [False, True])
def test_a_call_that_the_api_server_refuses_is_retried_without_a_failure_timer(rig, declared):
    refusal = InvalidError(422, "Invalid", "the port is taken")
    rig.start(parameters=ReconcileParameters()).answer(completion=PermanentError(refusal) if declared else refusal)
    rig.create()
    assert rig.state() == "Failed"

    rig.answer().world.advance(POLL)

    assert rig.state() == ("Failed" if declared else "Succeeded")


def test_a_refused_status_reaches_the_worker_as_a_refusal_and_ends_ready(either):
    rig = either.start()
    rig.create()
    rig.answer(verify=VerifyResponse.ready("a payload that does not fit"))
    rig.world.fail("update crates/status", 422)

    with pytest.raises(Exception, match="cannot store the state Succeeded") as caught:
        rig.world.sync(CRATE, "c")

    assert (any(isinstance(each, ApiError) for each in causes(caught.value)), is_terminal(caught.value)) == (
        True,
        False,
    )
    assert ready(rig) == ("False", "Retrying")
    rig.world.sync(CRATE, "c")
    assert ready(rig) == ("True", "Succeeded")


def test_an_object_goes_on_once_its_crd_has_the_status_fields(rig):
    bare = Kind(CRATE.api_version, "Bare")
    rig.world.install(custom_resource_definition(bare, plural="bares", spec=Spec))
    rig.start(bare).create()

    rig.world.install(custom_resource_definition(bare, plural="bares", spec=Spec, status=LifecycleStatus))
    rig.world.advance(600)

    assert rig.state() == "Succeeded"


@pytest.mark.parametrize(
    ("call", "edit", "what"),
    [
        ("patch crates", {"metadata": {"finalizers": None}}, "adding its finalizer"),
        ("patch crates", {"spec": {"owner": "Crate o"}}, "adding its owner reference"),
        ("get crates", {"spec": {"text": "b"}}, "reading it again"),
    ],
)
def test_ready_does_not_stay_true_when_the_handlers_own_request_is_forbidden(rig, call, edit, what):
    rig.start().create("o")
    rig.create()
    rig.answer(verify=VerifyResponse.RECREATE_REQUIRED).world.fail(call, 403, times=100)

    rig.edit(**edit)

    assert (ready(rig), rig.status()["message"].startswith(f"{what} failed: ")) == (("False", "Retrying"), True)
