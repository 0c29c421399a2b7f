"""The subcommands that print the CRDs and RBAC objects that must be installed before a controller can run."""

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import click

from kit.files import to_yaml, write_output
from kit.manager.command.crd_check import check_crds
from kit.manager.command.flags import LEASE_NAME, NAMESPACE
from kit.manager.election.elector import LEASE, MOST_SHARDS
from kit.manager.serving.names import service_name
from kit.objects import Access, Kind, Object, cluster_role
from kit.objects.access import RBAC, binding, rule
from kit.objects.crd.compatibility import conversion_service
from kit.objects.crd.conversion import with_service

_WHERE = "Where the controller's Pods run."


def manifest_commands(
    name: str, *, access: Iterable[Access], crds: Iterable[Mapping[str, Any]] = ()
) -> list[click.Command]:
    """Return subcommands for a click group: `rbac`, and also `crds` if any CRDs are given.

    `name` must be the name that is passed to `manager_options`.
    """
    crds = list(crds)
    print_rbac = rbac_command(name, list(access), crds)
    return [crds_command(name, crds), print_rbac] if crds else [print_rbac]


def same_as_controller(meaning: str) -> str:
    """The help text of a flag that the controller has too."""
    return f"{meaning} Pass the same value as to the controller."


def _checked_url(context: click.Context, parameter: click.Parameter, url: str | None) -> str | None:
    if url is not None and not re.fullmatch(r"https://[^/?#@\s]+/?", url):
        raise click.BadParameter(f"{url!r} must be like https://127.0.0.1:9443, without a path")
    return url and url.removesuffix("/")


url_option = click.option(
    "--url",
    callback=_checked_url,
    help="Have the API server call the controller at this URL, such as https://127.0.0.1:9443, instead of a Service.",
)


def crds_command(
    name: str, crds: Sequence[Mapping[str, Any]], converted_elsewhere: Sequence[str] = ()
) -> click.Command:
    """`converted_elsewhere` names the CRDs that an operator uses, but whose conversion it does not serve."""

    @click.command("crds")
    @click.option(
        "--namespace", "-n", type=NAMESPACE, help=f"{_WHERE} It is required to print a CRD with a conversion webhook."
    )
    @url_option
    @click.option(
        "--check",
        "files",
        metavar="FILE",
        multiple=True,
        help="Print no CRD, and fail if a change from the CRDs in FILE would break stored objects or clients.",
    )
    @click.option(
        "--allow", metavar="CHANGE", multiple=True, help="With --check: accept a change, such as v1:spec.size."
    )
    def print_crds(namespace: str | None, url: str | None, files: tuple[str, ...], allow: tuple[str, ...]) -> None:
        """Print the CustomResourceDefinitions."""
        if allow and not files:
            raise click.UsageError("--allow needs --check FILE")
        complete = [with_service(each, service_name(name), namespace or "", url) for each in _distinct(crds)]
        for each in converted_elsewhere:
            click.echo(
                f"{each} is left out, because the operator that controls this kind must serve its conversion. "
                f"If no operator controls it, add the kind to Operator({name!r}, defines=[...]).",
                err=True,
            )
        if files:
            check_crds(complete, files, allow, converted_elsewhere)
            return
        for crd in complete:
            if conversion_service(crd).get("namespace") == "":
                raise click.UsageError(
                    f"pass --namespace with the namespace of the controller's Pods, which convert {Object(crd).name}"
                )
        print_manifests(complete)

    return print_crds


def rbac_command(name: str, access: Sequence[Access], crds: Sequence[Mapping[str, Any]]) -> click.Command:
    @click.command("rbac", context_settings={"show_default": True})
    @click.option("--namespace", "-n", type=NAMESPACE, default="default", help=_WHERE)
    @click.option("--leader-election-id", type=LEASE_NAME, default=name, help=same_as_controller("The Lease's name."))
    @click.option(
        "--shards",
        type=click.IntRange(1, MOST_SHARDS),
        default=1,
        metavar="N",
        help=same_as_controller("The number of shards."),
    )
    def print_rbac(namespace: str, leader_election_id: str, shards: int) -> None:
        """Print a ServiceAccount with the controller's rights."""
        account = Kind("v1", "ServiceAccount").new(name, namespace=namespace)
        roles = [cluster_role(name, access, crds=crds), _lease_role(account, leader_election_id, shards)]
        print_manifests([account, *(each for role in roles for each in (role, binding(role, account)))])

    return print_rbac


def _distinct(crds: Sequence[Mapping[str, Any]]) -> list[Mapping[str, Any]]:
    found: dict[str, Mapping[str, Any]] = {}
    for crd in crds:
        if found.setdefault(name := Object(crd).name, crd) != crd:
            raise click.ClickException(
                f"there are two different CRDs named {name}, and applying the second would replace the first; "
                "for several versions, declare one CustomResource with versions=[Version(...)]"
            )
    return list(found.values())


def _lease_role(account: Object, lease: str, shards: int) -> Object:
    # RBAC cannot restrict `create` by resource name. With shards, no verb can be restricted by name, because each
    # replica has its own Lease with a new name.
    if shards > 1:
        rules = [rule(LEASE.group, "leases", "get", "list", "watch", "create", "update", "patch", "delete")]
    else:
        own = rule(LEASE.group, "leases", "get", "list", "watch", "update") | {"resourceNames": [lease]}
        rules = [rule(LEASE.group, "leases", "create"), own]
    return Kind(f"{RBAC}/v1", "Role").new(f"{account.name}-lease", namespace=account.namespace, rules=rules)


def print_manifests(objects: Iterable[Mapping[str, Any]]) -> None:
    write_output("---\n".join(to_yaml(each, sort_keys=False) for each in objects))
