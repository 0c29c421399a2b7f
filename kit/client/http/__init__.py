"""The transport to a real API server, built on the public API of urllib3."""
