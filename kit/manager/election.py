"""Leader election on one Lease, a round at a time, by client-go's protocol.

No clocks are compared. A candidate waits a whole lease duration from when it saw the record change; the leader stops
at the renew deadline, counted from when it sent that change. The first is longer and starts later.
"""

import logging
import math
import socket
import uuid
from dataclasses import KW_ONLY, dataclass
from datetime import UTC, datetime

from kit.client import Client
from kit.manager.handover import ANNOTATION, Marks, marks_on, note
from kit.objects import Kind, Object, name_problem
from kit.objects.codec import Json
from kit.runtime import (
    ApiError,
    ConflictError,
    ForbiddenError,
    KindNotServedError,
    NotFoundError,
    NotLeaderError,
    TransportError,
)

log = logging.getLogger(__name__)

LEASE = Kind("coordination.k8s.io/v1", "Lease")
JITTER = 1.2
# After a failed renewal the next is not a whole period away, since the deadline is running.
RENEW_RETRY = 0.5
RELEASE_ATTEMPTS = 3
_FAILURES = (ApiError, TransportError, KindNotServedError, NotLeaderError)


@dataclass(frozen=True)
class LeaderElection:
    """Which Lease, and its timing in seconds. With no `namespace`, it is the pod's or the kubeconfig context's."""

    name: str
    _: KW_ONLY
    namespace: str | None = None
    lease_duration: float = 15.0
    renew_deadline: float = 10.0
    retry_period: float = 2.0
    identity: str | None = None

    def __post_init__(self) -> None:
        if problem := name_problem(self.name):
            raise ValueError(f"the Lease's name {problem}")
        if not self.retry_period > 0:
            raise ValueError(f"the retry period ({self.retry_period:g}s) must be above 0")
        if not self.renew_deadline > JITTER * self.retry_period:
            raise ValueError(
                f"the renew deadline ({self.renew_deadline:g}s) must be more than {JITTER} times the retry period "
                f"({self.retry_period:g}s), or the leader would have no time to renew"
            )
        if not self.renew_deadline < self.lease_duration < 2**31 - 1:
            raise ValueError(
                f"the lease duration ({self.lease_duration:g}s) must be longer than the renew deadline "
                f"({self.renew_deadline:g}s), or two replicas could lead at once; and under 68 years"
            )


