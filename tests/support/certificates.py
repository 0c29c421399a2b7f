"""What the tests of the shared webhook certificate have in common."""

import base64
import functools
import ssl
from contextlib import suppress

from kit.kinds import MUTATING_WEBHOOK_CONFIGURATION, VALIDATING_WEBHOOK_CONFIGURATION

PATHS = {VALIDATING_WEBHOOK_CONFIGURATION: "/validate", MUTATING_WEBHOOK_CONFIGURATION: "/mutate"}


def webhook(name, client_config, **more):
    fixed = {"admissionReviewVersions": ["v1"], "sideEffects": "None"}
    return {"name": f"{name}.test.example", "clientConfig": client_config} | fixed | more


def bundles(configuration):
    return [each["clientConfig"].get("caBundle", "") for each in configuration["webhooks"]]


def count_authorities(ca_bundle):
    return base64.b64decode(ca_bundle).count(b"BEGIN CERTIFICATE")


@functools.lru_cache(64)
def handshake(server_context, ca_bundle, host):
    """Return the server's certificate, or raise if a strict client with this caBundle would not accept it.

    The dates are not checked, because the certificates are made on a fake clock.
    """
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.load_verify_locations(cadata=base64.b64decode(ca_bundle).decode())
    context.verify_flags |= ssl.VERIFY_X509_STRICT | 0x200000  # OpenSSL's X509_V_FLAG_NO_CHECK_TIME
    there, back = ssl.MemoryBIO(), ssl.MemoryBIO()
    client = context.wrap_bio(back, there, server_hostname=host)
    server = server_context.wrap_bio(there, back, server_side=True)
    for side in (client, server):
        with suppress(ssl.SSLWantReadError):
            side.do_handshake()
    client.do_handshake()
    return client.getpeercert(binary_form=True)
