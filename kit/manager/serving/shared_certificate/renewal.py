"""Keeps the shared certificate and every caBundle current, one round at a time.

Every replica runs the same rounds, without a Lease. Each write has a precondition, so replicas that race agree.
A renewal replaces the CA too, in three writes to the Secret:

1. The next CA is added to the bundle. The old certificate is still served.
2. When every caBundle has had the next CA for `PROPAGATION`, that CA signs a new certificate, which the replicas serve.
3. After `OVERLAP`, the old CA is removed from the bundle.

A replica measures both waits on its own monotonic clock, from what it has seen itself.
"""

import logging
import math
import ssl
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from kit.client import Client
from kit.kinds import CUSTOM_RESOURCE_DEFINITION
from kit.manager.serving.certificates import context_for
from kit.manager.serving.shared_certificate.ca_bundles import BundleHolder
from kit.manager.serving.shared_certificate.secret import CertificateSecret, Keys
from kit.manager.serving.shared_certificate.signing import KeyPair, new_authority, new_server_pair, to_pem
from kit.objects import Kind, timestamp
from kit.runtime import ApiError, ConfigError, KindNotServedError, TransportError
from kit.runtime.backoff import doubling

log = logging.getLogger(__name__)

DAY = 86400.0
LIFETIME = 365 * DAY
RENEW_BEFORE = 120 * DAY  # the time that an administrator has to fix a renewal that fails
PROPAGATION = 30.0  # for every API server to learn of a new caBundle
OVERLAP = 3600.0  # for every replica to load the new certificate, even if its watch is broken
PERIOD = 300.0  # between rounds while nothing changes
RETRY_WAITS = (1.0, 60.0)

_FAILURES = (ApiError, TransportError, KindNotServedError, ConfigError)


class _Served(NamedTuple):
    keys: Keys
    context: ssl.SSLContext


class _ChangeTimer:
    """Measures for how long a value has been unchanged."""

    def __init__(self, now: Callable[[], float]) -> None:
        self._now = now
        self._value: object = None
        self._since = 0.0

    def record(self, value: object) -> None:
        """Note the current value. The timer restarts if it differs from the last one."""
        if value != self._value:
            self._value, self._since = value, self._now()

    def remaining(self, value: object, seconds: float) -> float:
        """How long it is until `value` has been the current value for `seconds`."""
        return self._since + seconds - self._now() if value == self._value else math.inf


