"""The controller."""

from examples.webapp.component import web_component
from examples.webapp.kinds import CONFIG_MAP, OWNED, WEB_APP
from kit import Client, ControllerHandler, ControllerKit, InformerFactory, Object, Result, Watch
from kit.components import ApplyMetrics, ReconcileContext


class WebAppHandler(ControllerHandler):
    agent_name = "webapp-operator"
    kind = WEB_APP

    def __init__(self, client: Client, metrics: ApplyMetrics | None) -> None:
        self.client = client
        self.metrics = metrics

    def sync(self, app: Object) -> Result:
        with ReconcileContext(self.client, app, recorder=self.recorder, metrics=self.metrics) as context:
            return web_component(app).reconcile(context)

    def watches(self) -> list[Watch]:
        self.informer.add_index("database", database_of)
        return [Watch(CONFIG_MAP, lambda config: self.informer.keys_by_index("database", config.key))]


def database_of(app: Object) -> str | None:
    name = app["spec"].get("database")
    return f"{app.namespace}/{name}" if name else None


def webapp_kit(informers: InformerFactory, metrics: ApplyMetrics | None = None) -> ControllerKit:
    handler = WebAppHandler(informers.client, metrics)
    return ControllerKit(handler, informers.client, informers.informer(WEB_APP), OWNED)
