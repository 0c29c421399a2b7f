"""Builds the TLS context, proxy settings and authentication headers from a kubeconfig's cluster and user."""

import base64
import ipaddress
import math
import os
import re
import ssl
from dataclasses import dataclass, field
from urllib.parse import quote, urlsplit

import msgspec

from kit.client.auth.exec_plugin import ExecCredentialStatus, run_plugin
from kit.client.auth.kubeconfig import FILE_FIELDS, KubeconfigEntry, Profile, is_url
from kit.runtime import ConfigError
from kit.runtime.key_files import private_file

_OWN_CREDENTIALS = {"token", "tokenFile", "username", "client-certificate", "client-certificate-data"}


@dataclass(frozen=True)
class ConnectionSettings:
    """Everything that a connection depends on. When these settings change, new connections are needed."""

    server: str
    server_name: str | None
    insecure: bool
    compression: bool
    no_proxy: str
    proxy: str | None = field(repr=False)
    authority: bytes = field(repr=False)
    certificate: bytes = field(repr=False)  # the client certificate and its key, as PEM
    tls: ssl.SSLContext = field(compare=False, repr=False)


@dataclass(frozen=True)
class Login:
    """The connection settings and the headers that authenticate a request.

    `expires` is in seconds since the epoch. `from_files` is true if a token or certificate was read from a file, which
    may be rotated at any time.
    """

    settings: ConnectionSettings
    headers: tuple[tuple[str, str], ...] = field(repr=False)
    expires: float = field(compare=False)
    from_files: bool = field(compare=False)


class _Impersonation(msgspec.Struct, rename=lambda name: name.strip("_").replace("_", "-")):
    as_: str = ""
    as_uid: str = ""
    as_groups: list[str] = []
    as_user_extra: dict[str, list[str]] = {}


def load_login(profile: Profile) -> Login:
    """Read the profile's files and run its exec plugin. Raise `ConfigError` if the result cannot be used."""
    cluster, user = profile.cluster, profile.user
    if profile.server.lower().startswith("http:"):
        # Like kubectl, send no credentials over a connection without TLS.
        user = user._replace(content={name: value for name, value in user.content.items() if name.startswith("as")})
    authority = _content(cluster, "certificate-authority")
    insecure = cluster.content.get("insecure-skip-tls-verify", False)
    if insecure and authority:
        raise cluster.error("insecure-skip-tls-verify cannot be combined with a certificate-authority")
    by_plugin = "exec" in user.content and not _OWN_CREDENTIALS & user.content.keys()
    if by_plugin:
        issued = run_plugin(user, cluster, authority)
        pair = [(pem or "").encode() for pem in (issued.client_certificate_data, issued.client_key_data)]
    else:
        issued = ExecCredentialStatus(_token(user))
        pair = [_content(user, "client-certificate"), _content(user, "client-key")]
    certificate = b"\n".join(pair) if pair[0] else b""
    tls = _tls_context(cluster, authority, insecure)
    _load_client_certificate(tls, user, certificate)
    proxy, no_proxy = _proxy(profile)
    server_name = cluster.content.get("tls-server-name")
    compression = not cluster.content.get("disable-compression", False)
    return Login(
        ConnectionSettings(
            profile.server, server_name, insecure, compression, no_proxy, proxy, authority, certificate, tls
        ),
        (*_authorization(user, issued.token), *_impersonation(user)),
        issued.expiration_timestamp.timestamp() if issued.expiration_timestamp else math.inf,
        from_files=not by_plugin and any(name in cluster.content or name in user.content for name in FILE_FIELDS),
    )


def _content(entry: KubeconfigEntry, name: str) -> bytes:
    """Return the decoded field `<name>-data`, or else the content of the file that the field `name` points to."""
    if inline := entry.content.get(f"{name}-data"):
        try:
            return base64.b64decode("".join(inline.split()), validate=True)
        except ValueError:
            raise entry.error(f"{name}-data is not base64") from None
    if name not in entry.content:
        return b""
    path = entry.folder / entry.content[name]
    # A user may have pasted the key or token where its path belongs, so errors do not show these two paths.
    shown = f"its file (relative to {entry.folder})" if name in ("client-key", "tokenFile") else repr(str(path)[:300])
    try:
        found: bytes = path.read_bytes().strip()
    except (OSError, ValueError) as error:
        raise entry.error(f"{name}: cannot read {shown}: {getattr(error, 'strerror', 'not a path')}") from None
    if not found:
        raise entry.error(f"{name}: {shown} is empty")
    return found


