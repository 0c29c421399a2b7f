"""A scenario, with what the rules need to know about why it was made."""

from typing import NamedTuple

from kit.testing.explorer.fields import Field
from kit.testing.explorer.steps import Script


class Case(NamedTuple):
    """`field` is the one that the script varies, if any."""

    script: Script
    field: Field | None = None
    is_invented: bool = False
