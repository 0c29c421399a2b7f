"""Runs a `Pipeline` or a `SourceKit` on a work queue."""
