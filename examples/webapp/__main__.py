"""`python -m examples.webapp`."""

import click

from examples.webapp.handler import webapp_kit
from examples.webapp.kinds import CRD, WEB_APP
from kit import Manager, manager_options
from kit.components import ApplyMetrics
from kit.files import to_yaml


@click.group(invoke_without_command=True, context_settings={"show_default": True})
@manager_options("webapp-operator", primary=WEB_APP)
def main(manager: Manager) -> None:
    """Keep a ConfigMap, a Deployment and a Service for each WebApp."""
    manager.add(webapp_kit(manager.informers, ApplyMetrics(manager.registry)))
    manager.run()


@main.command("crd")
def print_crd() -> None:
    """Print the CustomResourceDefinition."""
    click.echo(to_yaml(CRD, sort_keys=False), nl=False)


main(prog_name="python -m examples.webapp")
