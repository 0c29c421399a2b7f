"""Splits the keys among replicas, with a Lease for each shard."""
