"""Generates CustomResourceDefinitions from types, and validates objects against a CRD's schema."""
