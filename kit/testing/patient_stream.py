"""A watch of a real API server that a test can step."""

from collections.abc import Callable

from kit.client import Client, Request, Stream
from kit.objects.codec import Json, decode


class PatientStream:
    """It waits only for events that are sure to come, as lists of `paths()` show.

    It passes on only the events of the objects that `shows` accepts. Each of those must be in one of the lists.
    """

    def __init__(
        self,
        inner: Stream,
        client: Client,
        request: Request,
        paths: Callable[[], list[str]],
        shows: Callable[[Json], bool],
    ) -> None:
        self._inner = inner
        self._client = client
        self._paths = paths
        self._shows = shows
        self._selectors = {name: value for name, value in request.query.items() if name.endswith("Selector")}
        self._seen = self._listed(resourceVersion=request.query["resourceVersion"], resourceVersionMatch="Exact")
        self._rest = b""

    def read(self) -> bytes | None:
        while self._seen != self._listed():
            if not (chunk := self._inner.read()):
                return chunk
            *lines, self._rest = (self._rest + chunk).split(b"\n")
            if shown := [line for line in lines if self._take(decode(line))]:
                return b"\n".join([*shown, b""])
        return None

    def close(self) -> None:
        self._inner.close()

    def _take(self, event: Json) -> bool:
        """Returns whether the event is passed on."""
        if event["type"] in ("BOOKMARK", "ERROR"):
            return True
        if not self._shows(event["object"]):
            return False
        metadata = event["object"]["metadata"]
        if event["type"] == "DELETED":
            self._seen.pop(metadata["uid"], None)
        else:
            self._seen[metadata["uid"]] = metadata["resourceVersion"]
        return True

    def _listed(self, **query: str) -> Json:
        lists = (decode(self._client.request("GET", path, query=self._selectors | query)) for path in self._paths())
        items = (item for each in lists for item in each["items"] if self._shows(item))
        return {item["metadata"]["uid"]: item["metadata"]["resourceVersion"] for item in items}
