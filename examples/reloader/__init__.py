"""Restarts workloads when a ConfigMap or Secret that they use changes."""
