"""Leader election on one Lease, a round at a time, by client-go's protocol.

Replicas never compare their clocks. A candidate waits a whole lease duration from when it saw the Lease change. The
leader stops at the renew deadline, counted from when it sent that change. The candidate's wait is longer and starts
later, so the two never lead at once.

Replicas with shards hold the Lease together, under one identity that states the number of shards. That keeps out
replicas with another number of shards, or without shards, which would split the keys in another way.
"""

import logging
import math
import re
import socket
import uuid
from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass
from datetime import UTC, datetime

from kit.client import Client
from kit.informers.overlay import ordinal
from kit.manager.election.handover import ANNOTATION, Marks, marks_on, note
from kit.objects import Kind, Object, label_problem, name_problem
from kit.objects.codec import Json
from kit.runtime import (
    ApiError,
    ConflictError,
    ForbiddenError,
    InvalidError,
    KindNotServedError,
    NotFoundError,
    NotLeaderError,
    TransportError,
)

log = logging.getLogger(__name__)

LEASE = Kind("coordination.k8s.io/v1", "Lease")
JITTER = 1.2
# A failed renewal is retried sooner than the retry period, because the renew deadline is running.
RENEW_RETRY = 0.5
RELEASE_ATTEMPTS = 3
MOST_SHARDS = 64  # each shard costs a thread, and a request in every retry period
_GROUP = re.compile(r"([0-9]+)-shards")
FAILURES = (ApiError, TransportError, KindNotServedError, NotLeaderError)


@dataclass(frozen=True)
class LeaderElection:
    """Names the Lease, and sets its timing in seconds. The default `namespace` is the pod's or the kubeconfig's.

    If `shards` is above 1, every replica works, each on its share of the keys.
    """

    name: str
    _: KW_ONLY
    namespace: str | None = None
    lease_duration: float = 15.0
    renew_deadline: float = 10.0
    retry_period: float = 2.0
    identity: str | None = None
    shards: int = 1

    def __post_init__(self) -> None:
        if problem := name_problem(self.name):
            raise ValueError(f"the Lease's name {problem}")
        if not (isinstance(self.shards, int) and 1 <= self.shards <= MOST_SHARDS):
            raise ValueError(f"the number of shards must be from 1 to {MOST_SHARDS}, not {self.shards!r}")
        if self.shards > 1 and label_problem("name", self.name):
            raise ValueError("with shards, the Lease's name is also a label's value, so it has 63 characters at most")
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


def holder_of(lease: Object | None) -> str:
    return str(lease.get("spec", {}).get("holderIdentity") or "") if lease else ""


def own_identity(settings: LeaderElection) -> str:
    return settings.identity or f"{socket.gethostname()}_{uuid.uuid4()}"


