"""Finds the cluster and the credentials, in kubeconfig files or in a pod's service account.

Files are merged and checked here, and the official loader gets just the chosen entries: its own merge takes the last
`current-context` where kubectl takes the first, and its errors quote whole entries, tokens included.
"""

import ipaddress
import logging
import os
import ssl
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import urlsplit

import yaml
from kubernetes.client import Configuration
from kubernetes.config import load_incluster_config
from kubernetes.config.kube_config import KubeConfigLoader

from kit.objects.codec import Json
from kit.runtime import ConfigError

_FILE_FIELDS = {
    "certificate-authority": "certificate-authority-data",
    "client-certificate": "client-certificate-data",
    "client-key": "client-key-data",
    "tokenFile": "token",
}
_TEXT_FIELDS = {*_FILE_FIELDS, *_FILE_FIELDS.values(), "server", "cluster", "user", "proxy-url", "tls-server-name"}


class _Entry(NamedTuple):
    file: Path
    section: str
    name: str
    content: Json

    def error(self, problem: str) -> ConfigError:
        return ConfigError(f"kubeconfig {self.file}: {self.section} {self.name!r}: {problem}")


def load_configuration(path: str | os.PathLike[str] | None, context: str | None) -> Any:
    """From `path`, else `$KUBECONFIG`, else `~/.kube/config`, else the service account."""
    if path is not None:
        return _from_files([Path(os.path.expanduser(path))], context)  # noqa: PTH111 (Path's raises without a home)
    listed = os.environ.get("KUBECONFIG") or os.path.expanduser("~/.kube/config")  # noqa: PTH111
    if files := [Path(each) for each in listed.split(os.pathsep) if each and os.path.exists(each)]:  # noqa: PTH110
        return _from_files(files, context)
    if context or "KUBERNETES_SERVICE_HOST" not in os.environ:
        raise ConfigError(f"no kubeconfig: {listed} does not exist; pass a file or set KUBECONFIG")
    configuration = Configuration()
    try:
        load_incluster_config(client_configuration=configuration)
    except Exception as error:
        raise ConfigError(f"no kubeconfig at {listed}, and the pod's service account is unusable: {error}") from None
    return configuration


def _from_files(files: list[Path], context_name: str | None) -> Any:
    documents = {file: _read(file) for file in files}
    shown = os.pathsep.join(map(str, files))

    def find(section: str, name: object) -> _Entry:
        entries = [entry for file, document in documents.items() for entry in _entries(file, document, section)]
        for entry in entries:
            if entry.name == str(name):
                return _checked(entry)
        known = ", ".join(repr(entry.name) for entry in entries) or "none"
        raise ConfigError(f"kubeconfig {shown}: there is no {section} {name!r} (it has {known})")

    chosen = context_name or next(filter(None, (each.get("current-context") for each in documents.values())), None)
    if not chosen:
        raise ConfigError(f"kubeconfig {shown}: current-context is not set, and no context was given")
    context = find("context", chosen)
    if "cluster" not in context.content:
        raise context.error("cluster is not set")
    cluster = find("cluster", context.content["cluster"])
    anonymous = _Entry(context.file, "user", "", {})
    user = find("user", context.content["user"]) if "user" in context.content else anonymous
    return _configure(cluster, user)


def _read(file: Path) -> Json:
    try:
        document = yaml.load(file.read_bytes(), getattr(yaml, "CSafeLoader", yaml.SafeLoader))
    except OSError as error:
        raise ConfigError(f"kubeconfig {file}: {error.strerror}") from None
    except yaml.MarkedYAMLError as error:
        # The error's own text would quote the line, which may hold a token.
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise ConfigError(f"kubeconfig {file}{line}: not valid YAML: {error.problem}") from None
    except (yaml.YAMLError, ValueError) as error:
        raise ConfigError(f"kubeconfig {file}: not valid YAML: {str(error).splitlines()[0]}") from None
    if not isinstance(document, dict | None):
        raise ConfigError(f"kubeconfig {file}: expected a map with clusters, contexts and users")
    return document or {}


