"""The leadership of a dry run, which works on every key beside the replicas that really do, and takes no Lease."""

import logging

from kit.client import Client
from kit.controller.leadership import Leadership
from kit.controller.supervisor import Supervisor
from kit.runtime.facade import core_of

log = logging.getLogger(__name__)


class DryRunLeadership(Leadership):
    runs_leader_tasks = False

    def __init__(self, client: Client) -> None:
        core_of(client).sender.belongs_to_dry_run = True  # at once, because a program may write before it calls `run`

    def install_fence(self, run: Supervisor) -> None:
        log.warning("this is a dry run: it changes nothing in the cluster, but a handler's own outside calls happen")
        for client in run.clients():
            core_of(client).sender.belongs_to_dry_run = True

    @property
    def is_leader(self) -> bool:
        return False
