"""Claims a warm Pod of an env, and waits until its sandbox runs. It runs in the user's process, not the controller."""

from __future__ import annotations

import contextlib
import logging
import math
import uuid
from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

from controllers.sandbox.env.image_reference import is_image_reference, is_same_image
from controllers.sandbox.env.problems import some
from controllers.sandbox.env.spec import segments
from controllers.sandbox.fields import dig, main_container
from controllers.sandbox.kinds import ENV, POOL
from controllers.sandbox.pool import marks, transitions
from controllers.sandbox.pool.pods import is_claimable, main_image, phase_of, sandbox_id, waiting_reason
from controllers.sandbox.pool.sandbox import FIELD_MANAGER, ClaimError, Sandbox, read_claimed, release
from controllers.sandbox.pool.spec import PodRecipe
from controllers.sandbox.pool.times import LONGEST_TIMEOUT, time_in
from events import EventfulError
from kit import Object
from kit.kinds import POD
from kit.objects import find_condition, is_owned_by, label_problem, name_problem, parse_duration, timestamp
from kit.runtime import ApiError, ConflictError, NotFoundError, TransportError, shortened

if TYPE_CHECKING:
    from kit import Client

log = logging.getLogger(__name__)

DEFAULT_TIMEOUT = 120
# A claim lists so many idle Pods. If it gets none of them, it lists `_GROWTH` times as many, up to `_MOST_LISTED`.
_FIRST_LISTED, _GROWTH, _MOST_LISTED = 3, 8, 5000
# A Pod without a known phase counts as idle.
_IDLE_PODS = f"{marks.PHASE_LABEL} notin ({','.join(sorted(set(marks.PHASES) - {marks.IDLE}))}),!{marks.SANDBOX_ID}"
_FIRST_WAIT, _LONGEST_WAIT = 0.05, 1.0
_STAMP_PERIOD = 30
_REASONS_SHOWN = 5


def claim(
    client: Client,
    env: str,
    *,
    namespace: str | None = None,
    member: str | None = None,
    image: str | None = None,
    timeout: float = DEFAULT_TIMEOUT,
    startup_timeout: float | None = None,
    idle_timeout: float | None = None,
) -> Sandbox:
    """Claim a warm Pod of the SandboxEnv named `env`, and return once its sandbox runs.

    The env's members are tried in order, or only `member`. `namespace` defaults to the client's, and `image` to the
    template's. If no sandbox runs within `timeout` seconds, `ClaimError` gives the reason, and nothing stays claimed.

    The controller ends the claim if the image has not started after `startup_timeout` seconds, or if `keep_alive` is
    not called for `idle_timeout` seconds. Both default to the pool's values. An `idle_timeout` of 0 means none.
    """
    for name, seconds in (("timeout", timeout), ("startup_timeout", startup_timeout), ("idle_timeout", idle_timeout)):
        if seconds is not None and not (isinstance(seconds, int | float) and 0 <= seconds <= LONGEST_TIMEOUT):
            raise ValueError(f"{name} must be from 0 to {LONGEST_TIMEOUT} seconds, not {seconds!r}")
    if startup_timeout == 0:
        raise ClaimError("the startup timeout must be above 0, because a sandbox cannot be starting for ever")
    if image is not None and not is_image_reference(image):
        raise ClaimError(f'"{shortened(image, 300)}" is not an image reference, such as host/path:tag')
    target = ENV.new(env, namespace=namespace or client.namespace)
    request = ClaimRequest(str(uuid.uuid4()), member, image, startup_timeout, idle_timeout, can_wait=timeout > 0)
    claimer = Claimer(client, target, request)
    try:
        for _ in _tries(client, timeout):
            if sandbox := claimer.step():
                return sandbox
        raise ClaimError(f"no sandbox of {target} was running after {timeout:g} s: {claimer.why_waiting}")
    except BaseException:
        claimer.give_up()
        raise


def _tries(client: Client, timeout: float) -> Iterator[None]:
    clock, wait = client.clock, _FIRST_WAIT
    deadline = clock.monotonic() + timeout
    yield
    while (left := deadline - clock.monotonic()) > 0:
        clock.sleep(min(wait * (0.5 + clock.random()), left))
        wait = min(wait * 1.5, _LONGEST_WAIT)
        yield


class ClaimRequest(NamedTuple):
    """The id of a claim, and the options of `claim` that say which sandbox is wanted."""

    sandbox_id: str
    member: str | None = None
    image: str | None = None
    startup_timeout: float | None = None
    idle_timeout: float | None = None
    can_wait: bool = True


