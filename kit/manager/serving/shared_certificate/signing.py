"""Makes and reads certificate authorities (CAs) and the server certificates that they sign."""

import ipaddress
from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Self

from cryptography import x509
from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

# Every certificate is valid from this date, so an API server accepts it even if the replica's clock is far ahead.
VALID_FROM = datetime(2000, 1, 1, tzinfo=UTC)
# What cryptography raises for data that it cannot read or verify.
UNREADABLE = (ValueError, TypeError, InvalidSignature, UnsupportedAlgorithm, x509.InvalidVersion)

_PEM = serialization.Encoding.PEM


@dataclass(frozen=True)
class KeyPair:
    certificate: x509.Certificate
    key: ec.EllipticCurvePrivateKey = field(repr=False, compare=False)

    @classmethod
    def read(cls, key_pem: bytes, certificates: Iterable[x509.Certificate]) -> Self:
        """Pair the key with the one of `certificates` that belongs to it. Raises one of `UNREADABLE`."""
        key = serialization.load_pem_private_key(key_pem, password=None)
        if isinstance(key, ec.EllipticCurvePrivateKey):
            for certificate in certificates:
                if certificate.public_key() == key.public_key():
                    return cls(certificate, key)
        raise ValueError("the key belongs to no certificate")

    @property
    def key_pem(self) -> bytes:
        return self.key.private_bytes(_PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())

    @property
    def expires_at(self) -> float:
        return self.certificate.not_valid_after_utc.timestamp()

    @property
    def hosts(self) -> set[str]:
        extensions = (each.value for each in self.certificate.extensions)
        return {str(name.value) for it in extensions if isinstance(it, x509.SubjectAlternativeName) for name in it}


def to_pem(*certificates: x509.Certificate) -> bytes:
    return b"".join(each.public_bytes(_PEM) for each in certificates)


def from_pem(data: bytes) -> list[x509.Certificate]:
    """The result is empty if the data cannot be read."""
    try:
        return x509.load_pem_x509_certificates(data)
    except UNREADABLE:
        return []


def canonical_host(host: str) -> str:
    """The host as `KeyPair.hosts` would give it back."""
    return str(_general_name(host).value)


def new_authority(expires_at: float) -> KeyPair:
    key, serial = ec.generate_private_key(ec.SECP256R1()), x509.random_serial_number()
    name = _subject(f"controller-kit webhook CA {serial % 16**8:08x}")  # a bundle may hold several of these CAs
    usage = x509.KeyUsage(
        digital_signature=False,
        content_commitment=False,
        key_encipherment=False,
        data_encipherment=False,
        key_agreement=False,
        key_cert_sign=True,
        crl_sign=False,
        encipher_only=False,
        decipher_only=False,
    )
    builder = (
        x509.CertificateBuilder(
            name, name, key.public_key(), serial, VALID_FROM, datetime.fromtimestamp(expires_at, UTC)
        )
        .add_extension(x509.BasicConstraints(ca=True, path_length=0), critical=True)
        .add_extension(usage, critical=True)
        .add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), critical=False)
    )
    return KeyPair(builder.sign(key, hashes.SHA256()), key)


def new_server_pair(authority: KeyPair, hosts: Iterable[str]) -> KeyPair:
    """It expires together with its CA."""
    key, issuer = ec.generate_private_key(ec.SECP256R1()), authority.certificate
    builder = (
        x509.CertificateBuilder(
            issuer.subject,
            _subject("controller-kit webhook"),
            key.public_key(),
            x509.random_serial_number(),
            VALID_FROM,
            issuer.not_valid_after_utc,
        )
        .add_extension(x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH]), critical=False)
        .add_extension(x509.AuthorityKeyIdentifier.from_issuer_public_key(authority.key.public_key()), critical=False)
    )
    if names := [_general_name(each) for each in sorted(hosts)]:
        builder = builder.add_extension(x509.SubjectAlternativeName(names), critical=False)
    return KeyPair(builder.sign(authority.key, hashes.SHA256()), key)


def _subject(text: str) -> x509.Name:
    return x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, text)])


def _general_name(host: str) -> x509.IPAddress | x509.DNSName:
    try:
        return x509.IPAddress(ipaddress.ip_address(host.partition("%")[0]))
    except ValueError:
        return x509.DNSName(host.encode("idna").decode())
