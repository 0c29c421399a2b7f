"""Reads the code in the manual's pages."""

import re
import textwrap

from tests.support.kinds import ROOT


def blocks(page, language="python"):
    found = re.findall(rf"^( *)```{language}\n(.*?)^\1```", (ROOT / page).read_text(), re.DOTALL | re.MULTILINE)
    return [textwrap.dedent(block) for _, block in found]


def run(page, **given):
    """Run the page's Python blocks in order, and return the names that they define."""
    for block in blocks(page):
        exec(compile(block, page, "exec"), given)
    return given
