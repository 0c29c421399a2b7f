"""`python -m scripts.manual` builds the site into `build/manual/site`."""

import click

from scripts.manual.errors import ManualError
from scripts.manual.site import prepare, zensical
from scripts.public_api import PACKAGES, ROOT


@click.command()
@click.option("--serve", is_flag=True, help="After the build, serve the site at http://localhost:8000.")
def main(serve: bool) -> None:
    """Build the manual as a site, and fail if a link is broken."""
    folder = ROOT / "build/manual"
    try:
        settings = prepare(ROOT, PACKAGES, folder)
    except ManualError as error:
        raise click.ClickException(str(error)) from error
    if zensical("build", settings, "--strict"):
        raise click.ClickException("The site has the problems above. Fix them in the original pages, not in build/.")
    click.echo(f"The site is in {folder / 'site'}.")
    if serve:
        raise SystemExit(zensical("serve", settings))


main()
