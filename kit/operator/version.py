"""One of the other versions of a `CustomResource`."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar

import msgspec

from kit.objects import Column, Scale
from kit.runtime.errors import refuse_async

OwnSpec = TypeVar("OwnSpec")
OwnStatus = TypeVar("OwnStatus")
HubSpec = TypeVar("HubSpec")
HubStatus = TypeVar("HubStatus")

LONGEST_WARNING = 256  # in bytes; the API server refuses a longer one

# The function to the hub and the function from the hub. Both are `None` if the version has the hub's type.
FunctionPair = tuple[Callable[[Any], Any] | None, Callable[[Any], Any] | None]


@dataclass(frozen=True)
class DeclaredVersion:
    name: str
    spec: Any
    status: Any
    columns: Sequence[Column] | None
    scale: Scale | None
    rules: Sequence[msgspec.Meta] | None
    deprecated: bool | str
    served: bool = True
    functions: dict[str, FunctionPair] = field(default_factory=dict)  # for `spec` and for `status`

    def __post_init__(self) -> None:
        warning = self.deprecated
        if isinstance(warning, str) and not (0 < len(warning.encode()) <= LONGEST_WARNING and warning.isprintable()):
            raise ValueError(f"{self.name}: deprecated takes True, or one line of 1 to {LONGEST_WARNING} bytes")

    @property
    def has_options(self) -> bool:
        """Whether it says anything that an existing CRD would say instead."""
        return bool(self.columns or self.scale or self.rules or self.deprecated or not self.served)


class Version:
    """Another version of a kind, for the `versions` of its `CustomResource`. That resource's own version is the hub.

    Give `spec` if its type differs from the hub's, together with `to_hub` and `from_hub`, which convert one spec into
    the other. The same goes for `status`, `status_to_hub` and `status_from_hub`. The functions must depend only on
    their argument. What a function leaves out is kept in the object's annotations, and is put back on the way back.

    `deprecated` is `True`, or the warning that clients get. With `served=False`, clients cannot use the version, but
    objects that are stored in it can still be read.

    By default, the version has the hub's `scale`, those of the hub's `columns` whose fields it has, and the hub's
    `rules` if it has the hub's spec.
    """

    def __init__(
        self,
        name: str,
        *,
        spec: type[OwnSpec] | None = None,
        to_hub: Callable[[OwnSpec], HubSpec] | None = None,
        from_hub: Callable[[HubSpec], OwnSpec] | None = None,
        status: type[OwnStatus] | None = None,
        status_to_hub: Callable[[OwnStatus], HubStatus] | None = None,
        status_from_hub: Callable[[HubStatus], OwnStatus] | None = None,
        deprecated: bool | str = False,
        served: bool = True,
        columns: Sequence[Column] | None = None,
        scale: Scale | None = None,
        rules: Sequence[msgspec.Meta] | None = None,
    ) -> None:
        if not (isinstance(name, str) and re.fullmatch(r"[a-z]([-a-z0-9]{0,61}[a-z0-9])?", name)):
            raise ValueError(f"a Version's name has no group, and is like 'v1' or 'v2beta1', not {name!r}")
        functions: dict[str, FunctionPair] = {"spec": (to_hub, from_hub), "status": (status_to_hub, status_from_hub)}
        for part, cls, prefix in (("spec", spec, ""), ("status", status, "status_")):
            if len({each is None for each in (cls, *functions[part])}) > 1:
                raise TypeError(
                    f"{name}: give {part}, {prefix}to_hub and {prefix}from_hub together, "
                    f"or leave all three out if the {part} has the hub's type"
                )
            for function in functions[part]:
                refuse_async(function, f"a conversion of {name}")
        self._kit_core = DeclaredVersion(name, spec, status, columns, scale, rules, deprecated, served, functions)
