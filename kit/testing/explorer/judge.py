"""The rules for a run without faults. Each rest is compared with the same objects made afresh."""

from collections.abc import Callable, Hashable, Iterator

from kit.testing.explorer.case import Case
from kit.testing.explorer.comparison import Difference
from kit.testing.explorer.health import Health
from kit.testing.explorer.inputs import Inputs
from kit.testing.explorer.samples import Samples
from kit.testing.explorer.snapshot import CLAIM, LeafPath, Snapshot, leaf_text
from kit.testing.explorer.stale_pods import PLAIN_MOUNT, restarted_for, stale_uses
from kit.testing.explorer.steps import Change, Create, Delete, Tamper
from kit.testing.explorer.walk import Walk
from kit.testing.explorer.walker import Moment, Walker
from kit.testing.simulation.masks import OUTSIDE
from kit.testing.simulation.strict_rules import Violation, crash

_AFRESH = "when the same objects are created afresh"
_MOST_LINES = 4


class Judge:
    """Some rules need to know what the controller does in other runs.

    `lessons` counts what the judge has learnt of that. A case in `doubtful` should be judged again after each lesson.
    """

    def __init__(self, samples: Samples, walker: Walker, health: Health) -> None:
        self.doubtful: dict[Case, None] = {}
        self.records: set[tuple[str, LeafPath]] = set()  # the leaves that count or remember what has happened
        self._walker = walker
        self._health = health
        self._samples = samples
        self._needs_restart: set[tuple[str, str]] = set()
        self._claims_deleted: set[tuple[Hashable, str]] = set()  # each with the field whose change has deleted it

    @property
    def lessons(self) -> int:
        return len(self._needs_restart) + len(self._claims_deleted)

    def violations(self, case: Case, walk: Walk, number: int) -> list[Violation]:
        """At the rest after the step that has this number."""
        if number not in walk.snapshots:
            return violations_of_failure(walk) if walk.user.steps == number else []
        here, step = Moment(walk, number), case.script[number - 1]
        self._health.learn(here.snapshot, walk.snapshots.get(number - 1))
        if strict := [each for each in here.snapshot.violations if not self._is_excused(each, case, step.inputs)]:
            return strict
        if isinstance(step, Delete):
            return self._of_deletion(step, here) if step.indexes == self._walker.primary else []
        found = self._of_state(case, here) if number > 1 else []
        if found or isinstance(step, Tamper) or not self._health.is_clear(here.snapshot):
            return found
        if isinstance(step, Change):
            self._needs_restart |= restarted_for(walk.snapshots[number - 1], here.snapshot)
        return list(self.stale_pods(here.snapshot, lambda: self.doubtful.setdefault(case)))

    def stale_pods(self, snapshot: Snapshot, on_doubt: Callable[[], object] = tuple) -> Iterator[Violation]:
        for pod, config, key, way in stale_uses(snapshot):
            text = f"{pod} still runs with an older value of the key {key} of {config}, which it reads through {way}."
            if way != PLAIN_MOUNT:
                yield Violation("stale Pod", config, text, config.split()[0])
            elif (config, key) in self._needs_restart:
                text += " In another run, the controller restarts the Pods when that key changes."
                yield Violation("stale Pod", config, text, config.split()[0])
            else:
                on_doubt()

    def _is_excused(self, violation: Violation, case: Case, inputs: Inputs) -> bool:
        """An invented value may make no sense. It is enough that the user is then warned."""
        fresh = self._walker.fresh(inputs) if violation.rule == "refused" and case.is_invented else None
        if fresh is None:
            return False
        return bool(fresh.snapshot.warnings) and any(each.rule == "refused" for each in fresh.snapshot.violations)

    def _of_state(self, case: Case, here: Moment) -> list[Violation]:
        health, snapshot, before = self._health, here.snapshot, here.walk.snapshots[here.step - 1]
        earlier, step = case.script[here.step - 2], case.script[here.step - 1]
        fresh = self._walker.fresh(step.inputs)
        if (isinstance(step, Change) and step.broken) or fresh is None or not health.is_clear(fresh.snapshot):
            return []
        if (isinstance(step, Tamper) and not step.expects_repair) or self._samples.is_paused(step.inputs):
            return []
        was_broken = not health.is_clear(before) or (isinstance(earlier, Change) and bool(earlier.broken))
        is_recovery = was_broken and (isinstance(step, Create) or (isinstance(step, Change) and step.is_undo))
        if health.is_turned_down(snapshot) and not is_recovery:
            return []
        differences = [each for each in self._walker.differences(fresh, here) if not self._is_record(each, before)]
        rule = "drift" if isinstance(step, Tamper) else "stuck" if is_recovery else None
        found = violations_of_differences(differences, _AFRESH, rule)
        if not found and (trouble := health.trouble(snapshot)):
            found = [violation_of_trouble(trouble, _AFRESH, rule or "stuck")]
        return found or self._left_claims(case, snapshot, fresh.snapshot)

    def _is_record(self, difference: Difference, before: Snapshot) -> bool:
        """A status, or a counter in an annotation, may tell of the past. It is wrong only if it was not updated."""
        title, _, path, _, found = difference
        entry = self._walker.noise.entries(before).get(title)
        old = entry.leaves.get(path) if entry else None
        is_marker = not {"annotations", "labels"}.isdisjoint(path) and f"{found}{old or 0}".isdecimal()
        if (path[:1] == ("status",) and found != old) or (is_marker and int(found) > int(old or 0)):
            self.records.add((title, path))
        return (title, path) in self.records

    def _left_claims(self, case: Case, snapshot: Snapshot, fresh: Snapshot) -> list[Violation]:
        if case.field is None:
            return []
        field = case.field.name, case.field.base
        self._claims_deleted.update((field, title) for title in snapshot.deleted_claims)
        if left := sorted(snapshot.claims - fresh.claims):
            self.doubtful.setdefault(case)
        elsewhere = f"after another change of {case.field.name}"
        return [left_claim(title, elsewhere) for title in left if (field, title) in self._claims_deleted][:1]

    def _of_deletion(self, step: Delete, here: Moment) -> list[Violation]:
        snapshot, before = here.snapshot, here.walk.snapshots[here.step - 1]
        if stuck := unfinished_deletions(snapshot):
            is_refused = self._health.is_clear(before) and self._health.is_turned_down(snapshot)
            return [] if is_refused else stuck
        remains = self._remains(here)
        for other in self._samples.flipped(step.inputs) if remains else ():
            # What a boolean or an enum can have deleted is kept on purpose.
            if len((life := self._walker.walk(self._walker.life(other))).snapshots) == 2:
                made = self._remains(Moment(life, 1), even_if_owned=True).keys()
                removed = made - self._remains(Moment(life, 2), even_if_owned=True).keys()
                remains = {key: each for key, each in remains.items() if key not in removed}
        if remains:
            return list(remains.values())[:_MOST_LINES]
        fresh = self._walker.walk(self._walker.life(step.inputs)).snapshots.get(2)
        left = sorted(snapshot.claims - fresh.claims) if fresh and fresh.deleted_claims else []
        return [left_claim(title, "when the object is deleted without having been changed") for title in left[:1]]

    def _remains(self, moment: Moment, *, even_if_owned: bool = False) -> dict[tuple[str, LeafPath], Violation]:
        """What the controller has made. An object that has a live owner is that owner's concern."""
        snapshot = moment.snapshot
        found: dict[tuple[str, LeafPath], Violation] = {}
        uids = {obj.uid for obj in snapshot.objects}
        for obj in snapshot.objects:
            is_owned = any(each["uid"] in uids for each in obj.owner_references)
            if obj.uid in snapshot.children and not snapshot.is_left_out(obj) and (even_if_owned or not is_owned):
                title = snapshot.title(obj)
                found[title, ()] = Violation(
                    "leak", title, f"{title} outlives the object it was made for.", obj["kind"]
                )
        if outside := snapshot.entries.get(OUTSIDE):
            for path in outside.leaves.keys() - moment.walk.at_first.entries[OUTSIDE].leaves.keys():
                text = f"The outside system still has {leaf_text(path)} after the object that it was made for is gone."
                found[OUTSIDE, path] = Violation("leak", _about(OUTSIDE, path[:1]), text, OUTSIDE)
        return dict(sorted(found.items()))


