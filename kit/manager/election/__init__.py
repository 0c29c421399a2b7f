"""Leader election on one Lease."""
