"""Controllers that are built on the kit."""