def violations_of_failure(walk: Walk) -> list[Violation]:
    """The run could not go on."""
    if walk.failure is None:
        return []
    if (cause := walk.failure.__cause__) is None:
        return [Violation("stuck", "it never comes to rest", str(walk.failure))]
    text = str(walk.failure)
    if walk.has_guessed_an_answer:
        text += "\nEach exec and each request for a log got empty output. To give answers, pass on_exec= and on_logs=."
    return [crash("", cause)._replace(text=text)]


def violations_of_differences(differences: list[Difference], elsewhere: str, rule: str | None) -> list[Violation]:
    """One for each object. With no `rule`, something that should not exist is a leak, and anything else is history."""
    by_title: dict[str, list[Difference]] = {}
    for each in differences:
        by_title.setdefault(each.title, []).append(each)
    # A status that differs too is most often only a consequence.
    causes = {title: each for title, each in by_title.items() if each[0].path[:1] != ("status",)}
    found = []
    for title, (first, *others) in (causes or by_title).items():
        lines = [each.text(elsewhere) for each in (first, *others[: _MOST_LINES - 1])]
        lines += [f"{len(others) + 1 - _MOST_LINES} more fields differ."] * (len(others) >= _MOST_LINES)
        is_leak = all(each.is_surplus for each in (first, *others))
        name, path = rule or ("leak" if is_leak else "history"), _field_name(first.path)
        found.append(Violation(name, _about(title, first.path), "\n".join(lines), first.kind, path=path))
    return found


def violation_of_trouble(trouble: str, elsewhere: str, rule: str) -> Violation:
    text = f"At rest, {trouble}. That is not so {elsewhere}."
    return Violation(rule, trouble.partition(" fails with ")[0].partition(" is ")[0], text)


def unfinished_deletions(snapshot: Snapshot) -> list[Violation]:
    """An object of the user's comes before what the controller has made, so only the first is named."""
    for obj in snapshot.objects:
        if obj.deleting and (finalizers := obj.metadata.get("finalizers")) and obj["kind"] != CLAIM:
            text = f"The deletion of {obj} does not finish: it waits for {', '.join(finalizers)}."
            errors = "".join(f"\nThe sync of {it.title} fails with {it.error!r}." for it in snapshot.syncs if it.error)
            return [Violation("stuck", f"the deletion of {obj}", text + errors, obj["kind"])]
    return []


def left_claim(title: str, elsewhere: str) -> Violation:
    return Violation("leak", "a claim", f"{title} is left here. The controller deletes its claims {elsewhere}.", CLAIM)


def _field_name(path: LeafPath) -> str:
    return leaf_text(tuple(step for step in path if step[:1] != "["))


def _about(title: str, path: LeafPath) -> str:
    return f"{title}, {name}" if (name := _field_name(path)) else title
