"""Measures an example that promises to stay short."""

from pathlib import Path


def lines_of_code(module):
    """Blank lines and comments do not count. The lint check makes sure that the file is formatted."""
    lines = [each.strip() for each in Path(module.__file__).read_text().splitlines()]
    return sum(1 for each in lines if each and not each.startswith("#"))
