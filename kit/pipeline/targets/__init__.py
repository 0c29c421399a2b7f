"""Targets: how a pipeline writes its outputs."""
