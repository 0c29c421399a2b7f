"""A predicate is a function of the old and the new object that says whether an update matters."""

from collections.abc import Callable

from kit.objects import Object

Predicate = Callable[[Object, Object], bool]


def generation_changed(old: Object, new: Object) -> bool:
    """The spec changed, or deletion began. A kind without generations, such as ConfigMap, passes only the latter."""
    return old.generation != new.generation or old.deleting != new.deleting


def labels_changed(old: Object, new: Object) -> bool:
    """A predicate that passes an update if the object's labels changed."""
    return old.labels != new.labels


def annotations_changed(old: Object, new: Object) -> bool:
    """A predicate that passes an update if the object's annotations changed."""
    return old.annotations != new.annotations


def any_of(*predicates: Predicate) -> Predicate:
    """Return a predicate that passes an update if at least one of `predicates` does."""
    return lambda old, new: any(predicate(old, new) for predicate in predicates)