class Elector:
    """A standby, then the leader, then finished: it never leads twice.

    One thread at a time may `look`, `step` or `release`.
    """

    def __init__(self, client: Client, settings: LeaderElection, namespace: str) -> None:
        self.identity = settings.identity or f"{socket.gethostname()}_{uuid.uuid4()}"
        self.key = f"{namespace}/{settings.name}"
        self.lease = LEASE.new(settings.name, namespace=namespace)  # as last seen; it has no uid while there is none
        # Whether another replica may have led since `look`. Until that has answered, it may.
        self.contested = True
        self.inherited: Marks = {}  # from the leader just before it
        # Whether a round has gone through, with no refusal since.
        self.is_eligible = False
        self._client = client
        self._clock = client.clock
        self._settings = settings
        self._record: Json | None = None  # the last spec seen, which outlives a deleted Lease
        self._record_seen_at = 0.0
        self._deadline: float | None = None  # set once it has led
        self._loss: str | None = None
        self._finished = False
        self._may_hold = False
        self._problem = ""

    @property
    def is_leading(self) -> bool:
        return self._deadline is not None and not self._finished and self.loss is None

    @property
    def loss(self) -> str | None:
        """Why it no longer leads, if it did and has not chosen to `finish`."""
        deadline = self._deadline
        if not (self._loss or self._finished) and deadline is not None and self._clock.monotonic() >= deadline:
            cause = self._problem or "the API server did not answer, or this process was paused or starved"
            self._loss = f"it was not renewed within {self._settings.renew_deadline:g}s ({cause})"
        return self._loss

    def look(self) -> None:
        """Read the Lease without standing for it."""
        try:
            self._read()
            self.contested = bool(self._holder)
        except _FAILURES as error:
            self._failed(error)

    def step(self) -> float:
        """One round of acquiring or renewing. Returns the seconds until the next is due."""
        began, period = self._clock.monotonic(), self._settings.retry_period
        try:
            if self.loss is None and not self._finished:
                self._round()
                self._problem, self.is_eligible = "", True
        except _FAILURES as error:
            self._failed(error)
            if self.is_leading:
                return min(RENEW_RETRY, period)
        if self.is_leading:
            return began + period - self._clock.monotonic()
        period *= 1 + JITTER * self._clock.random()
        until_expiry = self._until_expiry()
        return min(period, until_expiry) if until_expiry > 0 else period

    def finish(self) -> None:
        """Stop leading, and leave the Lease to expire."""
        self._finished = self.loss is None

    def release(self, marks: Marks) -> bool:
        """After `finish`, and once no work is running: let a standby take over at once. Whether that was done."""
        try:
            for _ in range(RELEASE_ATTEMPTS if self._may_hold else 0):
                self._read()
                if self._holder != self.identity or not self.lease.uid:
                    break
                try:
                    self._write(marks, holderIdentity="", leaseDurationSeconds=1, acquireTime=self._now())
                except ConflictError:
                    continue  # a renewal that was given up on has landed after all
                return True
        except _FAILURES as error:
            log.warning("cannot release the Lease %s, so it is left to expire: %s", self.key, error)
        return False

    def _round(self) -> None:
        if self.is_leading and self.lease.uid:
            try:
                return self._claim()
            except (ConflictError, NotFoundError):
                pass
        self._read()
        if self._holder == self.identity:
            self._claim()
        elif self._deadline is not None:
            self._loss = f"{self._holder} has taken it" if self._holder else "its holder was cleared"
        elif self._until_expiry() <= 0:
            transitions = self._record.get("leaseTransitions", 0) + 1 if self._record is not None else 0
            self.inherited = marks_on(self.lease)
            self._claim(acquireTime=self._now(), leaseTransitions=transitions)
        return None

    def _claim(self, **fields: object) -> None:
        sent_at, self._may_hold = self._clock.monotonic(), True
        self._write(
            {}, holderIdentity=self.identity, leaseDurationSeconds=math.ceil(self._settings.lease_duration), **fields
        )
        deadline = sent_at + self._settings.renew_deadline
        if self.loss is None and self._clock.monotonic() < deadline:
            self._deadline = deadline

    def _write(self, marks: Marks, **fields: object) -> None:
        now, lease = self._now(), self.lease.copy()
        lease["spec"] = (self._record or {}) | fields | {"renewTime": now}
        others = {name: value for name, value in lease.annotations.items() if name != ANNOTATION}
        lease["metadata"]["annotations"] = others | ({ANNOTATION: note(marks, now)} if marks else {})
        self._saw(self._client.update(lease) if self.lease.uid else self._client.create(lease))

    def _read(self) -> None:
        try:
            self._saw(self._client.get(LEASE, self.lease.name, namespace=self.lease.namespace))
        except NotFoundError:
            # Its holder does not know yet, so the record stands until it expires.
            self.lease = LEASE.new(self.lease.name, namespace=self.lease.namespace)

    def _saw(self, lease: Object) -> None:
        earlier_holder, record = self._holder, lease.get("spec") or {}
        self.lease = lease
        if record != self._record:
            self._record, self._record_seen_at = record, self._clock.monotonic()
            if self._holder != self.identity:
                self.contested = True
                if self._holder not in ("", earlier_holder):
                    log.info("%s holds the Lease %s", self._holder, self.key)

    def _failed(self, error: Exception) -> None:
        if isinstance(error, ConflictError):
            return  # another candidate was quicker
        if isinstance(error, ForbiddenError | NotFoundError):
            self.is_eligible = False
        if str(error) != self._problem:
            log.warning("cannot %s the Lease %s: %s", "renew" if self._deadline else "stand for", self.key, error)
        self._problem = str(error)

    @property
    def _holder(self) -> str:
        return str((self._record or {}).get("holderIdentity") or "")

    def _until_expiry(self) -> float:
        if not (self._record and self._holder):
            return 0.0
        duration: float = self._record.get("leaseDurationSeconds") or self._settings.lease_duration
        return self._record_seen_at + duration - self._clock.monotonic()

    def _now(self) -> str:
        # The server takes exactly six digits.
        return datetime.fromtimestamp(self._clock.time(), UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")
