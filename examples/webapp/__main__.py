"""`python -m examples.webapp`."""

import click

from examples.webapp.handler import webapp_kit
from examples.webapp.kinds import ACCESS, CRD, WEB_APP
from kit import Manager, manager_options
from kit.components import ApplyMetrics
from kit.manager import manifest_commands

NAME = "webapp-operator"


@click.group(invoke_without_command=True, commands=manifest_commands(NAME, access=ACCESS, crds=[CRD]))
@manager_options(NAME, primary=WEB_APP)
def main(manager: Manager) -> None:
    """Keep a ConfigMap, a Deployment and a Service for each WebApp."""
    manager.add(webapp_kit(manager.informers, ApplyMetrics(manager.registry)))
    manager.run()


main(prog_name="python -m examples.webapp")
