"""Passwords are derived from a key and the role's UID, so no crash can lose one and none has to be stored."""

import hashlib
import hmac
from base64 import b64encode

from examples.postgres.kinds import RoleSpec
from kit import Object

_ROUNDS = 4096


class Passwords:
    def __init__(self, key: bytes) -> None:
        self._key = key

    def of(self, role: Object) -> str:
        return self._derive("password", role).hex()

    def verifier(self, role: Object) -> str:
        """As PostgreSQL stores it (RFC 5803). The password itself never reaches the server, or its log."""
        salt = self._derive("salt", role)
        salted = hashlib.pbkdf2_hmac("sha256", self.of(role).encode(), salt, _ROUNDS)
        stored = hashlib.sha256(hmac.digest(salted, b"Client Key", "sha256")).digest()
        parts = (b64encode(each).decode() for each in (salt, stored, hmac.digest(salted, b"Server Key", "sha256")))
        return "SCRAM-SHA-256${}:{}${}:{}".format(_ROUNDS, *parts)

    def _derive(self, purpose: str, role: Object) -> bytes:
        message = f"{purpose} {role.uid} {role.spec_as(RoleSpec).password_version}"
        return hmac.digest(self._key, message.encode(), "sha256")[:16]
