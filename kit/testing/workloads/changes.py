"""The writes that a stand-in can ask for. `who` names the writer, where that is not the stand-in's usual name."""

from typing import NamedTuple

from kit.objects import Object
from kit.objects.codec import Json


class Creation(NamedTuple):
    obj: Object
    who: str = ""


class Edit(NamedTuple):
    """The fields of `metadata` and `spec` replace those of the same name. `status` replaces the whole status."""

    obj: Object
    metadata: Json | None = None
    spec: Json | None = None
    status: Json | None = None
    who: str = ""


class Removal(NamedTuple):
    obj: Object
    options: Json | None = None
    who: str = ""


Change = Creation | Edit | Removal


def status_change(obj: Object, status: Json) -> Edit | None:
    return None if status == obj.get("status") else Edit(obj, status=status)


def without_zeros(**fields: object) -> Json:
    """The API server leaves out most fields of a status that are zero or empty."""
    return {name: value for name, value in fields.items() if value}
