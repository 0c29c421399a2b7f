"""A claimed sandbox, and what its user can do with it: keep it alive, and release it."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Self

from controllers.sandbox.kinds import Json
from controllers.sandbox.pool import marks, transitions
from controllers.sandbox.pool.pods import has_ended, is_claimed, phase_of, sandbox_id
from kit import Object
from kit.kinds import POD
from kit.runtime import ConflictError, NotFoundError

if TYPE_CHECKING:
    from kit import Client

FIELD_MANAGER = "sandbox-claimer"
_ATTEMPTS = 10


class ClaimError(Exception):
    """No sandbox could be claimed, or a claim has ended. The message gives the reason."""


class Sandbox:
    """A running sandbox, as `claim` returns it. As a context manager, it is released when the block ends.

    `pod` is the Pod as it was when the sandbox began to run, and `id` is the UUID of this claim.
    """

    def __init__(self, client: Client, pod: Object) -> None:
        self.pod = pod
        self.id = sandbox_id(pod) or ""
        self._client = client

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        release(self._client, self)

    def __repr__(self) -> str:
        return f"<Sandbox {self.id} in {self.pod}>"


class _ClaimEndedError(ClaimError):
    """The Pod was claimed once, or is gone."""


def keep_alive(
    client: Client, sandbox: Sandbox | str, *, namespace: str | None = None, sandbox_id: str | None = None
) -> None:
    """Restart a sandbox's idle timeout. Raise `ClaimError` if its claim has ended.

    `sandbox` is what `claim` returned, or the name of its Pod. With a name, `namespace` defaults to the client's, and
    `sandbox_id` makes sure that the Pod still serves that claim.
    """
    pod, wanted_id = _identify(client, sandbox, namespace, sandbox_id)
    _write(client, pod, wanted_id, lambda live: transitions.keeping_alive(live, client.clock.time()))


def release(
    client: Client, sandbox: Sandbox | str, *, namespace: str | None = None, sandbox_id: str | None = None
) -> bool:
    """End a claim. The controller then deletes the Pod, and creates a new one. The arguments are those of `keep_alive`.

    Return `False` if the claim had already ended. Raise `ClaimError` if the Pod is idle, or serves another claim.
    """

    def patch_for(live: Object) -> Json:
        stop = transitions.Stop("Canceled" if phase_of(live) == marks.STARTING else "Completed")
        return transitions.stopping(live, stop, client.clock.time())

    try:
        _write(client, *_identify(client, sandbox, namespace, sandbox_id), patch_for)
    except _ClaimEndedError:
        return False
    return True


def read_claimed(client: Client, pod: Object, wanted_id: str | None) -> Object:
    """Read the Pod from the API server. Raise `ClaimError` unless it is claimed, and with `wanted_id` if given."""
    try:
        live = client.get(POD, pod.name, namespace=pod.namespace)
    except NotFoundError:
        raise _ClaimEndedError(
            f"{pod} does not exist; if the controller stopped it, its pool's Events say why"
        ) from None
    if pod.uid not in ("", live.uid):
        raise _ClaimEndedError(f"{pod} has been deleted, and another Pod has its name")
    if marks.POOL_LABEL not in live.labels or phase_of(live) == marks.IDLE:
        raise ClaimError(f"{pod} is not a claimed sandbox")
    if wanted_id not in (None, sandbox_id(live)):
        raise ClaimError(f"{pod} does not serve the sandbox {wanted_id!r}")
    if live.deleting or has_ended(live) or not is_claimed(live):
        reasons = (live.annotations.get(key) for key in (marks.FAILURE_REASON, marks.STOP_REASON))
        reason = next(filter(None, reasons), "it is being deleted" if live.deleting else "its containers have ended")
        raise _ClaimEndedError(f"the sandbox in {pod} has stopped: {reason}")
    return live


def _identify(
    client: Client, sandbox: Sandbox | str, namespace: str | None, wanted_id: str | None
) -> tuple[Object, str | None]:
    if isinstance(sandbox, Sandbox):
        return sandbox.pod, sandbox.id
    if not isinstance(sandbox, str):
        raise TypeError(f"pass the Sandbox that claim returned, or its Pod's name, not a {type(sandbox).__name__}")
    return POD.new(sandbox, namespace=namespace or client.namespace), wanted_id


def _write(client: Client, pod: Object, wanted_id: str | None, patch_for: Callable[[Object], Json]) -> None:
    for attempts_left in reversed(range(_ATTEMPTS)):
        live = read_claimed(client, pod, wanted_id)
        try:
            client.patch(live, patch_for(live), type="strategic", field_manager=FIELD_MANAGER)
        except (ConflictError, NotFoundError):
            if not attempts_left:
                raise
        else:
            return
