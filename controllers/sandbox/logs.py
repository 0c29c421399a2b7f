"""The command's log: one line for each record, on standard error."""

import logging
import re

_CONTROL_CHARACTERS = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029]")


def one_line(text: str) -> str:
    """Users' text must not be able to forge a line or drive the terminal."""
    return _CONTROL_CHARACTERS.sub(lambda found: found[0].encode("unicode_escape").decode(), text)


class _Formatter(logging.Formatter):
    def formatMessage(self, record: logging.LogRecord) -> str:  # noqa: N802
        return one_line(super().formatMessage(record))


def configure_logging(level: str) -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(_Formatter("%(asctime)s %(levelname)-7s %(message)s", "%Y-%m-%dT%H:%M:%S%z"))
    # Libraries stay at errors: at lower levels they print URLs and headers.
    logging.basicConfig(handlers=[handler], level=logging.ERROR, force=True)
    for package in ("controllers", "events", "kit"):
        logging.getLogger(package).setLevel(level.upper())
