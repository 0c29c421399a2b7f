"""Runs a kubeconfig's exec plugin as kubectl does.

The official client's runner is not used, because it has no time limit, changes the working directory, ignores
`interactiveMode` and hides failures.
"""

import base64
import contextlib
import logging
import os
import signal
import subprocess
import sys
import threading
from datetime import datetime
from typing import Annotated, Any, Literal

import msgspec

from kit.client.auth.kubeconfig import KubeconfigEntry
from kit.objects.codec import Json

log = logging.getLogger(__name__)

TIMEOUT = 60.0
_EXTENSION = "client.authentication.k8s.io/exec"
_SHARED = ("server", "tls-server-name", "insecure-skip-tls-verify", "proxy-url", "disable-compression")


class _ExecEnvVar(msgspec.Struct):
    name: Annotated[str, msgspec.Meta(pattern="^[^=]+$")]
    value: str | None = None


class _ExecConfig(msgspec.Struct, rename="camel"):
    api_version: Literal["client.authentication.k8s.io/v1", "client.authentication.k8s.io/v1beta1"]
    command: Annotated[str, msgspec.Meta(min_length=1)]
    args: list[str] | None = None
    env: list[_ExecEnvVar] | None = None
    install_hint: str | None = None
    provide_cluster_info: bool | None = None
    interactive_mode: Literal["Never", "IfAvailable", "Always", ""] | None = None


class ExecCredentialStatus(msgspec.Struct, rename="camel"):
    """The credentials that a plugin returns: a token, a client certificate with its key, or both."""

    token: str | None = None
    client_certificate_data: str | None = None
    client_key_data: str | None = None
    expiration_timestamp: Annotated[datetime, msgspec.Meta(tz=True)] | None = None


class _ExecCredential(msgspec.Struct, rename="camel"):
    api_version: str
    status: ExecCredentialStatus


def run_plugin(user: KubeconfigEntry, cluster: KubeconfigEntry, authority: bytes) -> ExecCredentialStatus:
    """Run the user's exec plugin and return its credentials. `authority` is the cluster's CA certificate.

    Errors never quote the plugin's standard output, because it may contain credentials.
    """
    try:
        plugin = msgspec.convert(user.content["exec"], _ExecConfig)
    except msgspec.ValidationError as error:
        raise user.error(f"exec: {error}") from None
    interactive = plugin.interactive_mode != "Never" and sys.stdin is not None and sys.stdin.isatty()
    if plugin.interactive_mode == "Always" and not interactive:
        raise user.error("the exec plugin has interactiveMode Always, and standard input is not a terminal")
    spec: Json = {"interactive": interactive}
    if plugin.provide_cluster_info:
        spec["cluster"] = _cluster_info(cluster, authority)
    request = {"apiVersion": plugin.api_version, "kind": "ExecCredential", "spec": spec}
    environment = os.environ | {each.name: each.value or "" for each in plugin.env or ()}
    environment["KUBERNETES_EXEC_INFO"] = msgspec.json.encode(request).decode()
    try:
        answer = msgspec.json.decode(_output(user, plugin, environment, interactive), type=_ExecCredential)
    except (msgspec.DecodeError, UnicodeError) as error:
        raise user.error(f"the exec plugin did not print an ExecCredential: {error}") from None
    if answer.api_version != plugin.api_version:
        raise user.error(f"the exec plugin answered in {answer.api_version!r}, and apiVersion is {plugin.api_version}")
    if not (answer.status.token or answer.status.client_certificate_data):
        raise user.error("the exec plugin gave neither a token nor a certificate")
    return answer.status


def _cluster_info(cluster: KubeconfigEntry, authority: bytes) -> Json:
    info: dict[str, Any] = {name: cluster.content[name] for name in _SHARED if name in cluster.content}
    if authority:
        info["certificate-authority-data"] = base64.b64encode(authority).decode()
    extensions = cluster.content.get("extensions")
    for each in extensions if isinstance(extensions, list) else ():
        if isinstance(each, dict) and each.get("name") == _EXTENSION:
            info["config"] = each.get("extension")
    return info


def _output(user: KubeconfigEntry, plugin: _ExecConfig, environment: dict[str, str], interactive: bool) -> bytes:
    """Run the plugin and return its standard output. An interactive plugin gets the terminal and has no time limit."""
    command = str(user.folder / plugin.command) if os.sep in plugin.command else plugin.command
    stderr = _StderrLogger(plugin.command)
    try:
        process = subprocess.Popen(
            [command, *(plugin.args or ())],
            env=environment,
            stdin=None if interactive else subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=None if interactive else stderr.pipe,
            start_new_session=not interactive,
        )
    except (OSError, ValueError) as error:
        cause = f"{getattr(error, 'strerror', None) or error}. {plugin.install_hint or ''}"
        raise user.error(f"the exec plugin {plugin.command} cannot be run: {' '.join(cause.split())}") from None
    finally:
        os.close(stderr.pipe)
    with process:
        try:
            output, _ = process.communicate(timeout=None if interactive else TIMEOUT)
        except subprocess.TimeoutExpired:
            raise user.error(f"the exec plugin {plugin.command} gave no answer in {TIMEOUT:g}s") from None
        finally:
            if process.returncode is None:
                with contextlib.suppress(ProcessLookupError):
                    if sys.platform == "win32" or interactive:  # it has no process group of its own
                        process.kill()
                    else:
                        os.killpg(process.pid, signal.SIGKILL)
    if process.returncode:
        raise user.error(f"the exec plugin {plugin.command} returned {process.returncode}. {stderr.last()}".strip())
    return output


class _StderrLogger:
    """Logs each line of a plugin's standard error as it arrives.

    Waiting for the end of the output would hide a login prompt, and a process that the plugin leaves running may keep
    the pipe open for a long time.
    """

    def __init__(self, command: str) -> None:
        reading, self.pipe = os.pipe()
        self._last = ""
        self._thread = threading.Thread(target=self._follow, args=(reading, command), name="exec-plugin", daemon=True)
        self._thread.start()

    def last(self) -> str:
        self._thread.join(1)
        return " ".join(self._last.split())

    def _follow(self, reading: int, command: str) -> None:
        with os.fdopen(reading, errors="replace") as lines:
            for line in filter(str.strip, lines):
                self._last = (self._last + line)[-500:]
                log.warning("%s says: %s", command, line.strip())
