"""The real informers, stepped by the test and not by threads."""

from kit.controller import ControllerKit
from kit.informers import InformerFactory
from kit.runtime.errors import is_expected

MOST_SYNCS = 10_000


class FakeInformers(InformerFactory):
    """For a client of a `FakeCluster`. Caches learn of others' writes only at `deliver` or `settle`."""

    def deliver(self) -> None:
        """Fill the caches, and take in every watch event that is waiting."""
        while any([informer.step() for informer in self._all()]):  # noqa: C419 (each gets its turn)
            pass

    def settle(self, *kits: ControllerKit, most_syncs: int = MOST_SYNCS) -> None:
        """Deliver, sync and send Events until nothing is left to do without moving the clock.

        An error that the kit would log with a traceback, such as a `KeyError` in a handler, is raised here.
        """
        for _ in range(most_syncs + 1):
            self.deliver()
            synced = [_step(kit) for kit in kits]
            for kit in kits:
                while kit.event_recorder.step():
                    pass
            if not any(synced):
                break
        else:
            raise AssertionError(f"still busy after {most_syncs} syncs: does every sync change something?")
        self.deliver()
        if stuck := self._unsynced():
            raise AssertionError("; ".join(f"no list of {each.kind.name}: {each._problem}" for each in stuck))


def _step(kit: ControllerKit) -> bool:
    try:
        return kit.step(raise_errors=True)
    except Exception as error:
        if not is_expected(error):
            raise
        return True
