"""A controller whose syncs only compute, and follow each other without end."""

import time

import click

from kit import ControllerHandler, ControllerKit, Kind, Manager, Object, Result, manager_options
from kit.testing import ControlPlane

CONFIG_MAP = Kind("v1", "ConfigMap")


class Spinner(ControllerHandler):
    agent_name, kind = "spinner", CONFIG_MAP

    def __init__(self, turns: int) -> None:
        self._turns = turns

    def sync(self, obj: Object) -> Result:
        for _ in range(self._turns):
            pass
        return Result(requeue_after=0)


def turns_in(seconds: float) -> int:
    began = time.process_time()
    Spinner(10**7).sync(Object())
    return int(10**7 * seconds / (time.process_time() - began))


def create_keys(plane: ControlPlane, count: int) -> None:
    client = plane.client()
    for number in range(count):
        client.create(CONFIG_MAP.new(f"key-{number}", namespace="default"))


def add_spinner(manager: Manager, turns: int) -> None:
    manager.add(ControllerKit(Spinner(turns), manager.client, manager.informers.informer(CONFIG_MAP)))


@click.command()
@click.argument("turns", type=int)
@manager_options("spinner")
def main(manager: Manager, turns: int) -> None:
    add_spinner(manager, turns)
    manager.run()


if __name__ == "__main__":
    main()