class Elector:
    """It starts as a standby, may become the leader, and then finishes. It never leads a second time.

    One thread at a time may `look`, `notice`, `step` or `release`.
    """

    def __init__(
        self, client: Client, settings: LeaderElection, namespace: str, labels: Mapping[str, str] | None = None
    ) -> None:
        self.is_shared = settings.shards > 1
        self.identity = f"{settings.shards}-shards" if self.is_shared else own_identity(settings)
        self.key = f"{namespace}/{settings.name}"
        self.lease = LEASE.new(settings.name, namespace=namespace)  # as last seen; it has no uid while there is none
        # Whether another replica may have led since `look`. It is true until `look` has read the Lease.
        self.contested = True
        self.inherited: Marks = {}  # the marks that the previous leader left on the Lease
        # Whether a round has succeeded, and the server has not refused access to the Lease since.
        self.is_eligible = False
        self.problem = ""  # the error of the last round
        self.may_hold = False  # whether it has ever sent a write to acquire the Lease
        self._labels = labels
        self._client = client
        self._clock = client.clock
        self._settings = settings
        self._record: Json | None = None  # the last spec seen, which outlives a deleted Lease
        self._record_seen_at = 0.0
        self._deadline: float | None = None  # set once it has led
        self._loss: str | None = None
        self._finished = False

    @property
    def is_leading(self) -> bool:
        return self._deadline is not None and not self._finished and self.loss is None

    @property
    def loss(self) -> str | None:
        """Why it has lost the Lease. `None` if it leads, has never led, or stopped by calling `finish`."""
        deadline = self._deadline
        if not (self._loss or self._finished) and deadline is not None and self._clock.monotonic() >= deadline:
            cause = self.problem or "the API server did not answer, or this process was paused or starved"
            self._loss = f"it was not renewed within {self._settings.renew_deadline:g}s ({cause})"
        return self._loss

    @property
    def is_free(self) -> bool:
        """Whether the Lease, as last seen, can be acquired now."""
        return not self._finished and (self._holder == self.identity or self._until_expiry() <= 0)

    def require_lead(self) -> None:
        if not self.is_leading:
            raise NotLeaderError(f"not sent, since this replica does not hold the Lease {self.key}")

    def notice(self, lease: Object) -> None:
        """For a standby: take in a Lease from a watch, unless the elector has already read a newer one."""
        known, watched = ordinal(self.lease.resource_version), ordinal(lease.resource_version)
        if known is None or watched is None or watched > known:
            self._saw(lease)

    def until_next_look(self, stretch: float = 1.0) -> float:
        """The retry period, or less if the Lease expires sooner."""
        period, until_expiry = self._settings.retry_period * stretch, self._until_expiry()
        return min(period, until_expiry) if until_expiry > 0 else period

    def look(self) -> None:
        """Read the Lease without trying to acquire it."""
        try:
            self._read()
            self.contested = self._holder not in ("", self.identity)
        except FAILURES as error:
            self._failed(error)

    def step(self) -> float:
        """One round of acquiring or renewing. Returns the seconds until the next round is due."""
        began, period = self._clock.monotonic(), self._settings.retry_period
        try:
            if self.loss is None and not self._finished:
                self._round()
                self.problem, self.is_eligible = "", True
        except FAILURES as error:
            self._failed(error)
            if self.is_leading:
                return min(RENEW_RETRY, period)
        if self.is_leading:
            return began + period - self._clock.monotonic()
        return self.until_next_look(1 + JITTER * self._clock.random())

    def finish(self) -> None:
        """Stop leading, and leave the Lease to expire."""
        self._finished = self.loss is None

    def release(self, marks: Marks) -> bool:
        """Let a standby take over at once, and return whether that worked.

        Call it after `finish`, and only when no work is running.
        """
        try:
            for _ in range(RELEASE_ATTEMPTS if self.may_hold else 0):
                self._read()
                if self._holder != self.identity or not self.lease.uid:
                    break
                try:
                    self._write(marks, holderIdentity="", leaseDurationSeconds=1, acquireTime=self._now())
                except ConflictError:
                    continue  # a renewal that was given up on has landed after all
                return True
        except FAILURES as error:
            log.warning("cannot release the Lease %s, so it is left to expire: %s", self.key, error)
        return False

    def _round(self) -> None:
        if self.is_leading and self.lease.uid:
            try:
                return self._claim()
            except (ConflictError, NotFoundError, InvalidError):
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
        sent_at, self.may_hold = self._clock.monotonic(), True
        duration = math.ceil(self._settings.lease_duration)
        if self.is_shared and self._holder == self.identity and self.lease.uid:
            self._renew_together(duration)
        else:
            self._write({}, holderIdentity=self.identity, leaseDurationSeconds=duration, **fields)
        deadline = sent_at + self._settings.renew_deadline
        if self.loss is None and self._clock.monotonic() < deadline:
            self._deadline = deadline

    def _renew_together(self, duration: int) -> None:
        """It patches, because updates from many replicas would conflict. A failed `test` is refused with 422."""
        known = (self._record or {}).get("leaseDurationSeconds") or 0
        values = {"renewTime": self._now()} | ({"leaseDurationSeconds": duration} if duration > known else {})
        patch: list[Json] = [{"op": "test", "path": "/spec/holderIdentity", "value": self.identity}]
        patch += [{"op": "add", "path": f"/spec/{name}", "value": value} for name, value in values.items()]
        self._saw(self._client.patch(self.lease, patch, type="json"))

    def _write(self, marks: Marks, **fields: object) -> None:
        now, lease = self._now(), self.lease.copy()
        lease["spec"] = (self._record or {}) | fields | {"renewTime": now}
        others = {name: value for name, value in lease.annotations.items() if name != ANNOTATION}
        lease["metadata"]["annotations"] = others | ({ANNOTATION: note(marks, now)} if marks else {})
        if self._labels:
            lease["metadata"]["labels"] = {**lease.labels, **self._labels}
        self._saw(self._client.update(lease) if self.lease.uid else self._client.create(lease), written=True)

    def _read(self) -> None:
        try:
            self._saw(self._client.get(LEASE, self.lease.name, namespace=self.lease.namespace))
        except NotFoundError:
            # The holder does not know of the deletion yet, so its last record stays valid until it expires.
            self.lease = LEASE.new(self.lease.name, namespace=self.lease.namespace)

    def _saw(self, lease: Object, *, written: bool = False) -> None:
        earlier, earlier_holder, record = self._record or {}, self._holder, lease.get("spec") or {}
        self.lease = lease
        if record != self._record:
            self._record, self._record_seen_at = record, self._clock.monotonic()
            # A shared Lease may have gone to another holder and come back between two reads.
            changed_hands = not written and record.get("leaseTransitions") != earlier.get("leaseTransitions")
            self.contested = self.contested or changed_hands or self._holder != self.identity
            if self._holder not in ("", earlier_holder, self.identity):
                self._tell_of_holder()

    def _tell_of_holder(self) -> None:
        group = _GROUP.fullmatch(self._holder)
        if not (group or self.is_shared):
            log.log(logging.DEBUG if self._labels else logging.INFO, "%s holds the Lease %s", self._holder, self.key)
            return
        log.warning(
            "this replica has --shards=%d, but the Lease %s is held with --shards=%s. It waits until all of those "
            "replicas have stopped, or both would sync the same keys",
            *(self._settings.shards, self.key, group[1] if group else 1),
        )

    def _failed(self, error: Exception) -> None:
        if isinstance(error, ConflictError):
            return  # another candidate was quicker
        if isinstance(error, ForbiddenError | NotFoundError):
            self.is_eligible = False
        if str(error) != self.problem:
            verb, doubt = "renew" if self._deadline else "stand for", ""
            if isinstance(error, ForbiddenError | NotFoundError) and not self._deadline:
                doubt = ". If it belongs in another namespace, give --leader-election-namespace"
            log.warning("cannot %s the Lease %s: %s%s", verb, self.key, error, doubt)
        self.problem = str(error)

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
