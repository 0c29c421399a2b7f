"""Finds the cluster and the user, in kubeconfig files or in a pod's service account, by kubectl's rules.

The official client's loader is not used, for two reasons. When it merges files it takes the last `current-context`,
where kubectl takes the first. Its errors also quote whole entries, including their tokens.
"""

import contextlib
import os
import re
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlsplit

from kit.files.parsing import parse
from kit.objects.codec import Json
from kit.runtime import ConfigError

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


def find_profile(path: str | os.PathLike[str] | None, context: str | None) -> Profile:
    """Load the first that is available of `path`, `$KUBECONFIG`, `~/.kube/config` and the pod's service account."""
    if path is not None:
        # `Path.expanduser` would raise if the user has no home directory.
        return _from_files((Path(os.path.expanduser(path)),), context)  # noqa: PTH111
    listed = os.environ.get("KUBECONFIG") or os.path.expanduser("~/.kube/config")  # noqa: PTH111
    files = tuple(Path(each) for each in listed.split(os.pathsep) if each and os.path.exists(each))  # noqa: PTH110
    host, port = os.environ.get("KUBERNETES_SERVICE_HOST", ""), os.environ.get("KUBERNETES_SERVICE_PORT")
    if context or not (host and port) or any(map(_read, files)):
        if files:
            return _from_files(files, context)
        raise ConfigError(f"no kubeconfig: {listed} does not exist; pass a file or set KUBECONFIG")
    where = f"no kubeconfig at {listed}, and the pod's service account is unusable"
    server = f"https://[{host}]:{port}" if ":" in host else f"https://{host}:{port}"
    cluster = _with_server(
        KubeconfigEntry(where, SERVICE_ACCOUNT, {"server": server, "certificate-authority": "ca.crt"})
    )
    return Profile(cluster, KubeconfigEntry(where, SERVICE_ACCOUNT, {"tokenFile": "token"}), _pod_namespace())


def _pod_namespace() -> str:
    with contextlib.suppress(OSError, ValueError):
        return (SERVICE_ACCOUNT / "namespace").read_text().strip() or DEFAULT_NAMESPACE
    return DEFAULT_NAMESPACE


def _from_files(files: tuple[Path, ...], context_name: str | None) -> Profile:
    documents = {file: _read(file) for file in files}
    shown = os.pathsep.join(map(str, files))

    def find(section: str, name: object) -> KubeconfigEntry:
        entries = [each for file, document in documents.items() for each in _entries(file, document, section)]
        for entry_name, entry in entries:
            if entry_name == str(name):
                return _checked(entry)
        known = ", ".join(repr(entry_name) for entry_name, _ in entries) or "none"
        raise ConfigError(f"kubeconfig {shown}: there is no {section} {name!r} (it has {known})")

    chosen = context_name or next(filter(None, (each.get("current-context") for each in documents.values())), None)
    if not chosen:
        raise ConfigError(f"kubeconfig {shown}: current-context is not set, and no context was given")
    context = find("context", chosen)
    if "cluster" not in context.content:
        raise context.error("cluster is not set")
    cluster = _with_server(find("cluster", context.content["cluster"]))
    user = find("user", context.content["user"]) if "user" in context.content else context._replace(content={})
    namespace = context.content.get("namespace") or _pod_namespace()
    return Profile(cluster, user, namespace, tuple(file.absolute() for file in files), str(chosen))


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
