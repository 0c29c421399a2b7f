"""Whether an informer's callers can do without its kind."""

from dataclasses import dataclass


@dataclass
class Need:
    """Shared by an informer and its reflectors. One caller may ask for it as optional, and another as required."""

    optional: bool = False
    required: bool = False
    was_served: bool = False  # whether a list has succeeded since the informer started

    @property
    def awaits_kind(self) -> bool:
        """Whether start-up has to wait until the kind is served."""
        return self.required and not self.was_served

    @property
    def accepts_absence(self) -> bool:
        return self.optional and not self.awaits_kind
