"""Runs a controller under a seeded scheduler with faults."""
