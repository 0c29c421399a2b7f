"""Puts into words what the judges have found."""

from kit.testing.explorer.comparison import Difference
from kit.testing.explorer.snapshot import CLAIM, LeafPath, Snapshot, leaf_text
from kit.testing.explorer.walk import Walk
from kit.testing.simulation.masks import OUTSIDE
from kit.testing.simulation.strict_rules import Violation, crash

MOST_LINES = 4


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
        lines = [each.text(elsewhere) for each in (first, *others[: MOST_LINES - 1])]
        lines += [f"{len(others) + 1 - MOST_LINES} more fields differ."] * (len(others) >= MOST_LINES)
        is_leak = all(each.is_surplus for each in (first, *others))
        place = () if title == OUTSIDE else first.path  # its keys are the names of things, and not of fields
        name, path = rule or ("leak" if is_leak else "history"), _field_name(place)
        found.append(Violation(name, about(title, place), "\n".join(lines), first.kind, path=path))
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


def about(title: str, path: LeafPath) -> str:
    return f"{title}, {name}" if (name := _field_name(path)) else title
