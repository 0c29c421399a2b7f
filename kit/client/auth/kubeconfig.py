"""Finds the cluster and the user, in kubeconfig files or in a pod's service account, by kubectl's rules.

The official client's loader is not used, for two reasons. When it merges files it takes the last `current-context`,
where kubectl takes the first. Its errors also quote whole entries, including their tokens.
"""

import contextlib
import logging
import os
import re
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlsplit

from kit.files.parsing import parse
from kit.objects.codec import Json
from kit.runtime import ConfigError

log = logging.getLogger(__name__)

SERVICE_ACCOUNT = Path("/var/run/secrets/kubernetes.io/serviceaccount")
DEFAULT_NAMESPACE = "default"
FILE_FIELDS = ("certificate-authority", "client-certificate", "client-key", "tokenFile")
_TEXT_FIELDS = (
    *FILE_FIELDS,
    *("cluster", "user", "namespace", "server", "proxy-url", "tls-server-name", "certificate-authority-data"),
    *("client-certificate-data", "client-key-data", "token", "username", "password", "as", "as-uid"),
)
_BOOLEAN_FIELDS = ("insecure-skip-tls-verify", "disable-compression")


class KubeconfigEntry(NamedTuple):
    """One cluster, context or user of a kubeconfig.

    `where` names the entry in error messages. File paths in `content` are relative to `folder`.
    """

    where: str
    folder: Path
    content: Json

    def error(self, problem: str) -> ConfigError:
        return ConfigError(f"{self.where}: {problem}")

    def __repr__(self) -> str:
        return self.where


class Profile(NamedTuple):
    """The cluster, user and namespace of the chosen context. `files` is empty for the in-cluster configuration."""

    cluster: KubeconfigEntry
    user: KubeconfigEntry
    namespace: str
    files: tuple[Path, ...] = ()
    context: str = ""

    @property
    def server(self) -> str:
        return str(self.cluster.content["server"]).strip().rstrip("/")

    def reread(self) -> "Profile":
        """Read the same context from the files again. Keep this profile if that fails or the server has changed."""
        with contextlib.suppress(ConfigError):
            if self.files and (fresh := _from_files(self.files, self.context)).server == self.server:
                return fresh
        return self


class _NoServerError(ConfigError):
    """The kubeconfig names no server, and nothing in it keeps kubectl from using a pod's service account instead.

    `namespace` is the context's. `ignores_entries` is true if the kubeconfig mentions a cluster or a user.
    """

    def __init__(self, message: str, namespace: str = "", ignores_entries: bool = False) -> None:
        super().__init__(message)
        self.namespace = namespace
        self.ignores_entries = ignores_entries


def find_profile(path: str | os.PathLike[str] | None, context: str | None) -> Profile:
    """Load `path`, or else `$KUBECONFIG`, or else `~/.kube/config`.

    In a pod, use the service account if there is no kubeconfig or if the kubeconfig names no server.
    """
    # `Path.expanduser` would raise if the user has no home directory.
    if path is not None:
        files: tuple[Path, ...] = (Path(os.path.expanduser(path)),)  # noqa: PTH111
    else:
        listed = os.environ.get("KUBECONFIG") or os.path.expanduser("~/.kube/config")  # noqa: PTH111
        files = tuple(Path(each) for each in listed.split(os.pathsep) if each and os.path.exists(each))  # noqa: PTH110
        if _pod_server() and not context and not any(map(_read, files)):
            return _in_cluster(f"no kubeconfig at {listed}")
        if not files:
            raise ConfigError(f"no kubeconfig: {listed} does not exist; pass a file or set KUBECONFIG")
    try:
        return _from_files(files, context)
    except _NoServerError as error:
        if not (_pod_server() and os.path.isfile(SERVICE_ACCOUNT / "token")):  # noqa: PTH113 (it never raises)
            raise ConfigError(str(error)) from None
        if error.ignores_entries:
            log.warning("%s; using the pod's own cluster and service account instead, as kubectl does", error)
        return _in_cluster(str(error), error.namespace)


def _in_cluster(why: str, namespace: str = "") -> Profile:
    where = f"{why}, and the pod's service account is unusable"
    cluster = KubeconfigEntry(where, SERVICE_ACCOUNT, {"server": _pod_server(), "certificate-authority": "ca.crt"})
    user = KubeconfigEntry(where, SERVICE_ACCOUNT, {"tokenFile": "token"})
    return Profile(_with_server(cluster), user, namespace or _pod_namespace())


def _pod_server() -> str | None:
    host, port = os.environ.get("KUBERNETES_SERVICE_HOST"), os.environ.get("KUBERNETES_SERVICE_PORT")
    if not (host and port):
        return None
    return f"https://[{host}]:{port}" if ":" in host else f"https://{host}:{port}"


def _pod_namespace() -> str:
    with contextlib.suppress(OSError, ValueError):
        return (SERVICE_ACCOUNT / "namespace").read_text().strip() or DEFAULT_NAMESPACE
    return DEFAULT_NAMESPACE