class Claimer:
    """One claim, as steps that never wait. At most one Pod is ever claimed, whichever requests fail."""

    def __init__(self, client: Client, env: Object, request: ClaimRequest) -> None:
        self.why_waiting = ""
        self._client = client
        self._env = env
        self._request = request
        self._id = request.sandbox_id
        self._unanswered: tuple[Object, transitions.Terms] | None = None  # a write that may have taken effect
        self._claimed: Object | None = None
        self._image_before: str | None = None

    def step(self) -> Sandbox | None:
        """Return the sandbox if it runs. Otherwise set `why_waiting`, or raise if waiting cannot help."""
        try:
            if self._claimed is not None:
                self._claimed = self._read_starting(self._claimed)
            elif not (self._unanswered and self._take(*self._unanswered)):
                self._search()
            if self._claimed is not None:
                self._claimed = self._started_if_unchanged(self._claimed)
        except (ApiError, TransportError) as error:
            if isinstance(error, ApiError) and error.status < 500 and error.status != 429:
                raise
            self.why_waiting = str(error)
            return None
        if self._claimed is None:
            return None
        if phase_of(self._claimed) == marks.RUNNING:
            return Sandbox(self._client, self._claimed)
        self.why_waiting = f"{self._claimed} is still starting{_detail(self._claimed)}"
        if transitions.has_started(self._claimed):
            self.why_waiting += ", although its image runs; check that sandbox-controller runs with --run-pools"
        return None

    def give_up(self) -> None:
        """Release the Pod, if one has been claimed or may have been."""
        pod = self._claimed or (self._unanswered and self._unanswered[0])
        try:
            if pod:
                with contextlib.suppress(ClaimError):  # the unanswered write has not taken effect
                    release(self._client, pod.name, namespace=pod.namespace, sandbox_id=self._id)
        except (ApiError, TransportError) as error:
            log.warning("%s may still be claimed, because it could not be released: %s", pod, error)

    def _read_starting(self, pod: Object) -> Object:
        try:
            return read_claimed(self._client, pod, self._id)
        except ClaimError as error:
            # The controller deletes a Pod as soon as it has timed out, so only the last look at it has the cause.
            raise ClaimError(f"the sandbox did not start{_detail(pod)}: {error}") from None

    def _started_if_unchanged(self, pod: Object) -> Object:
        """An admission webhook may rewrite the claimed image to the Pod's old one, as when it adds a mirror's name.

        The container then does not restart, so the controller would never see the sandbox start.
        """
        if phase_of(pod) == marks.STARTING and main_image(pod) == self._image_before:
            patch = transitions.starting_to_running(pod, self._client.clock.time())
            with contextlib.suppress(ConflictError, NotFoundError):  # the next step reads the Pod again
                return self._client.patch(pod, patch, type="strategic", field_manager=FIELD_MANAGER)
        return pod

    def _search(self) -> None:
        try:
            env = self._client.get(ENV, self._env.name, namespace=self._env.namespace)
        except NotFoundError:
            raise ClaimError(f"{self._env} does not exist") from None
        if env.deleting:
            raise ClaimError(f"{self._env} is being deleted")
        reasons = []
        for member in self._members(env):
            if (reason := self._search_member(env, member)) is None:
                return
            reasons.append(f'member "{member}": {reason}')
        ready = find_condition(env.get("status"), "Ready")
        if ready is None:
            reasons.insert(0, "the env has no status; check that sandbox-controller is running")
        elif ready.get("status") != "True":
            reasons.insert(0, f"the env is not ready: {ready.get('message')}")
        self.why_waiting = some(reasons, "; ", _REASONS_SHOWN)

    def _members(self, env: Object) -> list[str]:
        """The env's status says which cluster this is, so that a claimer needs no --local-cluster-id."""
        by_cluster = {key: [each["name"] for each in members] for key, members in segments(env).items()}
        if self._request.member is None:
            local = (each["clusterID"] for each in dig(env, "status", "clusters") or () if each.get("isLocal"))
            return by_cluster.get(next(local, ""), [])
        if self._request.member not in (names := [name for each in by_cluster.values() for name in each]):
            raise ClaimError(f'{env} has no member "{self._request.member}"; it has {some(names, ", ", 10) or "none"}')
        return [self._request.member]

    def _search_member(self, env: Object, name: str) -> str | None:
        """Claim one of the member's Pods, or return why there is none."""
        if problem := label_problem(marks.POOL_LABEL, name) or name_problem(name):
            return f"its name cannot be a label of Pods: {problem}"
        try:
            pool = self._client.get(POOL, name, namespace=env.namespace)
        except NotFoundError:
            return "it has no pool"
        if pool.deleting or not is_owned_by(pool, env):
            return "its pool is being deleted" if pool.deleting else "its pool is not this env's"
        try:
            terms = self._terms(pool.spec_as(PodRecipe))
        except (EventfulError, ValueError) as error:
            return str(error)
        self._stamp(pool)
        for pod in self._candidates(pool):
            if not self._request.can_wait and main_image(pod) != terms.image:
                # The claim would be canceled at once, and a warm Pod would be lost.
                return f"its idle Pods need time to start {terms.image}, so the timeout must be above 0"
            if self._take(pod, terms):
                return None
        return _why_empty(pool)

    def _terms(self, recipe: PodRecipe) -> transitions.Terms:
        if self._request.image and is_same_image(self._request.image, recipe.idle_image):
            raise ClaimError(f'"{self._request.image}" is the idle image, which cannot be claimed')
        if not (image := self._request.image or dig(main_container({"template": recipe.template}), "image")):
            raise ValueError("its pool's template has no image, and the claim names none")
        startup = _seconds(self._request.startup_timeout, recipe.default_startup_timeout, "defaultStartupTimeout")
        idle = _seconds(self._request.idle_timeout, recipe.default_idle_timeout, "defaultIdleTimeout")
        return transitions.Terms(self._id, image, startup or transitions.DEFAULT_STARTUP_TIMEOUT, idle)

    def _stamp(self, pool: Object) -> None:
        """Tell the autoscaler that the pool is in demand."""
        now = self._client.clock.time()
        if abs(now - (time_in(pool.annotations.get(marks.LAST_CLAIM_TRIED)) or 0)) < _STAMP_PERIOD:
            return
        patch = {"metadata": {"annotations": {marks.LAST_CLAIM_TRIED: timestamp(now)}}}
        try:
            self._client.patch(pool, patch, field_manager=FIELD_MANAGER)
        except (ApiError, TransportError) as error:
            log.warning("the autoscaler does not learn of this claim, because %s cannot be patched: %s", pool, error)

    def _candidates(self, pool: Object) -> Iterator[Object]:
        """Yield the Pods that may be claimed. The order is random, so that concurrent claimers try different ones."""
        labels = f"{marks.POOL_LABEL}={pool.name},{_IDLE_PODS}"
        limit = _FIRST_LISTED
        while True:
            pods = self._client.list(POD, namespace=pool.namespace, label_selector=labels, limit=limit)
            usable = [pod for pod in pods if is_claimable(pod) and is_owned_by(pod, pool)]
            yield from sorted(usable, key=lambda _: self._client.clock.random())
            if len(pods) < limit or limit == _MOST_LISTED:
                return
            limit = min(limit * _GROWTH, _MOST_LISTED)

    def _take(self, pod: Object, terms: transitions.Terms) -> bool:
        """Claim the Pod if it has not changed since it was read.

        After a failure that leaves the outcome open, the next step calls this again. The write is then either made, or
        can never be made, and the Pod shows whose it is.
        """
        self._unanswered, self._image_before = (pod, terms), main_image(pod)
        try:
            patch = transitions.claiming(pod, terms, self._client.clock.time())
            self._claimed = self._client.patch(pod, patch, type="strategic", field_manager=FIELD_MANAGER)
        except (ConflictError, NotFoundError):
            with contextlib.suppress(NotFoundError):
                live = self._client.get(POD, pod.name, namespace=pod.namespace)
                if sandbox_id(live) == self._id:
                    self._claimed = live
        self._unanswered = None
        return self._claimed is not None


def _seconds(given: float | None, default: str, field: str) -> int | None:
    try:
        seconds = parse_duration(default or "0") if given is None else given
    except ValueError as error:
        raise ValueError(f"its pool's spec.{field}: {error}") from None
    return min(math.ceil(seconds), LONGEST_TIMEOUT) if seconds > 0 else None


def _detail(pod: Object) -> str:
    reason = waiting_reason(pod)
    return f" ({reason})" if reason else ""


def _why_empty(pool: Object) -> str:
    status = pool.get("status") or {}
    if "phase" not in status:
        return "its pool has no status; check that sandbox-controller runs with --run-pools"
    for name, bad in (("Ready", "False"), ("Degraded", "True")):
        if dig(condition := find_condition(status, name), "status") == bad:
            return str(dig(condition, "message"))
    claimed = status.get("startingReplicas", 0) + status.get("runningReplicas", 0)
    return f"no Pod is idle (replicas: {pool['spec']['replicas']}, claimed: {claimed})"
