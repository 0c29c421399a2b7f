"""Runs kits in production: leader election, probes, metrics, webhooks, logs and the flags for them."""

from kit.manager.admission import AdmissionRequest
from kit.manager.election import LeaderElection
from kit.manager.logs import configure_logging
from kit.manager.manager import Manager
from kit.manager.manifests import manifest_commands
from kit.manager.options import manager_options
from kit.manager.webhooks import WebhookServer

__all__ = [
    "AdmissionRequest",
    "LeaderElection",
    "Manager",
    "WebhookServer",
    "configure_logging",
    "manager_options",
    "manifest_commands",
]
