"""Small handlers with one classic bug each. With `mended=True`, each is its own correct twin."""

from contextlib import suppress

from kit import ControllerHandler, ControllerKit
from kit.objects import is_owned_by, owner_reference, timestamp
from kit.runtime import ApiError, ConflictError
from kit.testing import SETTLE
from tests.support.kinds import CONFIG_MAP, THING

FINALIZER = "test.example/clean-up"


class Cloud:
    """An outside system."""

    def __init__(self):
        self.buckets = {}

    def put(self, name, text):
        self.buckets[name] = text

    def remove(self, name):
        self.buckets.pop(name, None)

    def state(self):
        return self.buckets


class Classic(ControllerHandler):
    """`scenario` is its ordinary life, and `done` says that it ended well."""

    agent_name, kind = "things", THING
    outside, without = None, ()

    def __init__(self, informers, cloud, mended):
        self.client, self.cloud, self.mended = informers.client, cloud, mended
        self.children = informers.informer(CONFIG_MAP)

    @classmethod
    def builders(cls, mended):
        def build(informers, cloud=None):
            return ControllerKit(
                cls(informers, cloud, mended), informers.client, informers.informer(THING), [CONFIG_MAP]
            )

        return [build]

    @staticmethod
    def scenario(world):
        world.create(THING, "a", spec={"text": "red"})
        yield
        world.patch(THING, "a", spec={"text": "blue"})

    @staticmethod
    def done(world):
        return [each["data"] for each in world.list(CONFIG_MAP)] == [{"text": "blue"}]

    def apply_child(self, thing):
        self.client.apply(CONFIG_MAP.new(thing.name, data={"text": thing["spec"]["text"]}), owner=thing)

    def set_status(self, thing, **status):
        self.client.apply_status(thing, status)

    def set_finalizer(self, thing, present):
        (self.client.add_finalizer if present else self.client.remove_finalizer)(thing, FINALIZER)


class DoubleCreateAfterALostReply(Classic):
    def sync(self, thing):
        owned, data = self.children.owned_by(thing), {"text": thing["spec"]["text"]}
        if not owned:
            metadata = {"generateName": "child-", "ownerReferences": [owner_reference(thing)]}
            name = f"child-{thing.uid}" if self.mended else ""
            self.client.create(CONFIG_MAP.new(name, namespace=thing.namespace, metadata=metadata, data=data))
        elif owned[0]["data"] != data:
            self.client.patch(owned[0], {"data": data})


class OfTheCloud(Classic):
    outside = Cloud

    @staticmethod
    def scenario(world):
        world.create(THING, "kept", spec={"text": "red"})
        yield
        world.create(THING, "a", spec={"text": "blue"})
        yield
        world.delete(THING, "a")

    @staticmethod
    def done(world):
        return world.outside.buckets == {"kept": "red"} and not world.find(THING, "a")


class FinalizerRemovedBeforeCleanUp(OfTheCloud):
    def sync(self, thing):
        if not thing.deleting:
            self.set_finalizer(thing, True)
            self.cloud.put(thing.name, thing["spec"]["text"])
        elif self.mended:
            self.cloud.remove(thing.name)
            self.set_finalizer(thing, False)
        else:
            self.set_finalizer(thing, False)
            self.cloud.remove(thing.name)


class FinalizerAddedAfterTheOutsideCreate(OfTheCloud):
    def sync(self, thing):
        if thing.deleting:
            self.cloud.remove(thing.name)
            self.set_finalizer(thing, False)
        elif self.mended:
            self.set_finalizer(thing, True)
            self.cloud.put(thing.name, thing["spec"]["text"])
        else:
            self.cloud.put(thing.name, thing["spec"]["text"])
            self.set_finalizer(thing, True)


class StatusWrittenBeforeTheWork(Classic):
    def sync(self, thing):
        text = thing["spec"]["text"]
        if self.mended:
            self.apply_child(thing)
            self.set_status(thing, note=text)
        elif thing.get("status", {}).get("note") != text:
            self.set_status(thing, note=text)
            self.apply_child(thing)


class ActingOnAnEdge(Classic):
    """It takes the child away on seeing "draining", which every Thing is on its way to "off"."""

    without = ("crash", "race", "recreate", "refusal", "lost reply", "conflict")  # so that only a relist shows it

    def sync(self, thing):
        text = thing["spec"]["text"]
        if text == "on":
            self.apply_child(thing)
        elif text == "draining" or self.mended:
            for child in self.children.owned_by(thing):
                self.client.delete(child)

    @staticmethod
    def scenario(world):
        world.create(THING, "a", spec={"text": "on"})
        yield SETTLE
        for text in ("draining", "off"):
            world.patch(THING, "a", spec={"text": text})
            yield

    @staticmethod
    def done(world):
        return not world.list(CONFIG_MAP)


class AdoptionByName(Classic):
    def sync(self, thing):
        child = self.children.get(thing.name, namespace=thing.namespace)
        if child is None or is_owned_by(child, thing) or self.mended:
            self.apply_child(thing)
        elif child.owner_references[0]["name"] == thing.name:
            self.client.patch(child, {"data": {"text": thing["spec"]["text"]}})


class ATimestampThatLoops(Classic):
    def sync(self, thing):
        self.apply_child(thing)
        status = thing.get("status", {})
        if status.get("phase") != thing["spec"]["text"] or not self.mended:
            self.set_status(thing, phase=thing["spec"]["text"], note=timestamp(self.client.clock.time()))


class DeleteWithoutAPrecondition(Classic):
    def sync(self, thing):
        if thing["spec"]["text"] == "on":
            self.apply_child(thing)
            return
        for child in self.children.owned_by(thing):
            with suppress(ConflictError):
                self.client.delete(child if self.mended else CONFIG_MAP.new(child.name, namespace=child.namespace))

    @staticmethod
    def scenario(world):
        world.create(THING, "a", spec={"text": "on"})
        yield
        world.patch(THING, "a", spec={"text": "off"})
        yield
        world.delete(CONFIG_MAP, "a")
        world.create(CONFIG_MAP, "a", data={"text": "the user's own"})

    @staticmethod
    def done(world):
        return world.find(CONFIG_MAP, "a")


class TwoControllersFightOverAField(Classic):
    """Each passes its own test, alone."""

    def sync(self, thing):
        label = self.agent_name if self.mended else "team"
        mine = THING.new(
            thing.name, namespace=thing.namespace, metadata={"uid": thing.uid, "labels": {label: self.agent_name}}
        )
        self.client.apply(mine)

    @classmethod
    def builders(cls, mended):
        rivals = (type("Rival", (cls,), {"agent_name": name}) for name in ("red", "blue"))
        return [build for rival in rivals for build in Classic.builders.__func__(rival, mended)]

    @staticmethod
    def done(world):
        return world.find(THING, "a").labels


class ASwallowedError(Classic):
    def sync(self, thing):
        try:
            self.apply_child(thing)
        except ApiError:
            if self.mended:
                raise


class StateKeptInMemory(Classic):
    """It remembers what it has done, and after a restart does it again."""

    def sync(self, thing):
        done = self.__dict__.setdefault("done_for", set())
        self.apply_child(thing)
        if not (thing.get("status") if self.mended else thing.uid in done):
            self.set_status(thing, note=timestamp(self.client.clock.time()))
            done.add(thing.uid)
