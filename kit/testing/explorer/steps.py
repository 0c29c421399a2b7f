"""What the user, or somebody else, does in one step of a scenario. A script is a tuple of steps."""

from dataclasses import dataclass
from typing import Any, Literal, cast

from kit.objects import Kind, Object, merge_patch_between
from kit.objects.codec import Json, decode, encode
from kit.objects.patches import json_pointer
from kit.objects.paths import FieldPath
from kit.testing.explorer.inputs import Inputs
from kit.testing.scene import USER, Scene
from kit.testing.workloads.faults import PodFaults

SOMEBODY_ELSE = "somebody-else"  # a field manager


@dataclass(frozen=True)
class Create:
    """Create each of the objects that does not exist."""

    inputs: Inputs

    def perform(self, scene: Scene) -> None:
        for obj in self.inputs.objects:
            target = _placed(scene, obj)
            live = scene.find(obj.kind, obj.name, namespace=obj.namespace)
            if live is None or live.deleting:  # the server refuses the second, which ends the scenario
                scene.user.create(obj | {"metadata": obj.metadata | target.metadata}, field_manager=USER)
                if obj.get("status"):
                    scene.patch(obj.kind, obj.name, namespace=obj.namespace, status=obj["status"])


@dataclass(frozen=True)
class Modify:
    """From now on, a container is never ready if its `signature` is among the `broken` ones."""

    before: Inputs
    inputs: Inputs
    is_undo: bool = False
    broken: frozenset[bytes] = frozenset()

    def perform(self, scene: Scene) -> None:
        if self.broken:
            faults = cast(PodFaults, scene.run_workloads())
            faults.breaks = lambda container: signature(container) in self.broken
        for old, new in zip(self.before.objects, self.inputs.objects, strict=True):
            if patch := merge_patch_between(old, new):
                scene.user.patch(_placed(scene, new), patch, field_manager=USER)


@dataclass(frozen=True)
class Delete:
    """Delete the samples that have these indexes. If those are all the primary ones, nothing should be left."""

    inputs: Inputs
    indexes: tuple[int, ...]
    propagation: Literal["Background", "Foreground"] = "Background"

    def perform(self, scene: Scene) -> None:
        for index in self.indexes:
            scene.user.delete(_placed(scene, self.inputs.objects[index]), propagation=self.propagation)


@dataclass(frozen=True)
class Recreate:
    """Delete a sample, and create it again the moment that it is gone. Only the simulation can be that quick."""

    inputs: Inputs
    index: int


@dataclass(frozen=True)
class Tamper:
    """Somebody else sets one field of a child to the `encoded` value. With no path, they delete the child."""

    inputs: Inputs
    kind: Kind
    namespace: str
    name: str
    path: FieldPath = ()
    encoded: bytes = b"null"
    expects_repair: bool = True

    def perform(self, scene: Scene) -> None:
        target = scene.new(self.kind, self.name, namespace=self.namespace)
        if self.path:
            patch = [{"op": "replace", "path": json_pointer(self.path), "value": decode(self.encoded)}]
            scene.user.patch(target, patch, type="json", field_manager=SOMEBODY_ELSE)
        else:
            scene.user.delete(scene.user.get(self.kind, self.name, namespace=target.namespace))


Step = Create | Modify | Delete | Recreate | Tamper
Script = tuple[Step, ...]


def signature(container: Json) -> bytes:
    """What decides whether a container works."""
    parts: list[Any] = [container.get(each) for each in ("image", "command", "args", "env", "resources")]
    return encode(parts, sort=True)


def _placed(scene: Scene, obj: Object) -> Object:
    return scene.new(obj.kind, obj.name, namespace=obj.namespace)
