"""Reads and writes the Secret in which the replicas share their keys."""

import base64
import re
from collections.abc import Callable
from dataclasses import dataclass

from cryptography import x509

from kit.client import Client
from kit.client.core import fetch
from kit.client.editing import edit_by_name
from kit.kinds import SECRET
from kit.manager.serving.shared_certificate.server_date import ServerDate
from kit.manager.serving.shared_certificate.signing import UNREADABLE, KeyPair, from_pem, to_pem
from kit.objects import Object
from kit.runtime import ApiError, ConfigError
from kit.runtime.facade import core_of
from kit.runtime.redaction import REDACTED

MARK = "controller-kit/certificate-for"
FIELD_MANAGER = "controller-kit/webhook-certificate"
_BASE64_RUN = re.compile(r"[A-Za-z0-9+/=]{24,}")


@dataclass(frozen=True)
class Keys:
    """What the Secret holds. `trusted` is the content of every caBundle, and includes both CAs."""

    trusted: tuple[x509.Certificate, ...]
    authority: KeyPair
    server: KeyPair
    next_authority: KeyPair | None = None

    @property
    def ca_bundle(self) -> str:
        return _base64(to_pem(*self.trusted))

    @property
    def in_use(self) -> tuple[x509.Certificate, ...]:
        """`trusted`, without the CAs that have been replaced."""
        return tuple(each.certificate for each in (self.authority, self.next_authority) if each)


class ForeignSecretError(ConfigError):
    """The Secret has content that this controller did not put there."""


class CertificateSecret:
    """`owner` is the name with which the Secret is marked. The client must have no cache of whole Secrets."""

    def __init__(self, client: Client, name: str, owner: str) -> None:
        self.obj = SECRET.new(name, namespace=client.namespace)  # it only says which Secret is meant
        self.date = ServerDate(client)
        self._client = client
        self._owner = owner
        self._version = ""  # as `edit` last saw it

    def edit(self, change: Callable[[Keys | None], Keys]) -> tuple[Keys | None, Keys]:
        """Store what `change` makes of the keys, and return the keys before and after.

        `change` gets `None` if the Secret is absent, empty or damaged. It is called again after a conflict.
        """

        def write(live: Object | None) -> tuple[Keys | None, Keys]:
            live = live or self._create()
            self._require_ours(live)
            self.date.check_if_due(live)
            before = _keys_in(live)
            if (after := change(before)) != before:
                live = self._store(live, after)
            self._version = live.resource_version
            return before, after

        return edit_by_name(core_of(self._client), self.obj, write)

    def is_unchanged(self) -> bool:
        """Ask the server whether the Secret is still as the last `edit` left it."""
        live = fetch(self._client, self.obj)
        return live is not None and live.resource_version == self._version

    def _create(self) -> Object:
        # RBAC cannot limit a POST to one name, but it can limit an apply that creates.
        empty = SECRET.new(self.obj.name, namespace=self.obj.namespace, metadata={"annotations": {MARK: self._owner}})
        return self._client.apply(empty, create_only=True, field_manager=FIELD_MANAGER).object

    def _require_ours(self, live: Object) -> None:
        owner = live.annotations.get(MARK)
        is_unused = owner is None and not live.owner_references and not any((live.get("data") or {}).values())
        if owner != self._owner and not is_unused:
            whose = f"holds the certificate of {owner}" if owner else "was not made by this controller"
            raise ForeignSecretError(
                f"{live} {whose}, so it is left alone; choose another name for the webhook certificate's Secret, "
                "or delete this one"
            )

    def _store(self, live: Object, keys: Keys) -> Object:
        data = {
            "ca.crt": keys.ca_bundle,
            "ca.key": _base64(keys.authority.key_pem),
            "tls.crt": _base64(to_pem(keys.server.certificate)),
            "tls.key": _base64(keys.server.key_pem),
        }
        if keys.next_authority:
            data["next-ca.key"] = _base64(keys.next_authority.key_pem)
        metadata = {"resourceVersion": live.resource_version, "annotations": {MARK: self._owner}}
        patch = {"metadata": metadata, "data": {"next-ca.key": None} | data}
        try:
            return self._client.patch(live, patch, field_manager=FIELD_MANAGER)
        except ApiError as error:
            # An admission policy's refusal may quote the keys, whole or cut short.
            raise type(error)(error.status, error.reason, _BASE64_RUN.sub(REDACTED, error.message)) from None


def _keys_in(secret: Object) -> Keys | None:
    try:
        data = {name: base64.b64decode(value) for name, value in (secret.get("data") or {}).items()}
        trusted = tuple(from_pem(data["ca.crt"]))
        authority = KeyPair.read(data["ca.key"], trusted)
        server = KeyPair.read(data["tls.key"], from_pem(data["tls.crt"]))
        server.certificate.verify_directly_issued_by(authority.certificate)
        next_key = data.get("next-ca.key")
        return Keys(trusted, authority, server, KeyPair.read(next_key, trusted) if next_key else None)
    except (KeyError, *UNREADABLE):
        return None


def _base64(data: bytes) -> str:
    return base64.b64encode(data).decode()
