"""What a validating or mutating function is given."""

from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass, field
from typing import Any, Generic, TypeVar

from kit.objects import Object
from kit.runtime import one_line

T = TypeVar("T")


@dataclass(repr=False, slots=True)
class AdmissionContext(Generic[T]):
    """A create or an update that the API server has not stored yet. A test can build one and pass it in.

    `new` is the typed spec for a `CustomResource`, the whole model for a model class such as `V1Pod`, and an `Object`
    for a plain `Kind`. `old` is the stored value of the same type. It is `None` for a create, and if the stored value
    no longer fits the type. `obj` and `old_obj` are the whole objects, with their metadata.

    A mutating function edits or replaces `new`, and may also edit `obj`. `user` has the keys `username` and `groups`.
    """

    new: T
    old: T | None = None
    _: KW_ONLY
    obj: Object = field(default_factory=lambda: Object(metadata={}))
    old_obj: Object | None = None
    user: Mapping[str, Any] = field(default_factory=dict)
    dry_run: bool = False
    warnings: list[str] = field(default_factory=list)

    def warn(self, text: str) -> None:
        """Add a warning, which kubectl prints whether the request is allowed or denied."""
        self.warnings.append(one_line(text))
