import logging
from typing import Annotated, Literal

from msgspec import Meta, Struct

from kit import Client, ControllerHandler, ControllerKit, InformerFactory, Kind, Object
from kit.objects import custom_resource_definition

GADGET = Kind("example.com/v1", "Gadget")
CONFIG_MAP = Kind("v1", "ConfigMap")


class GadgetSpec(Struct, rename="camel"):
    """A gadget, as `kubectl explain` describes it."""

    colour: Literal["red", "green", "blue"]
    part_count: Annotated[int, Meta(ge=1)] = 1


GADGET_CRD = custom_resource_definition(GADGET, plural="gadgets", spec=GadgetSpec)


class GadgetHandler(ControllerHandler):
    agent_name = "gadget-controller"
    kind = GADGET

    def __init__(self, client: Client) -> None:
        self.client = client

    def sync(self, gadget: Object) -> bool:
        spec = gadget.spec_as(GadgetSpec)  # a spec that does not fit becomes a Warning Event that names the field
        config = CONFIG_MAP.new(gadget.name, data={"colour": spec.colour, "parts": str(spec.part_count)})
        return self.client.apply(config, owner=gadget).changed


if __name__ == "__main__":
    logging.basicConfig(level=logging.INFO)
    client = Client.from_kubeconfig()
    client.apply(GADGET_CRD)
    informers = InformerFactory(client)
    kit = ControllerKit(GadgetHandler(client), client, informers.informer(GADGET), [informers.informer(CONFIG_MAP)])
    kit.run(workers=4)
