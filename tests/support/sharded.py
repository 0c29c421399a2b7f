"""A controller that notices when another process is in a sync of the same key. It copies `want` to `have`."""

import fcntl
from pathlib import Path

import click

from kit import ControllerHandler, ControllerKit, Kind, Result, manager_options

CONFIG_MAP = Kind("v1", "ConfigMap")


class Exclusive(ControllerHandler):
    agent_name, kind = "exclusive", CONFIG_MAP

    def __init__(self, client, locks):
        self._client, self._locks = client, locks

    def sync(self, obj):
        with (self._locks / obj.name).open("a+") as file:
            try:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                print(f"FAULT: {obj} is in two syncs")
                raise
            # The file has the number of writes so far, so a cache that is behind an earlier holder's write shows.
            writes = int(obj["data"].get("writes", 0))
            if writes < file.tell():
                print(f"FAULT: {obj} was read stale")
            self._client.patch(obj, {"data": {"have": obj["data"]["want"], "writes": str(writes + 1)}})
            file.write(".")
            file.flush()
        print(f"synced {obj.name}")
        return Result(event=None)  # its own write brings the next sync, so every key is busy all the time


@click.command()
@click.argument("locks", type=Path)
@manager_options("exclusive", primary=CONFIG_MAP)
def main(manager, locks):
    manager.add(ControllerKit(Exclusive(manager.client, locks), manager.client, manager.informers.informer(CONFIG_MAP)))
    manager.run()


if __name__ == "__main__":
    main()
