"""One sync for each row: the calls, the next state, the delay and the Events, with `!` for a Warning."""

import pytest

from kit import PermanentError, TransientError
from kit.lifecycle import ApplyResponse as A
from kit.lifecycle import DeleteResult
from kit.lifecycle import VerifyResponse as V
from kit.lifecycle.permissions import AccessPermissions
from tests.support.lifecycle import CRATE, FAILURE, FINALIZER, GRACE, LAST_APPLIED, POLL, SUCCESS

ANSWERS = [V.READY, V.MISSING, V.UPDATE_REQUIRED, V.RECREATE_REQUIRED, V.IN_PROGRESS, V.DELETING, V.ERROR]
# create and update answer AwaitingVerification, and so does delete.
TABLE = """
            Ready       Missing           UpdateRequired    RecreateRequired   InProgress  Deleting    Error
Pending     Completing  Creating          Updating          delete:Recreating  Verifying   Recreating  Failed
Creating    Completing  create:Verifying  Updating          delete:Recreating  Verifying   Recreating  Failed
Updating    Completing  Creating          update:Verifying  delete:Recreating  Verifying   Recreating  Failed
Verifying   Completing  Verifying         Updating          delete:Recreating  Verifying   Recreating  Failed
Succeeded   Succeeded   Creating          Updating          delete:Recreating  Verifying   Recreating  Failed
Recreating  Recreating  Creating          Recreating        Recreating         Recreating  Recreating  Failed
Failed      Completing  Creating          Updating          delete:Recreating  Verifying   Recreating  Failed
"""
ROWS = [
    pytest.param(state, answer, cell, id=f"{state}-{answer.result}")
    for state, *cells in map(str.split, TABLE.strip("\n").splitlines()[1:])
    for answer, cell in zip(ANSWERS, cells, strict=True)
]
DELAYS = {"Verifying": POLL, "Recreating": POLL, "Succeeded": SUCCESS, "Failed": FAILURE}


@pytest.mark.parametrize(("state", "answer", "cell"), ROWS)
def test_each_state_and_each_answer_of_verify(rig, state, answer, cell):
    waits = A.AWAITING_VERIFICATION
    rig.start().answer(verify=answer, create=waits, update=waits, delete=DeleteResult.AWAITING_VERIFICATION).place(
        state
    )
    call, _, then = cell.rpartition(":")
    event = (
        "!Verify"
        if then == "Failed"
        else ""
        if then == state
        else "Ensure"
        if call in ("create", "update")
        else "Verify"
    )

    assert rig.sync() == (f"verify {call}".strip(), then, DELAYS.get(then, 0), event)


@pytest.mark.parametrize(
    ("call", "state", "found"), [("create", "Creating", V.MISSING), ("update", "Updating", V.UPDATE_REQUIRED)]
)
@pytest.mark.parametrize(
    ("answer", "then", "delay", "events", "noted"),
    [
        (A.SUCCEEDED, "Completing", 0, "Ensure", "{}"),
        (A.AWAITING_VERIFICATION, "Verifying", POLL, "Ensure", "{}"),
        (A.ERROR, "Failed", FAILURE, "!Ensure !Failed", ""),
        (PermanentError("no"), "Failed", FAILURE, "!Ensure !Failed", ""),
        (V.READY, "Failed", FAILURE, "!Ensure !Failed", ""),
        (A.succeeded(object()), "Failed", FAILURE, "!Ensure !Failed", ""),
        (OSError("later"), None, OSError, "!Ensure", ""),
    ],
)
def test_each_answer_of_create_and_update(rig, call, state, found, answer, then, delay, events, noted):
    rig.start().answer(verify=found, **{call: answer}).place(state)

    assert rig.sync() == (f"verify {call}", then or state, delay, events)
    assert rig.obj().annotations[LAST_APPLIED] == noted
    assert rig.status().get("message", "").startswith(call) == ("!" in events)


@pytest.mark.parametrize(
    ("answer", "then", "delay", "events"),
    [
        (DeleteResult.SUCCEEDED, "Creating", 0, "Verify"),
        (DeleteResult.ALREADY_DELETED, "Creating", 0, "Verify"),
        (DeleteResult.ERROR, "Failed", FAILURE, "!Verify"),
        (None, "Failed", FAILURE, "!Verify"),
        (OSError(), "Succeeded", OSError, "!Verify"),
    ],
)
def test_each_answer_of_a_delete_that_recreates(rig, answer, then, delay, events):
    rig.start().answer(verify=V.RECREATE_REQUIRED, delete=answer).place("Succeeded")

    assert rig.sync() == ("verify delete", then, delay, events)


