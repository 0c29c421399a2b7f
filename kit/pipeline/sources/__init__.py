"""Sources: the objects that a pipeline reads."""
