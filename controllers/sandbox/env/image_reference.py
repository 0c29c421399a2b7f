"""Checks image references against Docker's grammar: `[host[:port]/]path[:tag][@digest]`, or a bare digest."""

import re

NAME_LENGTH = 255

_HOST_LABEL = r"[A-Za-z0-9]++(?:-++[A-Za-z0-9]++)*+"
_HOST = rf"(?:{_HOST_LABEL}(?:\.{_HOST_LABEL})*+|\[[0-9A-Fa-f:]++\])(?::[0-9]++)?"
_PART = r"[a-z0-9]++(?:(?:\.|__?|-++)[a-z0-9]++)*+"
_TAG = r"[A-Za-z0-9_][A-Za-z0-9_.-]{0,127}"
_DIGEST = r"(?:sha256:[0-9a-f]{64}|sha384:[0-9a-f]{96}|sha512:[0-9a-f]{128})"
_REFERENCE = re.compile(rf"(?P<name>(?:{_HOST}/)?{_PART}(?:/{_PART})*+)(?::{_TAG})?(?:@{_DIGEST})?")


def is_image_reference(text: object) -> bool:
    # A bare digest needs no rule of its own, because `sha256:...` matches as a name and a tag.
    found = _REFERENCE.fullmatch(text) if isinstance(text, str) else None
    return found is not None and len(found["name"]) <= NAME_LENGTH


def is_same_image(one: str, other: str) -> bool:
    """Whether both name one image. A container runtime reports `python` as `docker.io/library/python:latest`."""
    return _short_form(one) == _short_form(other)


def _short_form(image: str) -> str:
    return re.sub(r"^((index\.)?docker\.io/)?(library/)?|:latest$", "", image)