def _from_files(files: tuple[Path, ...], context_name: str | None) -> Profile:
    merged = _MergedFiles(files)
    chosen = context_name or merged.current_context
    if not chosen:
        problem = f"{merged.where}: current-context is not set, and no context was given"
        raise _NoServerError(problem, ignores_entries=merged.has_clusters_or_users)
    context = merged.require("context", chosen)
    cluster = _with_server(_cluster_of(context, merged))
    user = merged.require("user", context.content["user"]) if "user" in context.content else None
    namespace = context.content.get("namespace") or _pod_namespace()
    absolute = tuple(file.absolute() for file in files)
    return Profile(cluster, user or context._replace(content={}), namespace, absolute, chosen)


def _cluster_of(context: KubeconfigEntry, merged: "_MergedFiles") -> KubeconfigEntry:
    """Return the context's cluster, or raise if the context leads to no server."""
    name = context.content.get("cluster")
    cluster = merged.find("cluster", name)
    if cluster and "server" in cluster.content:
        return cluster
    if cluster:
        error = cluster.error("server is not set")
    else:
        error = merged.missing("cluster", name) if name else context.error("cluster is not set")
    # kubectl uses the service account only if the result equals its default configuration. That default has no TLS, so
    # credentials and certificates make no difference. Impersonation, a proxy and the compression setting do.
    user = merged.find("user", context.content.get("user"))
    settings = (cluster.content if cluster else {}) | (user.content if user else {})
    if any(settings.get(field) for field in ("as", "proxy-url", "disable-compression")):
        raise error
    ignores_entries = bool(name) or "user" in context.content or merged.has_clusters_or_users
    raise _NoServerError(str(error), context.content.get("namespace", ""), ignores_entries)


class _MergedFiles:
    """Several kubeconfig files as one. The first file to set `current-context` or to define a name wins."""

    def __init__(self, files: tuple[Path, ...]) -> None:
        self._documents = {file: _read(file) for file in files}
        self.where = f"kubeconfig {os.pathsep.join(map(str, files))}"

    @property
    def current_context(self) -> str:
        return str(next(filter(None, (each.get("current-context") for each in self._documents.values())), ""))

    @property
    def has_clusters_or_users(self) -> bool:
        return bool(self._section("cluster") or self._section("user"))

    def find(self, section: str, name: str | None) -> KubeconfigEntry | None:
        return next((_checked(entry) for entry_name, entry in self._section(section) if entry_name == name), None)

    def require(self, section: str, name: str) -> KubeconfigEntry:
        if (entry := self.find(section, name)) is None:
            raise self.missing(section, name)
        return entry

    def missing(self, section: str, name: str) -> ConfigError:
        known = ", ".join(repr(entry_name) for entry_name, _ in self._section(section)) or "none"
        return ConfigError(f"{self.where}: there is no {section} {name!r} (it has {known})")

    def _section(self, section: str) -> list[tuple[str, KubeconfigEntry]]:
        return [each for file, document in self._documents.items() for each in _entries(file, document, section)]


def _read(file: Path) -> Json:
    try:
        document = next((each.value for each in parse(file.read_bytes(), f"kubeconfig {file}")), None)
    except OSError as error:
        raise ConfigError(f"kubeconfig {file}: {error.strerror}") from None
    except ValueError as error:
        raise ConfigError(str(error)) from None
    if not isinstance(document, dict | None):
        raise ConfigError(f"kubeconfig {file}: expected a map with clusters, contexts and users")
    return document or {}


def _entries(file: Path, document: Json, section: str) -> list[tuple[str, KubeconfigEntry]]:
    listed = document.get(f"{section}s") or []
    if not isinstance(listed, list):
        raise ConfigError(f"kubeconfig {file}: {section}s must be a list")
    found = []
    for index, each in enumerate(listed):
        if each is None:
            continue
        if not isinstance(each, dict) or not isinstance(each.get(section) or {}, dict):
            raise ConfigError(f"kubeconfig {file}: {section}s[{index}] must have a name, and a map under {section}")
        name = str(each.get("name", ""))
        where = f"kubeconfig {file}: {section} {name!r}"
        found.append((name, KubeconfigEntry(where, file.absolute().parent, each.get(section) or {})))
    return found


def _checked(entry: KubeconfigEntry) -> KubeconfigEntry:
    """Check the types of the entry's fields, and return the entry without its empty fields."""
    content = {name: value for name, value in entry.content.items() if value not in (None, "")}
    for name in _TEXT_FIELDS:
        if not isinstance(content.get(name, ""), str):
            raise entry.error(f"{name} must be a string")
    for name in _BOOLEAN_FIELDS:
        if not isinstance(content.get(name, False), bool):
            raise entry.error(f"{name} must be true or false, without quotes")
    return entry._replace(content=content)


def _with_server(cluster: KubeconfigEntry) -> KubeconfigEntry:
    server = cluster.content.get("server", "").strip()
    if not server:
        raise cluster.error("server is not set")
    if not is_url(server, ("http", "https")):
        raise cluster.error("server must be a URL such as https://host:6443")
    if not re.fullmatch(r"([\w:-]{1,63}+(\.|$))*", cluster.content.get("tls-server-name", "")):
        raise cluster.error("tls-server-name must be a host's name")
    return cluster


def is_url(text: str, schemes: tuple[str, ...]) -> bool:
    try:
        url = urlsplit(text)
        return url.scheme in schemes and bool(url.hostname) and url.port != 0 and " " not in text
    except ValueError:
        return False