@pytest.mark.parametrize(
    ("state", "more", "answers", "expected"),
    [
        ("Verifying", {"age": GRACE - 1}, {"verify": V.MISSING}, ("verify", "Verifying", POLL, "")),
        ("Verifying", {"age": GRACE}, {"verify": V.MISSING}, ("verify", "Creating", 0, "Verify")),
        ("Completing", {}, {}, ("completion", "Succeeded", SUCCESS, "Completion")),
        ("Completing", {}, {"completion": OSError()}, ("completion", "Completing", OSError, "!Completion")),
        ("Completing", {}, {"completion": PermanentError("no")}, ("completion", "Failed", FAILURE, "!Completion")),
        ("Completing", {"observedGeneration": 0}, {"verify": V.UPDATE_REQUIRED}, ("verify", "Updating", 0, "Verify")),
        ("Succeeded", {"observedGeneration": 0}, {"verify": V.READY}, ("verify", "Completing", 0, "Verify")),
        ("Succeeded", {}, {"verify": OSError()}, ("verify", "Succeeded", OSError, "!Verify")),
        ("Succeeded", {}, {"verify": V.READY.result}, ("verify", "Failed", FAILURE, "!Verify")),
        ("Succeeded", {"message": "was down"}, {"verify": V.READY}, ("verify", "Succeeded", SUCCESS, "Verify")),
        ("Recreating", {"observedGeneration": 0}, {}, ("", "Pending", 0, "Verify")),
        ("Unheard", {}, {}, ("", "Pending", 0, "Finalizer")),
    ],
)
def test_the_rows_that_depend_on_more(rig, state, more, answers, expected):
    rig.start().answer(**answers).place(state, **more)

    assert rig.sync() == expected


def test_a_new_object_gets_its_finalizer_before_any_call(rig):
    rig.start().world.create(CRATE, "c", spec={})

    assert (rig.sync(), rig.obj().metadata["finalizers"]) == (("", "Pending", 0, "Finalizer"), [FINALIZER])


def test_without_a_completion_done_is_succeeded(rig):
    rig.start(completion=None).place("Creating")

    assert rig.sync() == ("verify create", "Succeeded", SUCCESS, "Ensure")


@pytest.mark.parametrize(
    ("text", "letters"),
    [
        (None, "CUD"),
        ("", "CUD"),
        ("CUD", "CUD"),
        ("cd", "CD"),
        ("r, U", "U"),
        ("none", ""),
        ("read-only", ""),
        (" ", ""),
    ],
)
def test_permissions_are_letters_and_never_substrings(text, letters):
    expected = AccessPermissions(create="C" in letters, update="U" in letters, delete="D" in letters)

    assert AccessPermissions.parse(text) == expected


@pytest.mark.parametrize(
    ("permissions", "state", "answer", "lacks", "events"),
    [
        ("UD", "Pending", V.MISSING, "C", "!Verify"),
        ("none", "Creating", V.MISSING, "C", "!Verify"),
        (" ", "Pending", V.MISSING, "C", "!AccessPermissions !Verify"),
        ("cd", "Succeeded", V.UPDATE_REQUIRED, "U", "!Verify"),
        ("cd", "Updating", V.UPDATE_REQUIRED, "U", "!Verify"),
        ("D", "Succeeded", V.RECREATE_REQUIRED, "C", "!Verify"),
        ("CU", "Succeeded", V.RECREATE_REQUIRED, "D", "!Verify"),
        ("read-only", "Succeeded", V.RECREATE_REQUIRED, "D and C", "!AccessPermissions !Verify"),
    ],
)
def test_a_lacking_permission_fails_and_is_named(rig, permissions, state, answer, lacks, events):
    rig.start().answer(verify=answer).place(state, permissions)

    assert rig.sync() == ("verify", "Failed", FAILURE, events)
    assert f" needs {lacks} in " in rig.status()["message"]


RELEASED, KEPT = (None, None, "Finalizer Finalizer"), ("Terminating", TransientError, "Finalizer !Finalizer")
POLLED = ("Terminating", POLL, "Finalizer")


@pytest.mark.parametrize(
    ("permissions", "answers", "calls", "outcome"),
    [
        ("CU", {}, "", RELEASED),
        ("", {"verify": V.MISSING}, "verify", RELEASED),
        ("", {"verify": V.DELETING}, "verify", POLLED),
        *(("D", {"verify": each}, "verify delete", RELEASED) for each in (V.READY, V.IN_PROGRESS, V.ERROR, OSError())),
        ("", {"delete": DeleteResult.ALREADY_DELETED}, "verify delete", RELEASED),
        ("", {"delete": DeleteResult.AWAITING_VERIFICATION}, "verify delete", POLLED),
        *(
            ("", {"delete": each}, "verify delete", KEPT)
            for each in (DeleteResult.ERROR, 1, OSError(), PermanentError(""))
        ),
    ],
)
def test_each_row_of_a_deletion(rig, permissions, answers, calls, outcome):
    rig.start().answer(**{"verify": V.READY} | answers).place("Succeeded", permissions)
    rig.world.delete(CRATE, "c")

    assert rig.sync() == (calls, *outcome)


@pytest.mark.parametrize(
    ("age", "answer", "expected"),
    [
        (0, V.MISSING, ("verify", "Verifying", POLL, "Finalizer")),
        (0, V.IN_PROGRESS, ("verify delete", *RELEASED)),
        (GRACE, V.MISSING, ("verify", *RELEASED)),
    ],
)
def test_a_deletion_does_not_believe_that_what_was_just_made_is_missing(rig, age, answer, expected):
    rig.start().answer(verify=answer).place("Verifying", age=age)
    rig.world.delete(CRATE, "c")

    assert rig.sync() == expected


def test_without_our_finalizer_a_deletion_is_none_of_ours(rig):
    rig.start().world.create(CRATE, "c", spec={}, metadata={"finalizers": ["test.example/other"]})
    rig.world.delete(CRATE, "c")

    rig.world.settle()

    assert (rig.calls(), "status" in rig.obj()) == ([], False)
