"""`Target`: the kind that a pipeline writes, and whether it writes whole objects or only some fields."""

from typing import Self

from kit.client.core import DEFAULT_FIELD_MANAGER
from kit.informers import InformerFactory
from kit.objects import Kind
from kit.pipeline.requests import Delta, DeltaType
from kit.pipeline.resource import Resource
from kit.pipeline.targets.writers import Patcher, Updater, ViewUpdater, Writer
from kit.pipeline.views.view_store import ViewStore
from kit.runtime import current_sync
from kit.runtime.facade import core_of


class Target(Resource):
    """An `Updater` creates, replaces and deletes whole objects. A `Patcher` sets and withdraws fields of existing ones.

    `namespace` is where a pipeline watches its outputs; without it, that is wherever its informers watch.
    """

    _KEYS = {"type": ("type", (str,)), "namespace": ("namespace", (str,))}  # noqa: RUF012 (a ClassVar in the base)

    def __init__(self, resource: Kind | Resource | str, type: str = "Updater", *, namespace: str | None = None) -> None:
        super().__init__(resource)
        if type not in ("", "Updater", "Patcher"):
            raise ValueError(f"type: a target is an Updater or a Patcher, not {type!r}")
        self.type = type or "Updater"
        self.namespace = namespace
        self._field_manager: str | None = None
        self._writers: dict[str, Writer] = {}

    def bind(
        self, informers: InformerFactory, *, views: ViewStore | None = None, field_manager: str | None = None
    ) -> Self:
        """Two Patchers of one object each need a `field_manager`. The default is the controller's, plus `-patcher`."""
        bound: Self = super().bind(informers, views=views)
        bound._field_manager, bound._writers = field_manager, {}
        return bound

    def write(self, delta: Delta) -> bool:
        """Write one change through a bound target. Returns whether anything changed. `delta` is left as it is."""
        sync = current_sync()
        manager = self._field_manager or f"{sync.controller if sync else DEFAULT_FIELD_MANAGER}-patcher"
        if manager not in self._writers:
            self._writers[manager] = writer_for(self, manager, labelled=False)
        writer, deleted = self._writers[manager], DeltaType(delta.type) is DeltaType.DELETED
        obj = writer.prepare(delta.object)
        return writer.withdraw(obj) if deleted else writer.put(obj).changed

    def __str__(self) -> str:
        return f"{super().__str__()}<type:{self.type}>"


def writer_for(target: Target, mark: str, *, labelled: bool) -> Writer:
    """`mark` is a Patcher's field manager. If `labelled`, it is the label by which an Updater knows its outputs."""
    core = core_of(target)
    resource = core.served(target.namespace, str(target))
    if target.type == "Patcher":
        return Patcher(core.store, resource, mark)
    if isinstance(core.store, ViewStore):
        return ViewUpdater(core.store, resource)
    return Updater(core.store, resource, mark if labelled else None, core.factory.client.clock)
