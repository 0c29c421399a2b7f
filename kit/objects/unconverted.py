"""The annotations that mark an object whose spec or status could not be converted from another version.

A spec or a status is unconverted exactly as long as its annotation is there, whatever else is edited.
"""

from collections.abc import Mapping
from contextlib import suppress

import msgspec

from kit.objects.codec import Json

UNCONVERTED = {"spec": "controller-kit/unconverted", "status": "controller-kit/unconverted-status"}


class Unconverted(msgspec.Struct, omit_defaults=True, rename="camel"):
    """The conversion from `version` to `target` has failed. `problem` quotes no value of the object, but `error` may.

    For a spec, `original` is what it was in `version`, and `shown` is what `target` got in its place.
    """

    version: str
    target: str
    problem: str
    error: str = ""
    original: Json | None = None
    shown: Json | None = None


def read_unconverted(annotations: Mapping[str, str], part: str) -> Unconverted | None:
    with suppress(KeyError, msgspec.DecodeError, RecursionError):  # anyone may have edited the annotation
        return msgspec.json.decode(annotations[UNCONVERTED[part]], type=Unconverted)
    return None


def why_unconverted(annotations: Mapping[str, str], part: str) -> str | None:
    """The cause and the ways to fix it, or `None` if the spec or the status is not marked."""
    if (key := UNCONVERTED[part]) not in annotations:
        return None
    if (note := read_unconverted(annotations, part)) is None:
        return f"the {part} could not be converted from another version; check it, and remove the annotation {key}"
    return (
        f"the {part} could not be converted from {note.version}: {note.problem}. Correct it in {note.version}, "
        f"or write the whole {part} in {note.target} and remove the annotation {key}"
    )
