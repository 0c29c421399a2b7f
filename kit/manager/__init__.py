"""Runs kits in production: leader election, probes, metrics, logs and the flags for them."""

from kit.manager.election import LeaderElection
from kit.manager.logs import configure_logging, one_line
from kit.manager.manager import Manager
from kit.manager.options import manager_options

__all__ = ["LeaderElection", "Manager", "configure_logging", "manager_options", "one_line"]
