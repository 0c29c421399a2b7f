from events import Event, EventfulError
from kit import Client, ControllerHandler, ControllerKit, InformerFactory, Kind, Object

WIDGET = Kind("example.com/v1", "Widget")
CONFIG_MAP = Kind("v1", "ConfigMap")


class WidgetHandler(ControllerHandler):
    agent_name = "widget-controller"
    kind = WIDGET

    def __init__(self, client: Client) -> None:
        self.client = client

    def sync(self, widget: Object) -> bool:
        if "colour" not in widget["spec"]:
            raise EventfulError("no colour", Event("Warning", "InvalidSpec", "spec.colour is required"))
        config = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": widget.name}, "data": widget["spec"]}
        return self.client.apply(config, owner=widget).changed


if __name__ == "__main__":
    client = Client.from_kubeconfig()  # or a path; in a pod, its service account
    informers = InformerFactory(client)
    kit = ControllerKit(WidgetHandler(client), client, informers.informer(WIDGET), [informers.informer(CONFIG_MAP)])
    kit.run(workers=4)