def _entries(file: Path, document: Json, section: str) -> list[_Entry]:
    listed = document.get(f"{section}s") or []
    if not isinstance(listed, list):
        raise ConfigError(f"kubeconfig {file}: {section}s must be a list")
    for index, each in enumerate(listed):
        if not isinstance(each, dict) or "name" not in each or not isinstance(each.get(section) or {}, dict):
            raise ConfigError(f"kubeconfig {file}: {section}s[{index}] must have a name, and a map under {section}")
    return [_Entry(file, section, str(each["name"]), each.get(section) or {}) for each in listed]


def _checked(entry: _Entry) -> _Entry:
    """The entry without its empty fields, and with its paths made absolute."""
    content = {name: value for name, value in entry.content.items() if value not in (None, "")}
    for name in sorted(_TEXT_FIELDS & content.keys()):
        if not isinstance(content[name], str):
            raise entry.error(f"{name} must be a string")
    if not isinstance(content.get("insecure-skip-tls-verify", False), bool):
        raise entry.error("insecure-skip-tls-verify must be true or false, without quotes")
    for name, inline in _FILE_FIELDS.items():
        if name in content and inline not in content:
            content[name] = str(entry.file.absolute().parent / content[name])
            if not os.access(content[name], os.R_OK):
                raise entry.error(f"{name}: cannot read {content[name]}")
    return entry._replace(content=content)


def _configure(cluster: _Entry, user: _Entry) -> Any:
    cluster.content["server"] = _server(cluster)
    if impersonation := sorted({"as", "as-uid", "as-groups", "as-user-extra"} & user.content.keys()):
        # Ignoring it would act with more rights than the file asks for.
        raise user.error(f"impersonation ({impersonation[0]}) is not supported")
    chosen = {
        "current-context": "chosen",
        "contexts": [{"name": "chosen", "context": {"cluster": "chosen", "user": "chosen"}}],
        "clusters": [{"name": "chosen", "cluster": cluster.content}],
        "users": [{"name": "chosen", "user": user.content}],
    }
    configuration = Configuration()
    try:
        with _loader_complaints() as complaints:
            KubeConfigLoader(chosen, config_base_path=str(user.file.absolute().parent)).load_and_set(configuration)
    except Exception as error:
        raise user.error(f"its credentials or its cluster's cannot be loaded ({type(error).__name__})") from None
    token = configuration.api_key.get("BearerToken", "").strip()
    if "exec" in user.content and not token and not configuration.cert_file:
        raise user.error(f"the exec plugin gave neither a token nor a certificate: {'; '.join(complaints)}")
    if not (token.isascii() and token.isprintable()):
        raise user.error("the token has a line break or another character that a header cannot carry")
    _check_certificates(configuration, cluster, user)
    if "proxy-url" not in cluster.content and _is_loopback(urlsplit(configuration.host).hostname):
        configuration.proxy = None  # as in Go, the environment's proxy is not for this machine
    return configuration


@contextmanager
def _loader_complaints() -> Iterator[list[str]]:
    """The loader does not raise when a plugin fails. It logs on the root logger, and configures that if nobody has."""
    complaints: list[str] = []

    def take(record: logging.LogRecord) -> bool:
        if record.module == "kube_config":
            complaints.append(" ".join(record.getMessage().split()))
        return record.module != "kube_config"

    placeholder = logging.NullHandler()
    logging.root.addHandler(placeholder)
    logging.root.addFilter(take)
    try:
        yield complaints
    finally:
        logging.root.removeFilter(take)
        logging.root.removeHandler(placeholder)


def _server(cluster: _Entry) -> str:
    server = cluster.content.get("server", "").strip()
    if not server:
        raise cluster.error("server is not set")
    try:
        url = urlsplit(server)
        if url.scheme in ("http", "https") and url.hostname and url.port != 0 and " " not in server:
            return str(server)
    except ValueError:
        pass
    raise cluster.error("server must be a URL such as https://host:6443")


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def _check_certificates(configuration: Any, cluster: _Entry, user: _Entry) -> None:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    try:
        if configuration.ssl_ca_cert:
            context.load_verify_locations(configuration.ssl_ca_cert)
    except OSError:
        raise cluster.error("certificate-authority is not a PEM certificate") from None
    try:
        if configuration.cert_file:
            context.load_cert_chain(configuration.cert_file, configuration.key_file, password="")
    except OSError:
        raise user.error("client-certificate and client-key are not a matching, unencrypted PEM pair") from None