class Renewal:
    """`paths` has the paths that each configuration or CRD should call, by its kind and name.

    One thread at a time may `step`.
    """

    def __init__(self, client: Client, secret: str, owner: str, paths: Mapping[tuple[Kind, str], list[str]]) -> None:
        self.secret = CertificateSecret(client, secret, owner)
        self.holders = [
            BundleHolder(client, kind.new(name), each, owner, secret) for (kind, name), each in paths.items()
        ]
        self.problems: list[Exception] = []  # of the last round
        self.has_written = False  # whether the last round wrote a caBundle
        self.is_complete = False  # whether the last round ended with a certificate, and with every caBundle current
        self.can_start = False  # like `is_complete`, but without the writes that may need this replica's webhooks
        self._clock = client.clock
        self._keys: Keys | None = None  # as last seen in the Secret
        self._served: _Served | None = None
        self._propagated = _ChangeTimer(self._clock.monotonic)  # of the bundle that every caBundle has
        self._signing = _ChangeTimer(self._clock.monotonic)  # of the CA that has signed the Secret's certificate
        self._warnings: set[str] = set()
        self._failures = 0

    def context(self) -> ssl.SSLContext:
        """The TLS context for a new connection. There is one once `can_start` has been true."""
        assert self._served is not None
        return self._served.context

    @property
    def expires_at(self) -> float | None:
        return self._served.keys.server.expires_at if self._served else None

    def step(self) -> float:
        """Do one round. Returns the seconds until the next round is due, unless one of the objects changes sooner."""
        self.problems, self.has_written, self.is_complete, self.can_start = [], False, False, False
        for holder in self.holders:
            if self._attempt(holder.read):
                self._warn_once(holder.warning)
        self._note_bundles()
        # The first keys must not be made before it is known which CAs the caBundles already have.
        if (self._keys or not self.problems) and self._attempt(self._edit_secret):
            deferred = self._write_bundles()
            self.is_complete = self._note_bundles()
            self.is_complete &= self._attempt(self._load)
            assert self._keys is not None
            self.can_start = len(self.problems) == len(deferred) and all(
                each in deferred or each.trusts(self._keys.ca_bundle) for each in self.holders
            )
        for problem in self.problems:
            log.error("cannot keep the webhook certificate in %s current: %s", self.secret.obj, problem)
        if not self.is_complete:
            self._failures += 1
            return doubling(*RETRY_WAITS, self._failures - 1)
        self._failures = 0
        return self._until_next_round()

    def _attempt(self, action: Callable[[], None]) -> bool:
        try:
            action()
        except _FAILURES as error:
            self.problems.append(error)
            return False
        return True

    def _warn_once(self, warning: str | None) -> None:
        if warning and warning not in self._warnings:
            self._warnings.add(warning)
            log.warning("%s", warning)

    def _note_bundles(self) -> bool:
        """Returns whether every caBundle is known to be current."""
        keys = self._keys
        is_current = not self.problems and keys is not None and all(it.trusts(keys.ca_bundle) for it in self.holders)
        self._propagated.record(keys.trusted if keys and is_current else None)
        return is_current

    def _edit_secret(self) -> None:
        before, after = self.secret.edit(self._next_keys)
        if before is None and self._keys is not None:
            log.warning("%s was deleted or damaged; it is restored, and its keys will be replaced", self.secret.obj)
        elif before is None or before.server != after.server:
            log.info("stored a new webhook certificate in %s", self.secret.obj)
        elif before.trusted != after.trusted:
            log.info("%s in %s", "added the next CA" if after.next_authority else "removed the old CA", self.secret.obj)
        self._keys = after
        self._signing.record(after.authority)

    def _next_keys(self, stored: Keys | None) -> Keys:
        hosts = {config.host for holder in self.holders for config in holder.configs}
        if stored is None:
            # The running replicas still serve the lost certificate, so it is put back and then renewed like any other.
            keys = self._with_next_authority(self._keys) if self._keys else self._first_keys(hosts)
        elif stored.next_authority:
            keys = stored
            if self._propagated.remaining(stored.trusted, PROPAGATION) <= 0:
                keys = Keys(stored.trusted, stored.next_authority, new_server_pair(stored.next_authority, hosts))
        elif stored.authority.expires_at - self.secret.date.time() < RENEW_BEFORE:
            keys = self._with_next_authority(stored)
        elif self._signing.remaining(stored.authority, OVERLAP) <= 0:
            keys = replace(stored, trusted=stored.in_use)
        else:
            keys = stored
        if not hosts <= keys.server.hosts:
            # Hosts are only added here, so two replicas that know of different hosts do not undo each other's work.
            keys = replace(keys, server=new_server_pair(keys.authority, hosts | keys.server.hosts))
        return keys

    def _first_keys(self, hosts: set[str]) -> Keys:
        """The CAs that are already trusted stay for a while, because other replicas may still depend on them."""
        earlier = [each for holder in self.holders for config in holder.configs for each in config.trusted]
        authority = self._new_authority()
        return Keys((*dict.fromkeys(earlier), authority.certificate), authority, new_server_pair(authority, hosts))

    def _with_next_authority(self, keys: Keys) -> Keys:
        authority = self._new_authority()
        return replace(keys, trusted=(*keys.trusted, authority.certificate), next_authority=authority)

    def _new_authority(self) -> KeyPair:
        return new_authority(self.secret.date.time() + LIFETIME)

    def _write_bundles(self) -> list[BundleHolder]:
        """Returns the CRDs whose write may have failed only because this replica serves no webhook yet.

        A write to a CRD passes through admission webhooks, and a write to a webhook configuration never does.
        """
        deferred = []
        for holder in self.holders:
            if not self._attempt(partial(self._write_bundle, holder)) and holder.obj.kind == CUSTOM_RESOURCE_DEFINITION:
                error = self.problems[-1]
                if isinstance(error, TransportError) or (isinstance(error, ApiError) and error.status >= 500):
                    deferred.append(holder)
        return deferred

    def _write_bundle(self, holder: BundleHolder) -> None:
        assert self._keys is not None
        if holder.write(self._keys.ca_bundle, self.secret.is_unchanged):
            self.has_written = True
            log.info("updated the caBundle of %s", holder.obj)

    def _load(self) -> None:
        keys, served = self._keys, self._served and self._served.keys
        assert keys is not None
        if served and served.server == keys.server:
            return
        if served and served.authority != keys.authority and served.authority.certificate in keys.trusted:
            # A replica that starts while the Secret is absent makes a CA that no API server knows yet.
            is_valid = served.server.expires_at > self.secret.date.time()
            if is_valid and self._propagated.remaining(keys.trusted, PROPAGATION) > 0:
                return
        self._served = _Served(keys, context_for(to_pem(keys.server.certificate) + keys.server.key_pem))
        hosts = ", ".join(sorted(keys.server.hosts)) or "no host yet"
        log.info("serving the webhook certificate for %s, valid until %s", hosts, timestamp(keys.server.expires_at))

    def _until_next_round(self) -> float:
        keys, waits = self._keys, [PERIOD]
        assert keys is not None
        if keys.next_authority or (self._served and self._served.keys.server != keys.server):
            waits.append(self._propagated.remaining(keys.trusted, PROPAGATION))
        elif keys.trusted != keys.in_use:
            waits.append(self._signing.remaining(keys.authority, OVERLAP))
        return max(min(waits), 0)
