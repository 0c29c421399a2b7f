"""The rules for a deletion without faults: it finishes, and leaves nothing behind."""

from kit.testing.explorer.health import Health
from kit.testing.explorer.samples import Samples
from kit.testing.explorer.snapshot import LeafPath, leaf_text
from kit.testing.explorer.steps import Delete
from kit.testing.explorer.violations import MOST_LINES, left_claim, unfinished_deletions
from kit.testing.explorer.walker import Moment, Walker
from kit.testing.simulation.masks import OUTSIDE
from kit.testing.simulation.strict_rules import Violation


class DeletionJudge:
    def __init__(self, samples: Samples, walker: Walker, health: Health) -> None:
        self._samples = samples
        self._walker = walker
        self._health = health

    def violations(self, step: Delete, here: Moment) -> list[Violation]:
        snapshot, before = here.snapshot, here.walk.snapshots[here.step - 1]
        if stuck := unfinished_deletions(snapshot):
            is_refused = self._health.is_clear(before) and self._health.is_turned_down(snapshot)
            return [] if is_refused else stuck
        remains = self._remains(here)
        for _, other, _ in self._samples.flips(step.inputs) if remains else ():
            # What a boolean or an enum can have deleted is kept on purpose.
            if len((life := self._walker.walk(self._walker.life(other))).snapshots) == 2:
                made = self._remains(Moment(life, 1), even_if_owned=True).keys()
                removed = made - self._remains(Moment(life, 2), even_if_owned=True).keys()
                remains = {key: each for key, each in remains.items() if key not in removed}
        if remains:
            return list(remains.values())[:MOST_LINES]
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
            if (
                obj.uid in snapshot.children
                and snapshot.title(obj) in snapshot.entries
                and not snapshot.is_left_out(obj)
                and (even_if_owned or not is_owned)
            ):
                title = snapshot.title(obj)
                found[title, ()] = Violation(
                    "leak", title, f"{title} outlives the object it was made for.", obj["kind"]
                )
        if outside := snapshot.entries.get(OUTSIDE):
            for path in outside.leaves.keys() - moment.walk.at_first.entries[OUTSIDE].leaves.keys():
                text = f"The outside system still has {leaf_text(path)} after the object that it was made for is gone."
                found[OUTSIDE, path] = Violation("leak", OUTSIDE, text, OUTSIDE)
        return dict(sorted(found.items()))
