"""Works out a request's target (its path and query), from a `Request` or from a redirect."""

import functools
import re
from urllib.parse import quote, urlencode, urljoin, urlsplit

from kit.client.transport import Request
from kit.runtime import TransportError

# urllib3 would drop everything after a `#`, and would escape every `%` again if one of them began no escape.
_NEEDS_ESCAPING = re.compile(r"[^!-~]|[#\[\]]|%(?![0-9A-Fa-f]{2})")
_DEFAULT_PORTS = {"http": 80, "https": 443}


def request_target(request: Request, server: str, prefix: str) -> str:
    """`server` is the scheme and host of the kubeconfig's server, and `prefix` is its path."""
    given = request.path.removeprefix(server + prefix)  # a whole URL on that server is accepted too
    # urllib3 would take anything else for a URL, which could send the credentials elsewhere.
    if not given.startswith("/"):
        raise ValueError(f"a request's path must start with a slash, and {request.path!r} does not")
    path = prefix + _escaped(given, "utf-8")
    if not request.query:
        return path
    return f"{path}{'&' if '?' in path else '?'}{_encoded(tuple(request.query.items()))}"


def redirect_target(server: str, target: str, location: str) -> str:
    """Resolve the `Location` of a response to `target`. Raise `TransportError` if it is on another server."""
    try:
        ours, theirs = urlsplit(server), urlsplit(urljoin(server + target, location))
        origins = {(url.scheme, url.hostname, url.port or _DEFAULT_PORTS.get(url.scheme)) for url in (ours, theirs)}
    except ValueError:
        raise TransportError(f"the API server at {server} redirects to an invalid URL") from None
    if len(origins) > 1:
        # The rest of the URL is not shown, because the address of a login page may contain secrets.
        other = f"{theirs.scheme}://{theirs.netloc.rpartition('@')[2]}"
        raise TransportError(
            f"the API server at {server} redirects to another server, {other}, and credentials are not sent there; "
            "check the kubeconfig's server"
        )
    # Headers are decoded as Latin-1, so encoding as Latin-1 restores the bytes that the server sent.
    return _escaped((theirs.path or "/") + (f"?{theirs.query}" if theirs.query else ""), "latin-1")


def _escaped(text: str, encoding: str) -> str:
    return _NEEDS_ESCAPING.sub(lambda found: quote(found[0], encoding=encoding, errors="replace"), text)


@functools.lru_cache(64)  # most of a controller's writes have the same query
def _encoded(query: tuple[tuple[str, str], ...]) -> str:
    return urlencode(query, errors="surrogateescape")
