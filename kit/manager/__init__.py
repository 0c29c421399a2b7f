"""Runs kits in production: leader election, probes, metrics, webhooks, logs and the flags for them."""

from kit.manager.command.logs import configure_logging
from kit.manager.command.manifests import manifest_commands
from kit.manager.command.migrate import migrate_command
from kit.manager.command.options import manager_options
from kit.manager.command.why import why_command
from kit.manager.election.elector import LeaderElection
from kit.manager.manager import Manager
from kit.manager.serving.admission import AdmissionRequest
from kit.manager.serving.webhooks import WebhookServer

__all__ = [
    "AdmissionRequest",
    "LeaderElection",
    "Manager",
    "WebhookServer",
    "configure_logging",
    "manager_options",
    "manifest_commands",
    "migrate_command",
    "why_command",
]
