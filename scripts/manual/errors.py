"""The error of a manual that cannot be built."""


class ManualError(Exception):
    """A page, or a file that a page links to, is missing. The message is one line that names it."""
