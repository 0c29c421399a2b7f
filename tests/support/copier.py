"""A controller that copies each Thing's number into a ConfigMap, with a count of the writes and the writer's pid."""

import os

import click

from kit import ControllerHandler, ControllerKit, Kind, Result, manager_options

THING, CONFIG_MAP = Kind("test.example/v1", "Thing"), Kind("v1", "ConfigMap")


class Copier(ControllerHandler):
    agent_name, kind = "copier", THING

    def __init__(self, client, copies):
        self._client, self._copies = client, copies

    def sync(self, thing):
        old = next((each["data"] for each in self._copies.owned_by(thing)), {"number": "", "writes": "0"})
        if old["number"] != (number := str(thing["spec"]["number"])):
            data = {"number": number, "writes": str(int(old["writes"]) + 1), "by": str(os.getpid())}
            self._client.apply(CONFIG_MAP.new(f"copy-of-{thing.name}", data=data), owner=thing)
        return Result(event=None)


@click.command()
@click.option("--whole", is_flag=True, help="Cache everything, as a replica of the first release does.")
@manager_options("copier", primary=THING)
def main(manager, whole):
    things, copies = (
        manager.informers.informer(it, **({} if whole else {"sharded": True})) for it in (THING, CONFIG_MAP)
    )
    manager.add(ControllerKit(Copier(manager.client, copies), manager.client, things, [copies]))
    manager.run()


if __name__ == "__main__":
    main()
