"""Converts between the two forms of a built-in kind that the server offers in two API versions."""

from kit.objects import Object
from kit.testing.fake.kinds import Served
from kit.testing.fake.refusals import NotModelledError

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
