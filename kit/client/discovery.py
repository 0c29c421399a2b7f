"""From a kind to its URL. Asks about one group version at a time, so that a dead aggregated API harms no other."""

import functools
import itertools
import logging
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from urllib.parse import quote

from kit.client.sender import NOT_AN_OBJECT, Sender, parse_reply
from kit.client.transport import Request
from kit.objects import Kind
from kit.objects.codec import Json
from kit.objects.object import join_key
from kit.runtime import ApiError, KindNotServedError, NotFoundError, PermanentError, TransportError
from kit.runtime.api_errors import ForeignRefusalError

log = logging.getLogger(__name__)

EVENT = Kind("v1", "Event")
_PLAIN = re.compile(r"[a-z0-9.-]+")


@dataclass(frozen=True)
class ApiResource:
    """How the server serves a kind."""

    kind: Kind
    plural: str
    namespaced: bool
    subresources: frozenset[str] = frozenset()

    def collection_path(self, namespace: str | None) -> str:
        """A cluster-scoped kind ignores the namespace."""
        scope = f"/namespaces/{self._segment(namespace, 'namespace')}" if namespace and self.namespaced else ""
        return f"{_root(self.kind)}{scope}/{self.plural}"

    def path(self, namespace: str | None, name: str, subresource: str | None = None) -> str:
        self.require_namespace(namespace, name)
        path = f"{self.collection_path(namespace)}/{self._segment(name, 'name')}"
        return f"{path}/{self._segment(subresource, 'subresource')}" if subresource else path

    def key(self, namespace: str | None, name: str) -> str:
        self.require_namespace(namespace, name)
        return join_key(namespace if self.namespaced else None, name)

    def require_namespace(self, namespace: str | None, name: str) -> None:
        if self.namespaced and not namespace:
            raise PermanentError(f"{self.kind.name} {name!r} needs a namespace")

    def _segment(self, text: str, what: str) -> str:
        # Each of these would address something else: an empty name, for one, the whole collection.
        if not isinstance(text, str) or text in ("", ".", "..") or "/" in text or "%" in text:
            raise PermanentError(
                f"{text!r} cannot be the {what} of a {self.kind.name}: "
                "it must be text other than '', '.' or '..', with no '/' or '%'"
            )
        return text if _PLAIN.fullmatch(text) else quote(text, safe="", errors="replace")


def _root(kind: Kind) -> str:
    return f"/apis/{kind.api_version}" if "/" in kind.api_version else f"/api/{kind.api_version}"


class Discovery:
    """Remembers what it finds and not what it misses, since a CRD may be installed at any time."""

    def __init__(self, sender: Sender) -> None:
        self._sender = sender
        self._known = {EVENT: ApiResource(EVENT, "events", namespaced=True)}

    def resource(self, kind: Kind) -> ApiResource:
        found = self._known.get(kind) or self._ask(kind).get(kind)
        if found is None:
            raise KindNotServedError(
                f"the API server does not serve {kind}; install its CustomResourceDefinition, or check the spelling"
            )
        return found

    def find(self, name: str, group: str | None, version: str | None) -> list[Kind]:
        """The kinds of that name, in that group or in all: each at that version, or the most preferred that has it."""
        versions = {"": ["v1"]}
        if group != "":
            versions |= self._groups()
        found: list[Kind] = []
        for searched in versions if group is None else versions.keys() & {group}:
            candidates = (kind for it in versions[searched] if version in (None, (kind := Kind(it, name)).version))
            try:
                found += itertools.islice((each for each in candidates if each in self._ask(each)), 1)
            except ApiError as error:
                if group is not None or error.status != 503:
                    raise
                log.warning("the API group %s is down, so it was not searched for %s: %s", searched, name, error)
        return found

    def forget(self, kind: Kind) -> None:
        self._known.pop(kind, None)

    @contextmanager
    def checking_404(self, resource: ApiResource, subresource: str | None = None) -> Iterator[None]:
        """Put it around a request for this resource. A 404 with no Status is believed only if discovery agrees.

        The API server answers so for a path that it does not serve, such as a deleted CRD's. But so does a gateway
        that has lost its route, while the object is still there.
        """
        try:
            yield
        except ForeignRefusalError as error:
            if error.status != 404 or self._may_serve(resource, subresource):
                raise
            what = f"the {subresource} of {resource.kind}" if subresource else resource.kind
            raise NotFoundError(404, "NotFound", f"the API server does not serve {what} at that path") from None

    def _may_serve(self, resource: ApiResource, subresource: str | None) -> bool:
        try:
            now = self._served_with(resource.kind).get(resource.kind)
        except (ApiError, TransportError):
            return True
        if now is None or (now.plural, now.namespaced) != (resource.plural, resource.namespaced):
            return False
        return not subresource or subresource in now.subresources

    def _ask(self, kind: Kind) -> Mapping[Kind, ApiResource]:
        try:
            return self._served_with(kind)
        except _ListedButMissingError:
            pass
        try:
            return self._served_with(kind)
        except _ListedButMissingError:
            return {}  # the API server lists a CRD's group before that CRD is established

    def _served_with(self, kind: Kind) -> Mapping[Kind, ApiResource]:
        """The resources of the kind's group version."""
        try:
            found = _resources(kind.api_version, self._sender.send(Request("GET", _root(kind))).body)
        except NotFoundError:
            return {}
        except ForeignRefusalError as error:
            if error.status != 404 or not kind.group:
                raise
            if kind.api_version in self._groups().get(kind.group, ()):
                raise _ListedButMissingError(404, "", error.message) from None
            return {}
        self._known.update(found)
        return found

    def _groups(self) -> dict[str, list[str]]:
        """The API versions of each named group, the preferred one first."""
        groups = {}
        for each in _list_in(self._sender.send(Request("GET", "/apis")).body, "groups"):
            listed = [each.get("preferredVersion"), *each["versions"]]
            groups[each["name"]] = list(dict.fromkeys(it["groupVersion"] for it in listed if it))
        return groups


class _ListedButMissingError(ForeignRefusalError):
    """The server lists a group version, and yet the request for its resources got a 404 with no Status."""


def _list_in(body: bytes, field: str) -> list[Json]:
    """An answer without the field is not discovery's, and must not pass for an empty list."""
    if field not in (reply := parse_reply(body)):
        raise TransportError(NOT_AN_OBJECT)
    return reply[field] or []


@functools.lru_cache(64)  # each new client asks again, and a simulation makes thousands of clients
def _resources(api_version: str, body: bytes) -> Mapping[Kind, ApiResource]:
    listed = _list_in(body, "resources")
    names = [entry["name"].partition("/") for entry in listed]
    found = {}
    for entry in listed:
        if "/" not in entry["name"]:
            served = Kind(api_version, entry["kind"])
            subresources = frozenset(sub for plural, _, sub in names if sub and plural == entry["name"])
            found[served] = ApiResource(served, entry["name"], entry["namespaced"], subresources)
    return found
