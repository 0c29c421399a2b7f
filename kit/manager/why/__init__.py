"""Answers "why did it do that?" from the sync records, the queues and the caches of a running controller."""
