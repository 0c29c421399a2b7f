"""`crds --check`: compares a controller's CRDs with the earlier ones in a file."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any, Literal

import click
import msgspec

from kit.files import FileError, Manifest, read_manifests, write_output
from kit.objects import Object, path_text, without_nulls
from kit.objects.crd.compatibility import CrdChange, risky_changes
from kit.objects.crd.definition import CRD
from kit.objects.object import as_object
from kit.runtime import one_line


class _CelRule(msgspec.Struct):
    rule: str


class _SchemaNode(msgspec.Struct, rename="camel"):
    """The keywords whose values the comparison relies on. Like the classes below, it only validates a file."""

    type: str = ""
    format: str = ""
    properties: dict[str, Any] = {}
    additional_properties: dict[str, Any] | bool = False
    items: dict[str, Any] = {}
    required: list[str] = []
    enum: list[Any] = []
    all_of: list[Any] = []
    any_of: list[Any] = []
    minimum: float = 0
    maximum: float = 0
    multiple_of: float = 0
    min_length: float = 0
    max_length: float = 0
    min_items: float = 0
    max_items: float = 0
    min_properties: float = 0
    max_properties: float = 0
    keys: list[str] = msgspec.field(default=[], name="x-kubernetes-list-map-keys")
    rules: list[_CelRule] = msgspec.field(default=[], name="x-kubernetes-validations")


class _Selectable(msgspec.Struct, rename="camel"):
    json_path: str


class _VersionSchema(msgspec.Struct):
    root: dict[str, Any] = msgspec.field(name="openAPIV3Schema")


class _VersionEntry(msgspec.Struct, rename="camel"):
    name: str
    served: bool
    schema: _VersionSchema
    subresources: dict[str, dict[str, str]] = {}
    selectable_fields: list[_Selectable] = []


class _CrdNames(msgspec.Struct, rename="camel"):
    kind: str
    plural: str
    short_names: list[str] = []
    categories: list[str] = []


class _CalledService(msgspec.Struct):
    service: dict[str, str | int] = {}


class _CrdWebhook(msgspec.Struct, rename="camel"):
    client_config: _CalledService | None = None


class _CrdConversion(msgspec.Struct):
    strategy: Literal["None", "Webhook"] = "None"
    webhook: _CrdWebhook | None = None


class _CrdSpec(msgspec.Struct):
    group: str
    scope: Literal["Namespaced", "Cluster"]
    names: _CrdNames
    versions: list[_VersionEntry]
    conversion: _CrdConversion | None = None


class _CrdStatus(msgspec.Struct, rename="camel"):
    stored_versions: list[str] = []


class _UnusableFileError(click.ClickException):
    exit_code = 2  # 1 means that there is a breaking change


def check_crds(
    crds: Sequence[Mapping[str, Any]], files: Sequence[str], allowed: Collection[str], ignored: Collection[str]
) -> None:
    """Print each risky change, and exit with 1 if a breaking one is not in `allowed`. `ignored` has names of CRDs."""
    ours = {crd.name: crd for crd in map(as_object, crds)}
    try:
        earlier = _earlier_crds(files, ours, ignored)
    except FileError as error:
        raise _UnusableFileError("\n".join(map(one_line, error.problems))) from None
    lines, refused, unused = [], [], dict.fromkeys(allowed)
    for manifest, old in earlier:
        for change in _changes(old, ours):
            unused.pop(change.subject, None)
            is_refused = change.breaking and change.subject not in allowed
            label = "" if is_refused else "allowed: " if change.breaking else "warning: "
            lines.append(f"{manifest.where(*change.path)}: {label}{old.name}: {change.subject}: {change.problem}")
            refused += [change.subject] * is_refused
    for each in unused:
        click.echo(one_line(f"--allow {each} matches no change, so it has no effect."), err=True)
    lines += [f"{name} is new" for name in ours if all(old.name != name for _, old in earlier)]
    if refused:
        count = "1 change" if len(refused) == 1 else f"{len(refused)} changes"
        lines.append(f"{count} would break stored objects or clients. To accept one, pass --allow '{refused[0]}'.")
    else:
        lines.append("No other change breaks stored objects or clients." if lines else "No change is breaking.")
    write_output("".join(f"{one_line(each)}\n" for each in lines))
    if refused:
        raise click.exceptions.Exit(1)


def _changes(old: Object, ours: Mapping[str, Object]) -> Iterator[CrdChange]:
    if old.name in ours:
        yield from risky_changes(old, ours[old.name])
    else:
        yield CrdChange(old.name, (), "the controller no longer has this CRD, or has it under another name")


def _earlier_crds(
    files: Sequence[str], ours: Mapping[str, Object], ignored: Collection[str]
) -> list[tuple[Manifest, Object]]:
    """A file from `kubectl get crd` has the CRDs of other programs too, so its other API groups are skipped.

    A CRD without a uid is not from a cluster. It counts as the controller's, so that a dropped group is noticed.
    """
    groups = {name.partition(".")[2] for name in ours}
    crds = [each for each in read_manifests(*files) if each.kind_name == CRD.name and each.name not in ignored]
    others = [each for each in crds if each.name and each.name.partition(".")[2] not in groups]
    if ours and len(others) == len(crds):
        raise FileError(
            f"{', '.join(files)}: there is no CustomResourceDefinition of {' or '.join(sorted(groups))} to compare "
            "with; give the output of an earlier `crds`, or of `kubectl get crd -o yaml`"
        )
    skipped = dict.fromkeys(each.name for each in others if each.to_object().metadata.get("uid"))
    if skipped:
        names = one_line(", ".join(skipped))
        click.echo(
            f"These CRDs are not compared, because the controller has none in their API groups: {names}", err=True
        )
    return [(each, _checked(each)) for each in crds if each.name not in skipped]


def _checked(manifest: Manifest) -> Object:
    if manifest.api_version != CRD.api_version:
        raise FileError(f"{manifest.where('apiVersion')}: {manifest.name}: only a CRD of {CRD.api_version} can be read")
    crd = Object(without_nulls(manifest.to_object()))

    def check(value: Any, shape: type, *path: str | int) -> None:
        try:
            msgspec.convert(value, shape)
        except msgspec.ValidationError as error:
            cause, _, inner = str(error).partition(" - at `$")
            raise FileError(f"{manifest.where(*path)}: {crd.name}: {path_text(path)}{inner[:-1]}: {cause}") from None

    def check_schema(node: Any, *path: str | int) -> None:
        check(node, _SchemaNode, *path)
        for name, inner in node.get("properties", {}).items():
            check_schema(inner, *path, "properties", name)
        for name in ("items", "additionalProperties"):
            if isinstance(node.get(name), dict):
                check_schema(node[name], *path, name)

    check(crd.get("spec"), _CrdSpec, "spec")
    check(crd.get("status", {}), _CrdStatus, "status")
    if not crd["spec"]["versions"]:
        raise FileError(f"{manifest.where('spec', 'versions')}: {crd.name}: spec.versions is empty")
    for index, version in enumerate(crd["spec"]["versions"]):
        check_schema(version["schema"]["openAPIV3Schema"], "spec", "versions", index, "schema", "openAPIV3Schema")
    return crd
