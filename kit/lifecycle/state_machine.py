"""From the current state and the manager's answer, it picks the next state or call. It has no I/O and no clock."""

from enum import StrEnum
from typing import NamedTuple

from kit.lifecycle.contract import ReconcileParameters
from kit.lifecycle.permissions import AccessPermissions
from kit.lifecycle.results import ApplyResult, DeleteResult, VerifyResult
from kit.lifecycle.status import ReconcileState as State


class ManagerCall(StrEnum):
    CREATE = "create"
    UPDATE = "update"
    DELETE = "delete"


class Move(NamedTuple):
    """A change of state. `reason` is the reason of the Event that announces it."""

    state: State
    reason: str
    message: str = ""


class Facts(NamedTuple):
    """What a decision depends on, besides the manager's answer.

    `is_current` means that the state was reached for the object's present generation. `may_lag` means that the object
    has been `Verifying` for less than `missing_grace`.
    """

    state: State
    permissions: AccessPermissions
    has_completion: bool
    is_current: bool
    may_lag: bool


def after_verify(result: VerifyResult, facts: Facts) -> Move | ManagerCall:
    match result, facts.state:
        case VerifyResult.ERROR, _:
            return Move(State.FAILED, "Verify", "verify answered Error")
        case VerifyResult.MISSING, State.VERIFYING if facts.may_lag:
            return Move(State.VERIFYING, "Verify")
        case VerifyResult.MISSING, State.CREATING:
            return _lacking("creating it", "C", facts) or ManagerCall.CREATE
        case VerifyResult.MISSING, _:
            return _lacking("creating it", "C", facts) or Move(State.CREATING, "Verify")
        case (_, State.RECREATING) | (VerifyResult.DELETING, _):
            return Move(State.RECREATING, "Verify")
        case VerifyResult.UPDATE_REQUIRED, State.UPDATING:
            return _lacking("updating it", "U", facts) or ManagerCall.UPDATE
        case VerifyResult.UPDATE_REQUIRED, _:
            return _lacking("updating it", "U", facts) or Move(State.UPDATING, "Verify")
        case VerifyResult.RECREATE_REQUIRED, _:
            return _lacking("recreating it", "DC", facts) or ManagerCall.DELETE  # never destroy what cannot be rebuilt
        case VerifyResult.IN_PROGRESS, _:
            return Move(State.VERIFYING, "Verify")
    return Move(_done(facts), "Verify")


def after_apply(call: ManagerCall, result: ApplyResult, facts: Facts) -> Move:
    match result:
        case ApplyResult.AWAITING_VERIFICATION:
            return Move(State.VERIFYING, "Ensure")
        case ApplyResult.SUCCEEDED:
            return Move(_done(facts), "Ensure")
    return Move(State.FAILED, "Ensure", f"{call} answered Error")


def after_delete(result: DeleteResult) -> Move:
    """For a deletion whose purpose is to recreate the external resource."""
    match result:
        case DeleteResult.SUCCEEDED | DeleteResult.ALREADY_DELETED:
            return Move(State.CREATING, "Verify")
        case DeleteResult.AWAITING_VERIFICATION:
            return Move(State.RECREATING, "Verify")
    return Move(State.FAILED, "Verify", "delete answered Error")


def next_sync(move: Move, parameters: ReconcileParameters) -> float | None:
    """The seconds until the next sync. `None` means that the object waits for a change."""
    match move.state:
        case State.SUCCEEDED:
            return parameters.requeue_after_success or None
        case State.FAILED:
            return parameters.requeue_after_failure or None
        case State.CREATING | State.UPDATING | State.COMPLETING:
            return 0
        case State.PENDING if not move.message:  # it waits for nothing
            return 0
    return parameters.requeue_after


def _done(facts: Facts) -> State:
    completed = facts.state is State.SUCCEEDED and facts.is_current
    return State.COMPLETING if facts.has_completion and not completed else State.SUCCEEDED


def _lacking(purpose: str, letters: str, facts: Facts) -> Move | None:
    allowed = {"C": facts.permissions.create, "U": facts.permissions.update, "D": facts.permissions.delete}
    if lacking := [each for each in letters if not allowed[each]]:
        return Move(State.FAILED, "Verify", f"{purpose} needs {' and '.join(lacking)} in its access-permissions")
    return None
