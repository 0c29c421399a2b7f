import click

from examples.widget import CONFIG_MAP, WIDGET, WidgetHandler
from kit import ControllerKit, Manager, manager_options


@click.command()
@manager_options("widget-controller", primary=WIDGET)
def main(manager: Manager) -> None:
    """Keep a ConfigMap for each Widget."""
    widgets = manager.informers.informer(WIDGET)
    manager.add(ControllerKit(WidgetHandler(manager.client), manager.client, widgets, [CONFIG_MAP]))
    manager.run()


if __name__ == "__main__":
    main()
