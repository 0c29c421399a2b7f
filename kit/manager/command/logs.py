"""Sets up a command's logging to standard error, as readable text or as one JSON object per line."""

import json
import logging
import os
import re
import sys
import threading
from collections.abc import Iterable
from datetime import UTC, datetime
from typing import Literal

import click

from kit.objects.object import split_key
from kit.runtime import one_line
from kit.runtime.current import current_syncing

_STANDARD = {*vars(logging.makeLogRecord({})), "message", "asctime"}
_COLOURS = {logging.DEBUG: "blue", logging.INFO: "green", logging.WARNING: "yellow"}


def configure_logging(
    level: str = "info", format: Literal["text", "json"] = "text", *, packages: Iterable[str] = ()
) -> None:
    """Replace the root logger's handlers. Python warnings and uncaught exceptions in threads are logged too.

    The level `debug` applies only to the kit and to `packages`, because at that level other libraries log headers
    and tokens.
    """
    if format not in ("text", "json"):
        raise ValueError(f"the log format is text or json, not {format!r}")
    handler = logging.StreamHandler()
    colour = sys.stderr is not None and sys.stderr.isatty() and not os.environ.get("NO_COLOR")
    handler.setFormatter(_JsonFormatter() if format == "json" else _TextFormatter(colour=colour))
    logging.basicConfig(handlers=[handler], level=level.upper(), force=True)
    for package in ("events", "kit", *packages):
        logging.getLogger(package).setLevel(level.upper())
    logging.root.setLevel(max(logging.root.level, logging.INFO))
    logging.getLogger("urllib3").setLevel(logging.ERROR)  # the kit's client reports failed requests itself
    logging.captureWarnings(capture=True)
    logging.getLogger("py.warnings").addFilter(_withhold_values)
    threading.excepthook = _log_thread_error


def _withhold_values(record: logging.LogRecord) -> bool:
    """Pydantic warns of a value of the wrong type by quoting it, and the model may be a `V1Secret`."""
    record.msg, record.args = re.sub(r"input_value=.*(?=, input_type=)", "input_value=...", record.getMessage()), ()
    return True


def _log_thread_error(ended: threading.ExceptHookArgs) -> None:
    if ended.exc_type is not SystemExit:
        name = ended.thread.name if ended.thread else "unknown"
        logging.getLogger(__name__).error("the thread %s died", name, exc_info=ended.exc_value)


def _fields(record: logging.LogRecord) -> dict[str, object]:
    """Return the fields that identify the current sync, if there is one, and the fields of the record's `extra`."""
    fields = {name: value for name, value in vars(record).items() if name not in _STANDARD}
    if (syncing := current_syncing.get()) is None:
        return fields
    controller, key, sync_id = syncing.sync
    namespace, name = split_key(key)
    traced = {"trace_id": syncing.trace_id} if syncing.trace_id else {}
    return {"controller": controller, "namespace": namespace, "name": name, "sync_id": sync_id, **traced, **fields}


def _stack(formatter: logging.Formatter, record: logging.LogRecord) -> str:
    parts = [formatter.formatException(record.exc_info) if record.exc_info else "", record.stack_info]
    return "\n".join(filter(None, parts))


class _TextFormatter(logging.Formatter):
    def __init__(self, *, colour: bool) -> None:
        super().__init__()
        self._colour = colour

    def format(self, record: logging.LogRecord) -> str:
        time = datetime.fromtimestamp(record.created).astimezone().isoformat(timespec="milliseconds")
        level = f"{record.levelname:7}"
        fields = one_line("".join(f" {name}={_quoted(str(value))}" for name, value in _fields(record).items()))
        if self._colour:
            time, fields = click.style(time, dim=True), click.style(fields, dim=True)
            level = click.style(level, fg=_COLOURS.get(record.levelno, "red"))
        # The traceback is indented, so that a line break in an exception's message cannot look like a new log record.
        stack = [f"    {one_line(line)}" for line in _stack(self, record).split("\n") if line]
        return "\n".join([f"{time} {level} {one_line(record.getMessage())}{fields}", *stack])


def _quoted(value: str) -> str:
    return value if re.fullmatch(r'[^\s"=]+', value) else json.dumps(value, ensure_ascii=False)


class _JsonFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        time = datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")
        line: dict[str, object] = {"ts": time, "level": record.levelname.lower(), "logger": record.name}
        line["msg"] = record.getMessage()
        for name, value in _fields(record).items():
            # A value that is not a scalar is logged with `str`, which leaves out a Secret's data.
            line.setdefault(name, value if _is_scalar(value) else str(value))
        if stack := _stack(self, record):
            line["stacktrace"] = stack
        return json.dumps(line)


def _is_scalar(value: object) -> bool:
    return isinstance(value, str | int | None) or (isinstance(value, float) and abs(value) < float("inf"))
