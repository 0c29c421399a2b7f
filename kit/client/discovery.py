"""From a kind to its URL. Asks about one group version at a time, so that a dead aggregated API harms no other."""

import functools
import itertools
import logging
import re
from dataclasses import dataclass
from urllib.parse import quote

from kit.client.sender import Sender, parse_reply
from kit.client.transport import Request
from kit.objects import Kind
from kit.objects.object import join_key
from kit.runtime import ApiError, KindNotServedError, NotFoundError, PermanentError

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
    return f"/apis/{kind.api_version}" if kind.group else f"/api/{kind.api_version}"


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
            for each in parse_reply(self._sender.send(Request("GET", "/apis")).body).get("groups") or ():
                listed = [each.get("preferredVersion"), *each["versions"]]
                versions[each["name"]] = list(dict.fromkeys(it["groupVersion"] for it in listed if it))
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

    def _ask(self, kind: Kind) -> dict[Kind, ApiResource]:
        try:
            found = _resources(kind.api_version, self._sender.send(Request("GET", _root(kind))).body)
        except NotFoundError:
            return {}
        self._known.update(found)
        return found


@functools.lru_cache(64)  # a simulation starts thousands of clients
def _resources(api_version: str, body: bytes) -> dict[Kind, ApiResource]:
    listed = parse_reply(body).get("resources") or ()
    names = [entry["name"].partition("/") for entry in listed]
    found = {}
    for entry in listed:
        if "/" not in entry["name"]:
            served = Kind(api_version, entry["kind"])
            subresources = frozenset(sub for plural, _, sub in names if sub and plural == entry["name"])
            found[served] = ApiResource(served, entry["name"], entry["namespaced"], subresources)
    return found
