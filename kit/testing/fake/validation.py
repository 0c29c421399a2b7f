"""What the server refuses with 422: by the rules of metadata, by a CRD's schema, and by those of a built-in kind."""

import re
from collections.abc import Iterator

from kit.objects import Object, annotations_problem, label_problem, name_problem
from kit.objects.crd.structural import pruned_and_defaulted
from kit.objects.crd.value_rules import PatternError, ShapeProblem, problems_of, problems_of_fields
from kit.testing.fake.built_ins.field_errors import InvalidField
from kit.testing.fake.built_ins.rules import problems_of_built_in
from kit.testing.fake.correlation import is_unchanged
from kit.testing.fake.crd_rules import broken_rules, has_rules
from kit.testing.fake.kinds import Served
from kit.testing.fake.memo import by_content
from kit.testing.fake.refusals import NotModelledError, invalid, subject_of

_LABEL = r"[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?"
_NAMES = {
    "CronJob": ".{1,52}",
    "Job": ".{1,63}",
    "Namespace": _LABEL,
    "Service": f"(?=[a-z]){_LABEL}",
    "StatefulSet": _LABEL,
}
_CHECKED = ("labels", "annotations", "ownerReferences", "finalizers")


def validate(new: Object, old: Object | None, served: Served) -> None:
    try:
        problems = [*_of_metadata(new, old, served), *(_of_content(new, old, served) if served.custom else ())]
    except PatternError as error:
        raise NotModelledError(f"the fake cluster {error}") from None
    if not served.custom and (of_kind := list(problems_of_built_in(new, old, served.schema))):
        # The server looks at a new budget's metadata only once its spec is valid.
        problems = of_kind if old is None and served.kind.name == "PodDisruptionBudget" else problems + of_kind
    if problems:
        raise invalid(*problems, subject=subject_of(new))


def _of_content(new: Object, old: Object | None, served: Served) -> Iterator[InvalidField]:
    can_check_rules = True
    for path, problem in problems_of_fields({**new, "metadata": {}}, served.schema, _of_part):
        if old and is_unchanged(path, new, pruned_and_defaulted(old, served.schema), served.schema):
            continue
        can_check_rules &= not isinstance(problem, ShapeProblem)
        # The server joins the keys of maps with dots, whatever is in them.
        yield "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in path)[1:], problem
    if has_rules(served):
        unchecked = "<nil>", "some validation rules were not checked because the object was invalid"
        yield from broken_rules(new, old, served) if can_check_rules else [unchecked]


_of_part = by_content(problems_of)


def _of_metadata(new: Object, old: Object | None, served: Served) -> Iterator[InvalidField]:
    if old is None and (problem := _of_name(new.name, served)):
        yield "metadata.name", problem
    before, metadata = old.metadata if old else {}, new.metadata
    if not any(name in metadata and metadata[name] != before.get(name) for name in _CHECKED):
        return
    if new.labels != before.get("labels"):
        yield from (
            ("metadata.labels", each) for key, value in new.labels.items() if (each := label_problem(key, value))
        )
    if new.annotations != before.get("annotations") and (problem := annotations_problem(new.annotations)):
        yield "metadata.annotations", problem
    for reference in new.owner_references:
        for name in ("apiVersion", "kind", "name", "uid"):
            if not reference.get(name):
                yield f"metadata.ownerReferences.{name}", "must not be empty"
    if sum(bool(reference.get("controller")) for reference in new.owner_references) > 1:
        yield "metadata.ownerReferences", "Only one reference can have Controller set to true"
    finalizers = metadata.get("finalizers", ())
    is_strict = not served.custom and served.kind.name not in ("Event", "Lease", "PodDisruptionBudget")
    for index, each in enumerate(finalizers):
        if problem := label_problem(each):
            yield "metadata.finalizers", problem
        elif is_strict and "/" not in each and each not in ("kubernetes", "orphan", "foregroundDeletion"):
            yield f"metadata.finalizers[{index}]", f"{each!r} is not a fully qualified name"
    if old and old.deleting and set(finalizers) - set(before.get("finalizers", ())):
        yield "metadata.finalizers", "Forbidden: no new finalizers can be added if the object is being deleted"


def _of_name(name: str, served: Served) -> str | None:
    if not name:
        return "Required value: name or generateName is required"
    if served.kind.group == "rbac.authorization.k8s.io" or served.kind.name == "Event":
        return f"{name!r} may not be a path" if name in (".", "..") or re.search("[/%]", name) else None
    if not served.custom and not re.fullmatch(_NAMES.get(served.kind.name, ".*"), name):
        return f"{name!r} must match {_NAMES[served.kind.name]}"
    return name_problem(name) or next((problem for _, problem in problems_of(name, served.name_rules)), None)
