"""The one place where the version is written."""

VERSION = "0.1.0"
"""The kit's version."""
