"""An operator for WebApps, built from one component."""
