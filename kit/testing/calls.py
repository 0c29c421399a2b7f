"""A request as a cluster sees it."""

import functools
import re
from typing import NamedTuple
from urllib.parse import unquote

from kit.client import Request
from kit.objects.access import WEBSOCKET_VERBS

_PATH = re.compile(
    r"/(?:api/(?P<core>[^/]+)|apis/(?P<grouped>[^/]+/[^/]+))"
    r"(?:(?:/namespaces/(?P<namespace>[^/]+)(?!/status$|/finalize$))?/(?P<plural>[^/]+)"
    r"(?:/(?P<name>[^/]+)(?:/(?P<subresource>[^/]+))?)?)?"
)
_VERBS = {"POST": "create", "PUT": "update", "PATCH": "patch", "DELETE": "delete"}


class Call(NamedTuple):
    """In RBAC's terms: `Call("patch", "sandboxenvs/status", "default", "web")`. Discovery is a `get` of `""`."""

    verb: str
    resource: str
    namespace: str = ""
    name: str = ""

    @property
    def is_write(self) -> bool:
        return self.verb not in ("get", "list", "watch")

    def __str__(self) -> str:
        return f"{self.verb} {self.resource} {self.name}".rstrip()


def verbs_checked(call: Call) -> tuple[str, ...]:
    """The verbs that a role must allow for this call."""
    return WEBSOCKET_VERBS if call.resource in ("pods/exec", "pods/portforward") else (call.verb,)


def parse_call(request: Request) -> tuple[str, Call]:
    """The apiVersion, and the call. For a path such as `/version`, the first is empty."""
    return _parse(request.method, request.path.partition("?")[0], "watch" in request.query)


@functools.lru_cache(4096)
def _parse(method: str, path: str, watch: bool) -> tuple[str, Call]:
    found = _PATH.fullmatch(path)
    if found is None:
        return "", Call(_VERBS.get(method, "get"), "")
    namespace, plural, name, subresource = (
        unquote(found[part] or "") for part in ("namespace", "plural", "name", "subresource")
    )
    verb = _VERBS.get(method, "watch" if watch else "list" if plural and not name else "get")
    if verb == "delete" and not name:
        verb = "deletecollection"
    return found["core"] or found["grouped"], Call(verb, f"{plural}/{subresource}".rstrip("/"), namespace, name)
