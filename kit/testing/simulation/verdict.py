"""What must be true at the end of a run."""

from typing import Any, NamedTuple

from kit.files import difference
from kit.objects import Object
from kit.objects.codec import Json, encode
from kit.runtime.errors import is_bug
from kit.testing.informers import require_filled
from kit.testing.simulation.end_state import end_state
from kit.testing.simulation.run import Run
from kit.testing.simulation.setup import Failure, Setup
from kit.testing.simulation.strict_rules import destroyed

_CLAIMS = "/persistentvolumeclaims"
_EITHER = "Either state may be the wrong one."


class Ending(NamedTuple):
    state: Json
    deleted: list[Object]
    kept: set[str]
    claims: set[str]  # the titles of those that a StatefulSet has made at any time


def judge(run: Run, setup: Setup, other: Ending | None) -> Ending:
    """Plays the run, and returns its ending or raises `Failure`. `other` is the fault-free run's, if that is known."""
    run.play()
    environment = run.environment
    require_health(run)
    if not run.all_syncs and other is None:
        raise Failure("idle", "Nothing was synced: does the scenario make an object of a kit's kind?")
    for each in destroyed(environment.deleted, other.deleted, other.kept) if other and setup.strict else ():
        raise Failure(each.rule, f"{each.rule}: {each.text}")
    _require_no_remains(run, setup)
    state, claims = end_state(environment, setup.masks), _claims_of_workloads(run)
    if setup.end_check is not None:
        environment.check(setup.end_check, "end check")
    elif other and (titles := _differing(other, state, claims)):
        before, after = ({title: each[title] for title in titles if title in each} for each in (other.state, state))
        changes = difference(
            _without_secrets(before, before), _without_secrets(after, before), "without faults", "here"
        )
        raise Failure("end state", f"It ends in another state than it does without faults. {_EITHER}\n{changes}")

    _require_quiet_restart(run, setup, state)
    return Ending(state, list(environment.deleted), _kept(run) if setup.strict else set(), claims)


def _claims_of_workloads(run: Run) -> set[str]:
    if (stand_ins := run.environment.stand_ins) is None:
        return set()
    claims = (each.new.obj for each in run.environment.storage.since(1) if each.new and each.place == _CLAIMS)
    return {str(each) for each in claims if stand_ins.has_made(each.uid)}


def _differing(other: Ending, state: Json, claims: set[str]) -> list[str]:
    """A StatefulSet that is scaled down early never makes some claims, and that is not the controller's doing."""
    titles = (title for title in other.state | state if other.state.get(title) != state.get(title))
    return [title for title in titles if title not in other.claims ^ claims]


def _without_secrets(state: Json, first: Json) -> Json:
    """Each value of a Secret only tells whether it is the same as in the `first` state."""

    def hidden(title: str, content: Any) -> Any:
        if not title.startswith("Secret "):
            return content
        if isinstance(content, list):  # several Secrets with generated names
            return [hidden(title, each) for each in content]
        other = first[title].get("data") or {} if isinstance(first.get(title), dict) else {}
        data = (content.get("data") or {}).items()
        return content | {
            "data": {key: "(a value)" if other.get(key, it) == it else "(another value)" for key, it in data}
        }

    return {title: hidden(title, content) for title, content in state.items()}


def _kept(run: Run) -> set[str]:
    """The titles of the objects that exist at the end, or that the controller has never deleted."""
    storage = run.environment.storage
    ever = {str(each.new.obj) for each in storage.since(1) if each.new and not each.old}
    return (ever - set(map(str, run.environment.deleted))) | {str(each.obj) for each in storage.by_uid.values()}


def _require_quiet_restart(run: Run, setup: Setup, state: Json) -> None:
    """A new process knows only what is stored, so one trial serves all runs that end alike, managers included."""
    environment = run.environment
    unmasked = end_state(environment, ()) if setup.masks else state
    owners = frozenset(
        (each.served.place, each.key, *each.owners.items())
        for each in environment.storage.by_uid.values()
        if not each.is_event
    )
    if (ending := (encode(unmasked, sort=True), owners)) in setup.quiet_endings:
        return
    polling = _if_polling(run)
    run.chooser, changes_before, told = None, environment.changes, len(environment.story)
    for process in run.processes:
        process.dead = True
    run.rest()
    if environment.changes != changes_before:
        environment.story.insert(told, "all is at rest, and the controller is stopped")
        raise Failure("restart", f"A restart writes: it has missed a change, or repeats what was done.{polling}")
    require_health(run)
    del environment.story[told:]
    setup.quiet_endings.add(ending)


def require_health(run: Run) -> None:
    for process in run.processes:
        try:
            require_filled(process.informers)
        except AssertionError as error:
            raise Failure("caches", f"{process.name} cannot fill its caches: {error}") from None
        for kit in process.kits:
            if hook := kit.subscriptions.hook_error:
                raise Failure("bug", f"A hook of {kit.name} raises {hook!r}") from hook
        for title, _, cause, _ in process.log.troubled:
            if cause and is_bug(cause):
                raise Failure("bug", f"The sync of {title} keeps raising {cause!r}") from cause


def _require_no_remains(run: Run, setup: Setup) -> None:
    everything = list(run.environment.storage.by_uid.values())
    for stored in everything:
        obj, subject = stored.obj, run.environment.made_for.get(stored.obj.uid)
        if obj.deleting and (finalizers := obj.metadata.get("finalizers")):
            raise Failure("finalizer", f"{obj} is stuck on {', '.join(finalizers)}.{_if_polling(run)}")
        if not subject or run.environment.find(*subject):
            continue
        if not obj.owner_references and obj.kind not in setup.may_outlive:
            cause = f"it was made for {subject[0].name} {subject[1]}, which is gone, and it has no owner"
            raise Failure("orphan", f"{obj} is orphaned: {cause}. If that is meant, list its kind in may_outlive.")


def _if_polling(run: Run) -> str:
    return " It was still polling: if it only needs more time, raise quiet_period." if run.due_times() else ""
