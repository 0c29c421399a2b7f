"""CustomResourceDefinitions: making one from types, and checking an object against its schema."""
