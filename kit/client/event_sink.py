"""Sends a recorder's Events through the client. A dry run sends none."""

from kit.client.client import Client
from kit.objects.codec import Json
from kit.runtime import AlreadyExistsError, NotFoundError


class ClientSink:
    def __init__(self, client: Client, field_manager: str) -> None:
        self._client = client
        self._field_manager = field_manager

    def create(self, event: Json) -> None:
        if self._client.is_dry_run:
            return
        try:
            self._client.create(event, field_manager=self._field_manager)
        except AlreadyExistsError:
            return  # an earlier attempt landed, and its reply was lost

    def patch(self, event: Json) -> bool:
        if self._client.is_dry_run:
            return True
        patch = {name: event[name] for name in ("count", "lastTimestamp", "message")}
        try:
            self._client.patch(event, patch, field_manager=self._field_manager)
        except NotFoundError:
            return False
        return True
