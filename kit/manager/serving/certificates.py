"""Loads a server's TLS certificate: from memory, or from files, which are loaded again when they change."""

import logging
import ssl
import threading
from pathlib import Path

from kit.runtime import ConfigError, RunError
from kit.runtime.key_files import private_file

log = logging.getLogger(__name__)


class Certificate:
    def __init__(self, certificate: Path, key: Path) -> None:
        """Raises `RunError` if the certificate and key cannot be used."""
        self._files = (certificate, key)
        self._lock = threading.Lock()
        self._seen = self._contents()
        self._context = self._load()

    def context(self) -> ssl.SSLContext:
        """Return the TLS context for a new connection.

        While the files are only partly written, the last valid certificate and key stay in use.
        """
        with self._lock:
            if (contents := self._contents()) != self._seen:
                self._seen = contents
                try:
                    self._context = self._load()
                    log.info("loaded the new certificate %s", self._files[0])
                except RunError as error:
                    log.warning("%s; the earlier one stays in use", error)
            return self._context

    def _contents(self) -> list[bytes] | None:
        try:
            return [file.read_bytes() for file in self._files]
        except OSError:
            return None

    def _load(self) -> ssl.SSLContext:
        context = _server_context()
        try:
            for file in self._files:
                file.open("rb").close()  # OpenSSL's error would not say which file is missing
            context.load_cert_chain(*self._files, password="")  # without a password, OpenSSL prompts on the terminal
        except ssl.SSLError as error:
            cause = "they do not match" if "MISMATCH" in str(error) else "both must be PEM, and the key not encrypted"
            raise RunError(
                f"cannot use the certificate {self._files[0]} with the key {self._files[1]}: {cause}"
            ) from None
        except OSError as error:
            raise RunError(f"cannot read {error.filename or self._files[0]}: {error.strerror}") from None
        return context


def context_for(certificate_and_key: bytes) -> ssl.SSLContext:
    context = _server_context()
    try:
        with private_file(certificate_and_key) as file:
            context.load_cert_chain(file, password="")
    except OSError as error:
        raise ConfigError(f"cannot load the certificate and its key: {error.strerror or error}") from None
    return context


def _server_context() -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.minimum_version = ssl.TLSVersion.TLSv1_2
    return context
