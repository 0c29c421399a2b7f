"""Runs mutations on an object, and checks that each edits it in place and keeps its identity."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

from kit.components.callback_errors import call
from kit.components.gates import Gate, is_enabled
from kit.objects import Object
from kit.objects.object import join_key, require_in_place
from kit.runtime import PermanentError

Edit = Callable[[Object], object]


class Mutation(NamedTuple):
    """`mutate` edits the object in place. It runs if `gate` is enabled, or if there is no gate."""

    name: str
    mutate: Edit
    gate: Gate | None = None


def fires(mutation: Mutation, identity: str) -> bool:
    return is_enabled(mutation.gate, f"the mutation {mutation.name!r} of {identity}")


def run_mutations(mutations: Iterable[Mutation], obj: Object, identity: str) -> None:
    for each in mutations:
        if fires(each, identity):
            run_edit(f"the mutation {each.name!r}", each.mutate, obj, identity)


def run_edit(title: str, edit: Edit, obj: Object, identity: str) -> None:
    """`title` names the edit in errors. `identity` is the identity that `obj` must still have afterwards."""
    who = f"{title} of {identity}"
    require_in_place(call(who, edit, obj), obj, who)
    if (changed := identity_of(obj)) != identity:
        raise PermanentError(f"{who} must not change its identity, but made it {changed}")


def identity_of(obj: Object) -> str:
    metadata = obj.metadata if isinstance(obj.metadata, dict) else {}
    key = join_key(metadata.get("namespace"), metadata.get("name") or "?")
    return f"{obj.get('apiVersion') or '?'}/{obj.get('kind') or '?'}/{key}"
