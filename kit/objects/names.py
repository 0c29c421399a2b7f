"""What Kubernetes accepts as a name, a label or annotations. A `problem` is what is wrong, or `None`."""

import re
from collections.abc import Mapping

_DNS_LABEL = r"[a-z0-9](?:[-a-z0-9]*[a-z0-9])?"
_SUBDOMAIN = re.compile(rf"{_DNS_LABEL}(?:\.{_DNS_LABEL})*")
_LABEL_PART = re.compile(r"[A-Za-z0-9](?:[-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?")
_ANNOTATION_BYTES = 256 * 1024
_LABEL_RULE = "at most 63 letters, digits, '-', '_' or '.', with a letter or digit at each end"


def name_problem(name: str) -> str | None:
    """Return why Kubernetes would refuse this name, or `None`.

    The rule is that of custom resources and most built-in kinds: a DNS subdomain.
    """
    if len(name) <= 253 and _SUBDOMAIN.fullmatch(name):
        return None
    return f"{name!r} must be at most 253 lower-case letters, digits, '-' or '.', with a letter or digit at each end"


def namespace_problem(name: str) -> str | None:
    """Return why Kubernetes would refuse this name for a namespace, or `None`."""
    if len(name) <= 63 and re.fullmatch(_DNS_LABEL, name):
        return None
    return f"{name!r} is not a namespace's name: at most 63 lower-case letters, digits or '-'"


def plural_of(kind_name: str) -> str:
    """By English rules, which hold for every built-in kind."""
    word = kind_name.lower()
    if word == "endpoints":
        return word
    if re.search("[^aeiou]y$", word):
        return f"{word[:-1]}ies"
    return f"{word}es" if word.endswith(("s", "x", "z", "ch", "sh")) else f"{word}s"


def label_problem(key: str, value: str = "") -> str | None:
    """Return why Kubernetes would refuse this label, or `None`."""
    prefix, slash, name = key.rpartition("/")
    if not _LABEL_PART.fullmatch(name) or (slash and name_problem(prefix)):
        return f"the label key {key!r} must be an optional DNS name and '/', then {_LABEL_RULE}"
    if not isinstance(value, str) or (value and not _LABEL_PART.fullmatch(value)):
        return f"the value {value!r} of label {key} must be a string of {_LABEL_RULE}"
    return None


def annotations_problem(annotations: Mapping[str, str]) -> str | None:
    """Return why Kubernetes would refuse these annotations, or `None`."""
    for key in annotations:
        if label_problem(key.lower()):
            return f"the annotation key {key!r} must be an optional DNS name and '/', then {_LABEL_RULE}"
    if sum(len(key) + len(str(value).encode()) for key, value in annotations.items()) > _ANNOTATION_BYTES:
        return f"the annotations may not have more than {_ANNOTATION_BYTES} bytes in all"
    return None
