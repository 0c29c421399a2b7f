"""Reads the code in the manual's pages."""

import re

from tests.support.kinds import ROOT


def blocks(page):
    return re.findall(r"^```python\n(.*?)^```", (ROOT / page).read_text(), re.DOTALL | re.MULTILINE)
