"""Reaches into a running Pod: commands, logs and forwarded ports."""
