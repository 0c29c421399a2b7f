"""A client that is inherited by a forked child process."""

import contextlib
import multiprocessing
import os
import stat
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from kit.client import Request
from kit.runtime import TransportError
from kit.runtime.facade import core_of
from kit.testing import wait_for
from tests.support.kinds import CONFIG_MAP
from tests.support.scripted_server import CHUNKED, OK, chunk

pytestmark = pytest.mark.filterwarnings("ignore:.*use of fork:DeprecationWarning")

GET = Request("GET", "/api")


def run_in_child(check):
    child = multiprocessing.get_context("fork").Process(target=check)
    child.start()
    child.join(30)
    code = child.exitcode
    child.kill()
    child.join()
    assert code == 0


def test_a_child_opens_its_own_connection_and_the_parent_keeps_its_own(server, transport):
    transport.request(GET)

    run_in_child(lambda: (transport.request(GET), transport.close()))
    transport.request(GET)

    before, child, after = (each.peer for each in server.seen)
    assert before == after != child


def test_a_child_can_neither_read_nor_end_a_stream_that_its_parent_is_reading(server, transport):
    server.script(CHUNKED, OK)
    stream = transport.stream(GET).stream
    [handler] = server.open

    def check():
        with pytest.raises(TransportError, match="belongs to the parent process"):
            stream.read()
        stream.close()

    with ThreadPoolExecutor() as executor, contextlib.closing(stream):
        reading = executor.submit(stream.read)
        wait_for(stream._reading.locked)
        run_in_child(check)
        handler.wfile.write(chunk(b"event"))

        assert reading.result(60) == b"event"


def test_a_child_holds_no_copy_of_an_idle_or_a_busy_socket(server, connect):
    transport, descriptors = connect().transport, []

    def note_descriptor(event, arguments):
        if event == "socket.connect" and arguments[1] == server.server_address:
            descriptors.append(arguments[0].fileno())

    def check():
        for descriptor in descriptors:
            with contextlib.suppress(OSError):
                assert not stat.S_ISSOCK(os.fstat(descriptor).st_mode)

    def parent():
        sys.addaudithook(note_descriptor)  # a hook cannot be removed, so this runs in a process of its own
        with contextlib.closing(transport.stream(GET).stream):
            transport.request(GET)
            assert len(descriptors) == 2
            run_in_child(check)

    server.script(CHUNKED, OK)
    run_in_child(parent)


def test_locks_that_are_held_during_the_fork_do_not_hang_the_child(server, connect):
    client = connect(qps=100)
    credentials = client.transport._credentials

    def check():
        client.request("GET", "/api")
        credentials.replace(credentials.current())

    with client.transport._switching, credentials._loading, core_of(client).sender._limit._lock:
        run_in_child(check)


def test_a_child_applies_without_the_caches_of_its_parent(fake):
    informer = fake.informers.informer(CONFIG_MAP)
    fake.client.apply(wanted := fake.new(CONFIG_MAP, "a", data={"k": "ours"}))
    fake.start()

    def check():
        fake.user.patch(wanted, {"data": {"k": "theirs"}})
        assert fake.client.apply(wanted).operation == "updated"

    assert informer.list()
    with fake.client._applier._comparison._compared._lock, fake.client._applier._comparison._rewritten._lock:
        run_in_child(check)


def test_importing_the_client_installs_no_fork_hook_and_loads_no_http_library():
    script = """
import os, sys
hooks = []
os.register_at_fork = lambda **given: hooks.extend(each.__module__ for each in given.values())
import kit.client
assert not {"kubernetes", "urllib3"} & sys.modules.keys()
import kit.client.http.transport
assert not [each for each in hooks if str(each).startswith("kit")]
"""
    subprocess.run([sys.executable, "-c", script], check=True)
