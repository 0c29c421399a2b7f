"""All that is declared about one controller, and the rights that follow from that."""

import inspect
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from kit.kinds import SECRET
from kit.objects import Access, Kind
from kit.objects.models import kind_of
from kit.operator.custom_resource import CustomResource
from kit.operator.entries import Owns, Reads
from kit.operator.existing_crd import has_status

Function = Callable[[Any], object]


@dataclass
class Declaration:
    operator: str
    primary: Kind | type
    owns: dict[Kind, Owns]
    reads: dict[Kind, Reads]
    access: list[Access]
    replaced_managers: list[str]
    replaced_finalizers: list[str]
    finalizer_name: str
    function: Function
    finalizer: Function | None = None

    @property
    def kind(self) -> Kind:
        return kind_of(self.primary)

    @property
    def name(self) -> str:
        """Its kit's name. It does not depend on the operator's other controllers, so adding one renames nothing."""
        return f"{self.operator}/{self.kind.name.lower()}"

    def custom_resources(self) -> list[CustomResource[Any, Any]]:
        """The custom kinds without which the controller cannot run."""
        entries: list[Owns | Reads] = [*self.owns.values(), *self.reads.values()]
        kinds = [self.primary, *(each.kind for each in entries if not each.optional)]
        return [each for each in kinds if isinstance(each, CustomResource)]

    def rights(self) -> Iterator[Access]:
        kind = self.kind
        crd = kind.crd if isinstance(kind, CustomResource) else None
        yield Access.informer(kind)
        if crd and has_status(crd, kind):
            yield Access.apply(kind, subresource="status")
        # These are for finalizers. Only a sync can tell whether a child needs one, and an object may still have the
        # finalizer of a function that a later release has removed.
        if crd or self.finalizer or self.replaced_finalizers or self.owns:
            yield Access(kind, "get", "patch")
        for child, owned in self.owns.items():
            yield from (Access.informer(child, plural=_plural(owned)), Access.apply(child, owner=kind))
        for other, read in self.reads.items():
            yield Access.informer(other, plural=_plural(read))
        if SECRET in self.reads:
            yield Access(SECRET, "get")
        yield from self.access


def _plural(entry: Owns | Reads) -> str | None:
    return entry.plural or (
        entry.kind.crd["spec"]["names"]["plural"] if isinstance(entry.kind, CustomResource) else None
    )


def checked_function(function: Function) -> Function:
    title = getattr(function, "__name__", "the function")
    if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
        raise TypeError(f"{title} must not yield; call ctx.apply for each child")
    try:
        inspect.signature(function).bind(None)
    except TypeError:
        raise TypeError(f"{title} must take one argument, as in `def {title}(ctx: Context[Spec]) -> None`") from None
    return function


def checked_list(given: Iterable[Any], name: str, item_type: type, example: str) -> list[Any]:
    items = None if isinstance(given, str) or not isinstance(given, Iterable) else list(given)
    if items is None or not all(isinstance(each, item_type) for each in items):
        raise TypeError(f"{name} takes a list, as in {name}=[{example}]")
    return items
