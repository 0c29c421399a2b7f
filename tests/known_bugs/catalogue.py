"""Bugs that Sieve and Acto found in real operators, each re-created small in our own code, with a fixed twin.

They come from the lists in github.com/sieve-project/sieve and github.com/xlab-uiuc/acto. They were chosen and written
without a look at the explorer's code, and none is to be changed or dropped because the explorer misses it.
"""

import os

from tests.known_bugs import (
    certificates,
    claims,
    configuration,
    decommissioning,
    lost_updates,
    misread_specs,
    storage_changes,
)

_THEMES = (claims, storage_changes, decommissioning, certificates, configuration, lost_updates, misread_specs)
BUGS = sorted((bug for theme in _THEMES for bug in theme.BUGS), key=lambda bug: (bug.tool, bug.project, bug.name))
BUDGET = int(os.environ.get("KNOWN_BUGS_BUDGET", "140"))  # runs for each controller
