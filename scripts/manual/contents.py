"""The site's navigation, which is read from the table under "Manual" in the README."""

import re
from pathlib import Path

from scripts.manual.errors import ManualError

HOME = "README.md"


def read_contents(root: Path) -> dict[str, str]:
    """Return each page's path and title, in the table's order. An example follows the page whose row links to it."""
    section = (root / HOME).read_text(encoding="utf-8").partition("\n## Manual\n")[2].partition("\n## ")[0]
    titles = {HOME: "Home"}
    for row in re.findall(r"^\|.*", section, re.MULTILINE):
        for text, page in re.findall(r"\[([^\]]+)\]\(([^):#]+\.md)\)", row):
            titles.setdefault(page, f"Example: {text}" if page.startswith("examples/") else text)

    if missing := [page for page in titles if not (root / page).is_file()]:
        raise ManualError(f'The "Manual" table in {HOME} links to {", ".join(missing)}, which does not exist.')
    pages = [*root.glob("docs/**/*.md"), *root.glob("examples/*/README.md")]
    if unlisted := sorted({page.relative_to(root).as_posix() for page in pages} - set(titles)):
        raise ManualError(f'Add a link to {", ".join(unlisted)} to the "Manual" table in {HOME}.')
    return titles
