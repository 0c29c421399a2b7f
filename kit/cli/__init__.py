"""The `controller-kit` command."""

import click

from kit.cli.cluster import cluster
from kit.cli.new import new
from kit.runtime import VERSION


@click.group(commands=[new, cluster], context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(VERSION, message="controller-kit %(version)s")
def main() -> None:
    """Start a controller's project, and a cluster to try it on."""
