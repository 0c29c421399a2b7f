"""Signals, forked children and the exit, each in a process of its own."""

import inspect
import signal
import subprocess
import sys

import pytest

from benchmarks.deployment import Replica
from kit import ControllerKit, Manager

PROGRAM = """
import asyncio, multiprocessing, os, signal, socket, sys, threading, time
from concurrent.futures import ThreadPoolExecutor
import click
from kit import Client, ControllerHandler, ControllerKit, InformerFactory, Kind, Manager, manager_options
from kit.runtime import RunError
from kit.testing import FakeCluster

CONFIG_MAP = Kind("v1", "ConfigMap")

def call_the_cloud():
    print("syncing")
    threading.Event().wait()

def kit_of(informers, script):
    members = {"agent_name": "maps", "kind": CONFIG_MAP, "sync": lambda self, obj: script()}
    handler = type("Handler", (ControllerHandler,), members)()
    return ControllerKit(handler, informers.client, informers.informer(CONFIG_MAP))

client = Client(FakeCluster().client().transport)
client.create(CONFIG_MAP.new("a", namespace="default"))
informers = InformerFactory(client)
fork = multiprocessing.get_context("fork")
"""

COMMAND = """
Client.from_kubeconfig = lambda *_, **__: client

@click.command()
@manager_options("maps")
def main(manager):
    manager.add(kit_of(manager.informers, script))
    manager.run()

main(["--graceful-shutdown-timeout=0s"])
"""
KIT = "kit_of(informers, script).run(grace_period=0)"


def output_of(code, first=""):
    done = subprocess.run([sys.executable, "-c", first + PROGRAM + code], capture_output=True, text=True, timeout=60)
    assert done.returncode == 0, done.stderr
    return done.stdout.splitlines()


def test_a_kit_has_the_managers_grace_period():
    defaults = [inspect.signature(each).parameters["grace_period"].default for each in (ControllerKit.run, Manager)]

    assert defaults == [30, 30]


@pytest.mark.parametrize(
    ("script", "run", "frame"),
    [
        ("call_the_cloud()", KIT, "call_the_cloud"),
        ("asyncio.to_thread(call_the_cloud)", KIT, "to_thread"),
        ("ThreadPoolExecutor().submit(call_the_cloud).result()", COMMAND, "result"),
    ],
    ids=["plain", "to_thread", "executor in a command"],
)
def test_a_sync_that_hangs_is_logged_with_its_stack_and_the_process_exits(tmp_path, script, run, frame):
    with Replica(tmp_path / "log", "-c", f"{PROGRAM}script = lambda: {script}\n{run}") as process:
        process.until_logged("syncing")

        assert process.terminate() == 1
        assert f"in {frame}\n" in process.log.partition("the sync of default/a has been running for")[2]
        assert "still running after the grace period of 0s: maps-0" in process.log


def test_a_program_that_goes_on_after_an_abandoned_sync_is_not_ended():
    lines = output_of("""
from kit.controller import forced_exit
from kit.testing import wait_for
forced_exit.EXIT_TIMEOUT, release = 0, threading.Event()
kit = kit_of(informers, lambda: kit.stop() or release.wait())
try:
    kit.run(grace_period=0)
except RunError:
    [watch] = [each for each in threading.enumerate() if each.name == "forced-exit"]
    release.set()
    watch.join()
    print("went on")
""")

    assert lines == ["went on"]


def test_a_forked_child_has_the_default_signal_handling_and_the_parent_keeps_its_own():
    lines = output_of("""
def handling():
    handlers = signal.getsignal(signal.SIGTERM), signal.getsignal(signal.SIGINT)
    is_default = handlers == (signal.SIG_DFL, signal.default_int_handler)
    return is_default, signal.pthread_sigmask(signal.SIG_BLOCK, [])

def script():
    with fork.Pool(1) as pool:
        print(pool.apply(handling), pool.apply(signal.set_wakeup_fd, [-1]), flush=True)
    print(handling())
    os.kill(os.getpid(), signal.SIGTERM)

wakeup, _ = socket.socketpair()
wakeup.setblocking(False)
signal.set_wakeup_fd(wakeup.fileno())
kit_of(informers, script).run()
""")

    assert lines == ["(True, set()) -1", "(False, set())"]


def test_a_child_that_is_terminated_before_its_handlers_are_reset_still_ends():
    # Hooks run in the order of their registration, so this one runs before the kit's.
    early = "import os, signal\nos.register_at_fork(after_in_child=lambda: os.kill(os.getpid(), signal.SIGTERM))\n"
    code = """
def script():
    child = fork.Process(target=int)
    child.start()
    child.join()
    print(child.exitcode)
    kit.stop()

kit = kit_of(informers, script)
kit.run()
"""

    assert output_of(code, first=early) == [str(-signal.SIGTERM)]


def test_a_child_does_not_keep_the_managers_port():
    lines = output_of("""
def script():
    ready = fork.Event()
    fork.Process(target=lambda: (ready.set(), time.sleep(60)), daemon=True).start()
    ready.wait()
    manager.stop()

with socket.create_server(("127.0.0.1", 0)) as free:
    address = free.getsockname()
manager = Manager(informers, metrics_address="%s:%d" % address)
manager.add(kit_of(informers, script))
manager.run()
with socket.create_server(address):
    print("free", len(multiprocessing.active_children()))
""")

    assert lines == ["free 1"]
