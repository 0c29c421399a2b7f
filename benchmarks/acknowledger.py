"""A controller with a sharded cache of ConfigMaps. It copies `ping` to `pong`, and lists again at each SIGUSR1."""

import logging
import signal
import threading

import click

from benchmarks.spinner import CONFIG_MAP
from kit import Client, ControllerHandler, ControllerKit, Manager, Object, manager_options
from kit.runtime.facade import core_of

RELISTED = "has listed again"

log = logging.getLogger(__name__)


class Acknowledger(ControllerHandler):
    agent_name, kind = "acknowledger", CONFIG_MAP

    def __init__(self, client: Client) -> None:
        self._client = client

    def sync(self, obj: Object) -> None:
        if (ping := obj["data"].get("ping")) != obj["data"].get("pong"):
            self._client.patch(obj, {"data": {"pong": ping}})


@click.command()
@manager_options("acknowledger")
def main(manager: Manager) -> None:
    informers = manager.informers

    def relist() -> None:
        core_of(informers).relist(lambda _: True)
        informers.wait_for_sync(1800)
        log.info(RELISTED)

    signal.signal(signal.SIGUSR1, lambda *_: threading.Thread(target=relist, daemon=True).start())
    maps = informers.informer(CONFIG_MAP, sharded=True)
    manager.add(ControllerKit(Acknowledger(manager.client), manager.client, maps))
    manager.run()


if __name__ == "__main__":
    main()