def _token(user: KubeconfigEntry) -> str | None:
    if provider := user.content.get("auth-provider"):
        match provider:
            case {"name": "oidc", "config": {"id-token": str(issued)}}:
                return issued
        raise user.error("auth-provider is supported only as oidc with an id-token; use an exec plugin")
    token: str = user.content.get("token", "")
    try:
        return _content(user, "tokenFile").decode("latin-1") or token
    except ConfigError:
        if token:
            return token
        raise


def _authorization(user: KubeconfigEntry, token: str | None) -> list[tuple[str, str]]:
    if token := (token or "").strip():
        if not (token.isascii() and token.isprintable()):
            raise user.error("the token has a line break or another character that a header cannot carry")
        return [("Authorization", f"Bearer {token}")]
    if "username" in user.content:
        pair = f"{user.content['username']}:{user.content.get('password', '')}"
        return [("Authorization", f"Basic {base64.b64encode(pair.encode()).decode()}")]
    return []


def _impersonation(user: KubeconfigEntry) -> list[tuple[str, str]]:
    try:
        other = msgspec.convert(user.content, _Impersonation)
    except msgspec.ValidationError as error:
        raise user.error(str(error)) from None
    headers = [("Impersonate-Uid", other.as_uid)] if other.as_uid else []
    headers += [("Impersonate-Group", group) for group in other.as_groups]
    for key, values in other.as_user_extra.items():
        headers += [(f"Impersonate-Extra-{quote(key, safe='')}", value) for value in values]
    if not other.as_:
        if headers:
            raise user.error("as-uid, as-groups and as-user-extra need a user under as")
        return []
    headers.append(("Impersonate-User", other.as_))
    if not all(value.isprintable() for _, value in headers):
        raise user.error("an impersonated name has a character that a header cannot carry")
    # Headers are encoded as Latin-1 when they are sent, so this makes the server receive UTF-8.
    return [(name, value.encode().decode("latin-1")) for name, value in headers]


def _tls_context(cluster: KubeconfigEntry, authority: bytes, insecure: bool) -> ssl.SSLContext:
    """Return a TLS context that verifies the server as Go does.

    From Python 3.13 on, the default context is stricter and refuses the certificates of many older clusters.
    """
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    tls.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
    tls.hostname_checks_common_name = False
    if insecure:
        tls.check_hostname, tls.verify_mode = False, ssl.CERT_NONE
    elif not authority:
        tls.load_default_certs()
    else:
        try:
            tls.load_verify_locations(cadata=authority.decode("ascii", errors="ignore"))
        except (OSError, ValueError):
            raise cluster.error("certificate-authority is not a PEM certificate") from None
    return tls


def _load_client_certificate(tls: ssl.SSLContext, user: KubeconfigEntry, certificate: bytes) -> None:
    if not certificate:
        return
    try:
        with private_file(certificate + b"\n") as file:
            tls.load_cert_chain(file, password="")
    except ssl.SSLError:
        raise user.error("the client certificate and key are not a matching, unencrypted PEM pair") from None
    except OSError as error:
        raise user.error(f"a client certificate needs a writable temporary folder: {error.strerror}") from None


def _proxy(profile: Profile) -> tuple[str | None, str]:
    """Return the proxy's URL and the hosts that bypass the proxy.

    As in Go, no environment variable overrides `proxy-url`, and `$ALL_PROXY` is not read.
    """
    server = urlsplit(profile.server)
    if proxy := profile.cluster.content.get("proxy-url"):
        source, no_proxy = "proxy-url", ""
    elif (proxy := _variable(f"{server.scheme}_proxy")) and not _is_loopback(server.hostname or ""):
        source, no_proxy = f"${server.scheme.upper()}_PROXY", _variable("no_proxy").replace("*.", ".")
        no_proxy = no_proxy if server.port else re.sub(r":443\b", "", no_proxy)
        proxy = proxy if "://" in proxy else f"http://{proxy}"
    else:
        return None, ""
    if not is_url(proxy, ("http", "https", "socks5", "socks5h")):
        raise profile.cluster.error(f"{source} must be an http, https or socks5 URL")
    return proxy.replace("socks5:", "socks5h:", 1), no_proxy  # as in Go, the proxy resolves host names


def _variable(name: str) -> str:
    return os.environ.get(name.upper()) or os.environ.get(name, "")


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
