"""A watch of a real API server that a test can step."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from kit.client import Client, Request, Stream
from kit.objects.codec import Json, decode
from kit.testing.informers import FakeInformers


class ListVersions:
    """Tells a stream that a new list would show the same as its last one.

    A list has the version of the whole cluster, which each write of any kind raises. So the first list in one turn of
    the informers shows for all of them whether anything has been written.
    """

    def __init__(self) -> None:
        self._by_stream: dict[PatientStream, set[str]] | None = None  # the versions of each stream's last lists
        self._is_in_turn = False
        self._latest: str | None = None  # of the last list in this turn

    @contextmanager
    def remembered(self) -> Iterator[None]:
        """For one `settle`. The next begins with new lists, since a deleted CRD's kind goes away without a write."""
        self._by_stream = {}
        try:
            yield
        finally:
            self._by_stream = None

    @contextmanager
    def turn(self) -> Iterator[None]:
        """Each informer takes one step. If a step has an effect, such as a subscriber's write, another turn follows."""
        self._is_in_turn = True
        try:
            yield
        finally:
            self._is_in_turn, self._latest = False, None

    def note(self, stream: "PatientStream", versions: list[str]) -> None:
        if self._by_stream is not None:
            self._by_stream[stream] = set(versions)
            self._latest = versions[-1] if self._is_in_turn else None

    def is_current(self, stream: "PatientStream") -> bool:
        return bool(self._latest and self._by_stream and self._by_stream.get(stream) == {self._latest})


class PatientInformers(FakeInformers):
    def __init__(self, client: Client, namespace: str | None, versions: ListVersions) -> None:
        super().__init__(client, namespace=namespace)
        self._versions = versions

    def _step_each(self) -> bool:
        with self._versions.turn():
            return super()._step_each()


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
        versions: ListVersions,
    ) -> None:
        self._inner = inner
        self._client = client
        self._paths = paths
        self._shows = shows
        self._selectors = {name: value for name, value in request.query.items() if name.endswith("Selector")}
        self._versions = versions
        start = self._lists(resourceVersion=request.query["resourceVersion"], resourceVersionMatch="Exact")
        self._seen = self._states_in(start)
        self._listed: Json | None = None  # what its last lists have shown
        self._rest = b""

    def read(self) -> bytes | None:
        while self._is_behind():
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

    def _is_behind(self) -> bool:
        # Only a new list makes sure that an event will come, because the stream may have passed the last one.
        if self._seen != self._listed or not self._versions.is_current(self):
            lists = self._lists()
            self._listed = self._states_in(lists)
            self._versions.note(self, [each["metadata"].get("resourceVersion", "") for each in lists])
        return self._seen != self._listed

    def _lists(self, **query: str) -> list[Json]:
        return [decode(self._client.request("GET", path, query=self._selectors | query)) for path in self._paths()]

    def _states_in(self, lists: list[Json]) -> Json:
        items = (item for each in lists for item in each["items"] if self._shows(item))
        return {item["metadata"]["uid"]: item["metadata"]["resourceVersion"] for item in items}
