import re
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
import urllib3

from kit import Client, ControllerHandler, ControllerKit, InformerFactory, Manager
from kit.manager import LeaderElection
from kit.runtime import Clock
from kit.testing import wait_for
from tests.support.kinds import THING


class Jumping(Clock):
    """The real clock, which a test can put forward."""

    ahead = 0

    def monotonic(self):
        return super().monotonic() + self.ahead


class Scripted(ControllerHandler):
    kind = THING

    def __init__(self, name, script):
        self.agent_name, self._script = name, script

    def sync(self, thing):
        return self._script(thing)


class Rig:
    """A manager on the fake cluster, with its real threads and server."""

    def __init__(self, cluster, executor, caplog, *, elect=False, identity="me", shards=1, **options):
        self._executor, self._caplog = executor, caplog
        self.clock, self.release = Jumping(), threading.Event()
        self.client = Client(cluster.client("controller").transport, clock=self.clock)
        timing = {"lease_duration": 3000, "renew_deadline": 2000, "retry_period": 1000}
        election = LeaderElection("lock", identity=identity, shards=shards, **timing)
        options = {"metrics_address": "127.0.0.1:0", "health_probe_address": "localhost:0"} | options
        self.manager = Manager(InformerFactory(self.client), leader_election=election if elect else None, **options)

    def add(self, script=lambda thing: None, name="things", **options):
        kit = ControllerKit(Scripted(name, script), self.client, self.manager.informers.informer(THING))
        self.manager.add(kit, **options)
        return kit

    def hang(self, thing):
        return self.release.wait(120)

    def start(self):
        self.running = self._executor.submit(self.manager.run)

    def address(self, route):
        earlier = "".join(f"{each.message}\n" for each in self._caplog.get_records("setup"))
        found = wait_for(lambda: re.search(rf"serving .*{route}.* on (\S+):(\d+)", earlier + self._caplog.text))
        return found[1], int(found[2])

    def get(self, path, server=None):
        host, port = self.address(server or re.match("/[a-z]+", path)[0])
        reply = urllib3.request("GET", f"http://{host}:{port}{path}", retries=False, timeout=60)
        return reply.status, reply.data.decode()


@pytest.fixture
def new_rig(cluster, caplog, mocker):
    mocker.patch("kit.controller.supervisor.TICK", 0.01)
    caplog.set_level("INFO")
    rigs = []
    with ThreadPoolExecutor() as executor:

        def new_rig(**options):
            rigs.append(Rig(cluster, executor, caplog, **options))
            return rigs[-1]

        yield new_rig
        for rig in rigs:
            rig.release.set()
            rig.manager.stop()
