"""Measurements on a real control plane, and the rig that they share with the cluster tests."""
