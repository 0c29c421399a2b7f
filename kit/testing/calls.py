"""A request as a cluster saw it."""

from typing import NamedTuple


class Call(NamedTuple):
    """In RBAC's terms: `Call("patch", "sandboxenvs/status", "default", "web")`. Discovery is a `get` of `""`."""

    verb: str
    resource: str
    namespace: str = ""
    name: str = ""

    @property
    def is_write(self) -> bool:
        return self.verb not in ("get", "list", "watch")
