"""Converts between API versions: with a CRD's conversion functions, and between the two forms of an Event."""

import functools

from kit.objects import Object
from kit.objects.codec import Json
from kit.objects.crd.part_conversion import ConversionError
from kit.objects.crd.structural import Schema, pruned_and_defaulted
from kit.testing.fake.kinds import Served
from kit.testing.fake.ownership import VersionView
from kit.testing.fake.refusals import NotModelledError, RefusedError

# The fields of an Event that have another name in `events.k8s.io/v1` than in `v1`.
_NEWER_NAMES = {
    "count": "deprecatedCount",
    "firstTimestamp": "deprecatedFirstTimestamp",
    "involvedObject": "regarding",
    "lastTimestamp": "deprecatedLastTimestamp",
    "message": "note",
    "reportingComponent": "reportingController",
    "source": "deprecatedSource",
}
_OLDER_NAMES = {newer: older for older, newer in _NEWER_NAMES.items()}


def converted(obj: Object, target: Served) -> Object:
    version = target.kind.api_version
    if target.kind.name != "Event":
        raise NotModelledError(
            f"the fake cluster cannot convert {obj} from {obj['apiVersion']} to {version}; "
            "use the same version everywhere, or a ControlPlane"
        )
    names = _OLDER_NAMES if version == "v1" else _NEWER_NAMES
    content = {names.get(name, name): value for name, value in obj.items() if value}
    # Each version has its own set of fields that are shown even if they are empty.
    return Object(target.schema.source["always"] | content, apiVersion=version)


def through_webhook(obj: Json, served: Served, api_version: str) -> Object:
    """Call the functions that the webhook of the `served` kind would call."""
    if obj["apiVersion"] == api_version:
        return Object(obj)
    if served.conversion is None:
        raise NotModelledError(
            f"the fake cluster calls no conversion webhook, so it cannot convert {Object(obj)} from "
            f"{obj['apiVersion']} to {api_version}; install the `crd` of a CustomResource that has the conversion "
            "functions, or use only the CRD's storage version"
        )
    try:
        return served.conversion.convert(obj, api_version)
    except ConversionError as error:
        message = f"conversion webhook for {obj['apiVersion']}, Kind={obj['kind']} failed: {error}"
        raise RefusedError(500, "", message) from error


def version_views(served: Served) -> dict[str, VersionView]:
    """Each API version of a kind that has conversion functions. As in a `FieldManager`, its own version is `""`."""
    own = served.kind.api_version

    def show(api_version: str, schema: Schema, obj: Json) -> Json:
        typed = {"apiVersion": own, "kind": served.kind.name} | obj
        if typed["apiVersion"] == api_version:
            return typed
        shown = through_webhook(typed, served, api_version)
        content = pruned_and_defaulted({**shown, "metadata": {}}, schema, defaults=False)
        return {**content, "metadata": shown.metadata}

    return {
        "" if api_version == own else api_version: VersionView(schema, functools.partial(show, api_version, schema))
        for api_version, schema in (served.schemas or {}).items()
    }
