"""Finds the clientConfigs that call this server, in a webhook configuration or a CRD, and sets their caBundle."""

import base64
import logging
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from typing import NamedTuple
from urllib.parse import urlsplit

from cryptography import x509

from kit.client import Client
from kit.client.core import fetch
from kit.client.editing import Editor, ObjectGoneError
from kit.manager.serving.names import service_name
from kit.manager.serving.shared_certificate.secret import FIELD_MANAGER
from kit.manager.serving.shared_certificate.signing import canonical_host, from_pem
from kit.objects import Object
from kit.objects.codec import Json
from kit.runtime import ConfigError

log = logging.getLogger(__name__)

KEPT_BY = "controller-kit/ca-bundle-from"  # its value is `<controller>/<the name of its Secret>`
_INJECTION = "cert-manager.io/inject-"  # how the annotations of cert-manager's CA injector begin


class ClientConfig(NamedTuple):
    pointer: str  # to it, as a JSON patch needs it
    host: str
    path: str
    ca_bundle: str

    @property
    def trusted(self) -> list[x509.Certificate]:
        return from_pem(base64.b64decode(self.ca_bundle))


class BundleHolder:
    """One webhook configuration or CRD, which should call each of `paths`.

    A clientConfig with another path, or with a Service in another namespace, is for another server and is left alone.
    `owner` is the name of this controller, and `secret` is the name of its Secret.
    """

    def __init__(self, client: Client, obj: Object, paths: Collection[str], owner: str, secret: str) -> None:
        self.obj = obj  # it only says which object is meant
        self._client = client
        self._paths = paths
        self._owner = owner
        self._mark = f"{owner}/{secret}"
        self._live: Object | None = None

    def read(self) -> None:
        self._live = None  # a failed read must not leave an earlier state behind
        live = fetch(self._client, self.obj)
        try:
            configs = list(self._ours(live)) if live else []
        except ValueError as error:
            raise ConfigError(f"{live} has a clientConfig whose URL no certificate can be made for: {error}") from None
        if live and configs:
            self._require_no_other_writer(live, configs)
        self._live = live

    @property
    def configs(self) -> list[ClientConfig]:
        """Those that call this server, as of the last `read`."""
        return list(self._ours(self._live)) if self._live else []

    @property
    def warning(self) -> str | None:
        """Why the API server does not call some of the paths."""
        missing = ", ".join(sorted(set(self._paths) - {each.path for each in self.configs}))
        if not missing:
            return None
        if self._live is None:
            return f"{self.obj} does not exist, so the API server does not call {missing}"
        return f"{self.obj} does not call {missing} at a URL, or at a Service in the namespace {self._client.namespace}"

    def trusts(self, ca_bundle: str) -> bool:
        return all(each.ca_bundle == ca_bundle for each in self.configs)

    def write(self, ca_bundle: str, is_current: Callable[[], bool]) -> bool:
        """Returns whether it wrote.

        `is_current` says whether the Secret still has this bundle. It is asked after the object was read, and the write
        has the object's version as a precondition. A slow replica can therefore never overwrite a newer bundle.
        """

        def patch(live: Object) -> Object | None:
            stale = [each for each in self._ours(live) if each.ca_bundle != ca_bundle]
            if not stale or not is_current():
                return None
            self._require_no_other_writer(live, stale)
            if (earlier := live.annotations.get(KEPT_BY, self._mark)) != self._mark:
                log.warning(
                    "replacing the caBundle of %s, which came from %s. If that controller still runs with that Secret, "
                    "stop it, because only one can keep a caBundle",
                    live,
                    earlier,
                )
            edits: list[Json] = [{"op": "replace", "path": "/metadata/resourceVersion", "value": live.resource_version}]
            edits += [{"op": "add", "path": f"{each.pointer}/caBundle", "value": ca_bundle} for each in stale]
            edits += [
                {"op": "add", "path": "/metadata/annotations", "value": {**live.annotations, KEPT_BY: self._mark}}
            ]
            return self._client.patch(live, edits, type="json", field_manager=FIELD_MANAGER)

        if self._live is None:
            return False
        editor = Editor(self._client, self._live)
        with suppress(ObjectGoneError):
            editor.edit(patch)
        self._live = editor.obj
        return editor.changed

    def _require_no_other_writer(self, live: Object, configs: list[ClientConfig]) -> None:
        """Of two controllers, the one whose Service is called wins. If the name does not tell, the first one wins."""
        for name in live.annotations:
            if name.startswith(_INJECTION):
                raise ConfigError(f"cert-manager writes the caBundle of {live}; remove its annotation {name}")
        keeper = live.annotations.get(KEPT_BY, self._mark).partition("/")[0]
        own_host = f"{service_name(self._owner)}.{self._client.namespace}.svc"
        if keeper != self._owner and any(each.host != own_host for each in configs):
            raise ConfigError(
                f"{keeper} keeps the caBundle of {live}, and only one controller can serve its webhook; "
                f"if {keeper} no longer does, remove the annotation {KEPT_BY}"
            )

    def _ours(self, live: Object) -> Iterator[ClientConfig]:
        for pointer, config in _client_configs(live):
            if service := config.get("service"):
                if service["namespace"] != self._client.namespace:
                    continue
                host, path = f"{service['name']}.{service['namespace']}.svc", service.get("path") or "/"
            else:
                url = urlsplit(config.get("url") or "")
                host, path = url.hostname or "", url.path or "/"
            if path in self._paths:
                yield ClientConfig(pointer, canonical_host(host), path, config.get("caBundle") or "")


def _client_configs(live: Object) -> Iterator[tuple[str, Json]]:
    for number, webhook in enumerate(live.get("webhooks") or ()):
        yield f"/webhooks/{number}/clientConfig", webhook["clientConfig"]
    if config := live.get("spec", {}).get("conversion", {}).get("webhook", {}).get("clientConfig"):
        yield "/spec/conversion/webhook/clientConfig", config
