"""`Workloads`: how a test makes Pods unhealthy."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection
from enum import Enum

from kit.objects.codec import Json


class PodFault(Enum):
    NEVER_READY = "never ready"
    CRASH = "crash"
    FAIL = "fail"


class Workloads(ABC):
    """What `run_workloads()` returns. Each method applies to the Pods that exist and to those that are made later.

    `image` selects the containers with exactly that image. `name` selects the Pod of that name, and the Pods of the
    workload of that name. With both, a container must match both. With neither, every Pod is selected. Where several
    calls select a container, the last one decides.
    """

    def never_ready(self, *, image: str | None = None, name: str | None = None) -> None:
        """The containers run, but do not become ready. A Job's Pod does not finish."""
        self._add(image, name, PodFault.NEVER_READY)

    def crash(self, *, image: str | None = None, name: str | None = None) -> None:
        """The containers exit with status 1, and are restarted with a back-off if the Pod's `restartPolicy` allows."""
        self._add(image, name, PodFault.CRASH)

    def fail(self, *, image: str | None = None, name: str | None = None) -> None:
        """The Pods end in the phase `Failed`.

        A ReplicaSet, StatefulSet or DaemonSet would replace failed Pods without end. So only its running Pods fail,
        and its new Pods crash instead.
        """
        self._add(image, name, PodFault.FAIL)

    def heal(self, *, image: str | None = None, name: str | None = None) -> None:
        """The containers are healthy again, without waiting for a back-off. A Pod that has failed stays failed."""
        self._add(image, name, None)

    @abstractmethod
    def _add(self, image: str | None, name: str | None, fault: PodFault | None) -> None: ...


class PodFaults(Workloads):
    """What the test has asked for. The last rule that matches a container decides."""

    def __init__(self, on_change: Callable[[], None]) -> None:
        self.rules: list[tuple[str | None, str | None, PodFault | None]] = []
        self.breaks: Callable[[Json], bool] | None = None  # whether a container with this spec is never ready
        self._on_change = on_change

    def _add(self, image: str | None, name: str | None, fault: PodFault | None) -> None:
        for argument, value in (("image", image), ("name", name)):
            if value is not None and not (isinstance(value, str) and value):
                raise TypeError(f"{argument} must be a string that is not empty, not {value!r}")
        if image is None and name is None:
            self.rules.clear()
        if self.rules or fault:
            self.rules.append((image, name, fault))
        self._on_change()

    def of(self, image: str, names: Collection[str]) -> PodFault | None:
        for wanted_image, wanted_name, fault in reversed(self.rules):
            if wanted_image in (None, image) and (wanted_name is None or wanted_name in names):
                return fault
        return None
