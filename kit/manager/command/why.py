"""The subcommand that asks a running controller about an object."""

import click
import msgspec

from kit.files import write_output
from kit.manager.command.flags import ADDRESS, NAMESPACE
from kit.manager.serving.debug import DEBUG_PATH, UNCLEAR
from kit.manager.serving.server import Address, parse_address
from kit.manager.why.printing import OUTPUTS, Output, printed
from kit.manager.why.report import Report
from kit.runtime import one_line, shortened

MANIFESTS_ADDRESS = "127.0.0.1:8082"
TIMEOUT = 15.0  # longer than the endpoint takes to give up


def why_command() -> click.Command:
    """Return the subcommand `why` for a click group. It asks a controller that runs with `--debug-bind-address`."""

    @click.command("why", context_settings={"show_default": True})
    @click.argument("subject", metavar="[KIND/NAME]", required=False)
    @click.option("--namespace", "-n", type=NAMESPACE, help="Needed only if several namespaces have such an object.")
    @click.option("--address", type=ADDRESS, default=MANIFESTS_ADDRESS, help="The controller's --debug-bind-address.")
    @click.option("--output", "-o", type=click.Choice(OUTPUTS), default="text", help="mermaid prints only the tree.")
    def why(subject: str | None, namespace: str | None, address: str, output: Output) -> None:
        """Ask a running controller what it is doing about an object, and why.

        Without an object, it lists the failing, the waiting, the slowest and the most often synced objects.
        """
        kind, _, name = (subject or "").partition("/")
        if subject is not None and not (kind and name and "/" not in name and subject.isprintable()):
            raise click.UsageError(f"write the object as KIND/NAME and its namespace with --namespace, not {subject!r}")
        if subject is None and output == "mermaid":
            raise click.UsageError("--output=mermaid draws the tree of one object, so name one as KIND/NAME")
        if (parsed := parse_address(address)) is None:
            raise click.UsageError(f"--address needs a host and a port, such as {MANIFESTS_ADDRESS}")
        question = {"kind": kind, "name": name, "namespace": namespace or ""}
        write_output(printed(_ask(parsed._replace(host=parsed.host or "127.0.0.1"), question), output))

    return why


def _ask(address: Address, question: dict[str, str]) -> Report:
    import urllib3  # only this subcommand needs it before a kubeconfig is read

    try:
        answer = urllib3.request(
            "GET", f"http://{address}{DEBUG_PATH}", fields=question, retries=False, timeout=TIMEOUT
        )
    except urllib3.exceptions.HTTPError as error:
        cause = one_line(str(error.__cause__ or error))
        raise click.ClickException(
            f"no controller answers at {address} ({cause}). Start the controller with --debug-bind-address, "
            "and run this command in its Pod or behind `kubectl port-forward`"
        ) from None
    text = one_line(shortened(answer.data.decode(errors="replace").strip(), 500))
    if answer.status == UNCLEAR:
        raise click.ClickException(text)
    if answer.status == 500:
        raise click.ClickException(f"the controller at {address} could not answer: {text}")
    try:
        return msgspec.json.decode(answer.data, type=Report)
    except msgspec.DecodeError:
        raise click.ClickException(
            f"{address} answers with HTTP {answer.status} and no report. It is not a controller's "
            "--debug-bind-address, or the controller is of another release than this command"
        ) from None
