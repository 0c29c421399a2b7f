"""What the API server does for each built-in kind, beyond what built_in.json says: defaults, allocations and rules."""
