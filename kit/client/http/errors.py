"""Turns the exceptions of urllib3 and of sockets into a `TransportError` that says what to check."""

import http.client
import re
import ssl

from urllib3 import exceptions

from kit.runtime import TransportError

SEND_ERRORS = (OSError, exceptions.HTTPError)
# `http.client` raises the other two for a chunk size or a `Content-Length` that is negative or too large.
READ_ERRORS = (*SEND_ERRORS, ValueError, OverflowError)


def root_cause(error: BaseException, *, connected: bool) -> BaseException:
    """Remove urllib3's wrappers. `connected` says whether the connection to the API server had been established."""
    # urllib3 also blames the proxy when the API server drops a connection that goes through the proxy.
    if isinstance(error, exceptions.ProxyError) and connected:
        error = error.original_error
    if isinstance(error, exceptions.ProtocolError | exceptions.SSLError):
        return next((each for each in error.args if isinstance(each, BaseException)), error)
    return error


def is_about_certificates(cause: BaseException) -> bool:
    return isinstance(cause, ssl.SSLError) and re.search("CERTIFICATE|UNKNOWN_CA", str(cause)) is not None


def transport_error(cause: BaseException, server: str) -> TransportError:
    """`cause` is a result of `root_cause`."""
    if isinstance(cause, ssl.SSLError | exceptions.SSLError):
        problem, remedy = str(cause), "the kubeconfig's server and certificates"
    elif isinstance(cause, exceptions.NewConnectionError):
        problem = getattr(cause.__cause__, "strerror", None) or "no connection"
        remedy = "that it is running and that the kubeconfig's server is right"
    elif isinstance(cause, TimeoutError | exceptions.TimeoutError):
        problem, remedy = "no answer in time", "the network and the kubeconfig's server"
    elif isinstance(cause, exceptions.ProxyError):
        problem, remedy = f"the proxy failed: {cause.original_error}", "the proxy settings"
    elif isinstance(cause, exceptions.DecodeError):
        problem, remedy = "its reply cannot be decompressed", "any proxy, or set disable-compression in the kubeconfig"
    elif isinstance(cause, OSError | http.client.IncompleteRead | exceptions.ProtocolError):
        return _lost_connection(server)
    elif isinstance(cause, http.client.HTTPException) or not isinstance(cause, exceptions.HTTPError):
        return _lost_connection(server, f" (its reply is not valid HTTP: {type(cause).__name__})")
    else:
        problem, remedy = type(cause).__name__, "the proxy settings and the kubeconfig's server"
    return TransportError(f"cannot reach the API server at {server}: {problem}; check {remedy}")


def _lost_connection(server: str, detail: str = "") -> TransportError:
    hint = "; should the kubeconfig's server start with https?" if server.startswith("http:") else ""
    return TransportError(f"lost the connection to the API server at {server}{detail}{hint}", dropped=True)
