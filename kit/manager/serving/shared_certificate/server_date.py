"""Corrects a clock that is behind the API server's, which decides whether a certificate has expired."""

import math
from contextlib import suppress
from datetime import datetime

from kit.client import Client
from kit.objects import Object
from kit.runtime import ApiError, TransportError

CHECK_PERIOD = 86400.0
_CHECK = "controller-kit/clock-check"  # an annotation and a field manager, which are never stored


class ServerDate:
    def __init__(self, client: Client) -> None:
        self._client = client
        self._lag = 0.0
        self._due = -math.inf

    def time(self) -> float:
        """The later of the replica's time and the API server's."""
        return self._client.clock.time() + self._lag

    def check_if_due(self, obj: Object) -> None:
        """The server dates each write in `managedFields`, so a dry run of a patch of `obj` tells its time."""
        clock = self._client.clock
        if clock.monotonic() < self._due:
            return
        with suppress(ApiError, TransportError):  # the check stays due, and the earlier result stays in use
            patch = {"metadata": {"annotations": {_CHECK: "true"}}}
            reply = self._client.patch(obj, patch, field_manager=_CHECK, dry_run=True)
            for entry in reply.metadata.get("managedFields", ()):
                if entry.get("manager") == _CHECK and "time" in entry:
                    self._lag = max(datetime.fromisoformat(entry["time"]).timestamp() - clock.time(), 0)
            self._due = clock.monotonic() + CHECK_PERIOD
