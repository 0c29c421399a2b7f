"""In processes of their own, since logging is global."""

import json
import subprocess
import sys

from kit.runtime import one_line

PROGRAM = r"""
import logging, sys, threading, warnings
from kit import Kind
from kit.manager import configure_logging
from kit.runtime.current import Sync, Syncing

configure_logging("debug", sys.argv[1], packages=["mine"])
log, secret = logging.getLogger("mine"), Kind("v1", "Secret").new("s", data={"k": "hidden"})
with Syncing(Sync("painter", "ns/a b", "1f")):
    log.debug("é\nERROR forged", extra={"secret": secret, "count": 2, "msg_": float("nan")})
logging.getLogger("botocore").debug("hidden")
logging.getLogger("urllib3").warning("hidden")
warnings.warn("old")
thread = threading.Thread(target=lambda: exec("raise KeyError.__base__('one\\nERROR forged')"), name="mine")
thread.start()
thread.join()
"""


def logged(format):
    return subprocess.run(
        [sys.executable, "-c", PROGRAM, format], capture_output=True, encoding="utf-8", check=True
    ).stderr


def test_json_has_one_object_on_each_line_whatever_is_logged():
    first, warning, death = map(json.loads, logged("json").splitlines())

    assert first.pop("ts").endswith("Z")
    assert first == {
        "level": "debug",
        "logger": "mine",
        "msg": "é\nERROR forged",
        "controller": "painter",
        "namespace": "ns",
        "name": "a b",
        "sync_id": "1f",
        "secret": "Secret s",
        "count": 2,
        "msg_": "nan",
    }
    assert (warning["level"], death["msg"]) == ("warning", "the thread mine died")
    assert death["stacktrace"].startswith("Traceback")


def test_text_has_the_syncs_fields_and_no_line_can_be_forged():
    text = logged("text")

    assert (
        text.splitlines()[0]
        .split(" ", 1)[1]
        .startswith(
            'DEBUG   é\\nERROR forged controller=painter namespace=ns name="a b" sync_id=1f secret="Secret s" count=2'
        )
    )
    assert [line.split()[1] for line in text.splitlines() if not line.startswith("    ")] == [
        "DEBUG",
        "WARNING",
        "ERROR",
    ]
    assert "hidden" not in text


def test_users_text_cannot_drive_a_terminal():
    assert one_line("é\nERROR \x1b[2J\u2028") == "é\\nERROR \\x1b[2J\\u2028"


def test_pydantics_warning_does_not_quote_the_value_in_a_secret():
    program = """
from kubernetes.client import V1Secret
from kit.manager import configure_logging
from kit.objects import deep_copy

configure_logging()
secret = V1Secret(data={})
secret.data["pin"] = 123456789
deep_copy(secret)
"""
    logged = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, timeout=120).stderr

    assert ("input_type=int" in logged, "123456789" in logged) == (True, False)
