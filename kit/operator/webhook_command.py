"""The subcommand that prints what an operator's webhooks need: a Service, their configurations, and rights."""

import re
from collections.abc import Sequence

import click

from kit.kinds import CLUSTER_ROLE, CUSTOM_RESOURCE_DEFINITION, ROLE, SECRET, SERVICE, SERVICE_ACCOUNT
from kit.manager.command.flags import NAMESPACE, OBJECT_NAME
from kit.manager.command.manifests import print_manifests, same_as_controller, url_option
from kit.manager.serving.names import secret_name, service_name
from kit.objects import Kind, Object
from kit.objects.access import binding, rule
from kit.objects.codec import Json
from kit.objects.crd.conversion import WEBHOOK_PORT
from kit.objects.names import plural_of
from kit.operator.admission_function import AdmissionFunction

_KEEP_CURRENT = ("get", "list", "watch", "patch")


def webhook_command(name: str, functions: Sequence[AdmissionFunction], converted: Sequence[str]) -> click.Command:
    """`converted` has the names of the CRDs whose conversion the operator serves."""
    service = service_name(name)

    @click.command("webhooks", context_settings={"show_default": True})
    @click.option(
        "--namespace", "-n", type=NAMESPACE, help="Where the controller's Pods run. It is required without --url."
    )
    @click.option(
        "--webhook-cert-secret",
        type=OBJECT_NAME,
        default=secret_name(name),
        help=same_as_controller("The Secret that holds the certificate."),
    )
    @click.option(
        "--webhook-configuration-name",
        type=OBJECT_NAME,
        default=name,
        help=same_as_controller("The name of the webhook configurations."),
    )
    @url_option
    def print_webhooks(
        namespace: str | None, webhook_cert_secret: str, webhook_configuration_name: str, url: str | None
    ) -> None:
        """Print the webhooks' Service and configurations, and the rights for their certificate."""
        if namespace is None and url is None:
            raise click.UsageError(
                f"pass --namespace with the namespace of the controller's Pods, where the API server calls {service}"
            )
        namespace = namespace or "default"
        if url is None and not re.fullmatch(r"[a-z].{,62}", service):
            raise click.ClickException(
                f"{service} cannot be a Service's name; give the Operator a name that begins with a letter and has at "
                "most 55 characters"
            )
        # A webhook that is down would otherwise refuse the Pods, or the Secret, that it needs to come back.
        exempt = [namespace, "kube-system"]
        with_exemptions = [each for each in functions if (each.kind == SECRET if url else each.is_for_built_in_kind)]

        def entry(function: AdmissionFunction) -> Json:
            target = {"name": service, "namespace": namespace, "path": function.path, "port": WEBHOOK_PORT}
            client_config = {"url": url + function.path} if url else {"service": target}
            return function.registration(client_config, exempt if function in with_exemptions else ())

        configurations = [
            kind.new(
                webhook_configuration_name, webhooks=[entry(it) for it in functions if it.configuration_kind == kind]
            )
            for kind in dict.fromkeys(each.configuration_kind for each in functions)
        ]
        holders = {each.kind: [each.name] for each in configurations}
        holders |= {CUSTOM_RESOURCE_DEFINITION: list(converted)} if converted else {}
        rights = _rights(SERVICE_ACCOUNT.new(name, namespace=namespace), webhook_cert_secret, holders)
        objects = [*rights, *([] if url else [_service(service, namespace, name)]), *configurations]
        print_manifests(objects)
        if url is None:
            click.echo(
                f"The Pods need the label app.kubernetes.io/name={name}, a container port 9443 that is named webhook, "
                f"and the flag --webhook-cert-secret={webhook_cert_secret}.",
                err=True,
            )
        elif converted:
            click.echo(f"To have conversions called at that URL too, apply the output of `crds --url {url}`.", err=True)
        if kinds := sorted({each.kind.name for each in with_exemptions}):
            places = " and ".join(dict.fromkeys(exempt))
            click.echo(f"The webhooks for {', '.join(kinds)} are not called in {places}.", err=True)

    return print_webhooks


def _service(service: str, namespace: str, operator: str) -> Object:
    # The port is found by its name, so the Pods of an earlier release that serves no webhooks get no requests.
    port = {"name": "webhook", "port": WEBHOOK_PORT, "targetPort": "webhook"}
    spec = {"selector": {"app.kubernetes.io/name": operator}, "ports": [port]}
    return SERVICE.new(service, namespace=namespace, spec=spec)


def _rights(account: Object, secret: str, holders: dict[Kind, list[str]]) -> list[Object]:
    """`holders` has the names of the objects that have a caBundle. Every rule is limited by name."""
    name = service_name(account.name)
    of_secret = rule("", "secrets", "create", *_KEEP_CURRENT) | {"resourceNames": [secret]}
    of_bundles = [
        rule(kind.group, plural_of(kind.name), *_KEEP_CURRENT) | {"resourceNames": names}
        for kind, names in holders.items()
    ]
    roles = [ROLE.new(name, namespace=account.namespace, rules=[of_secret]), CLUSTER_ROLE.new(name, rules=of_bundles)]
    return [each for role in roles for each in (role, binding(role, account))]
