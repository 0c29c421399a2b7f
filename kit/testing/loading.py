"""The objects that a test gives as dicts, YAML text, files or folders."""

import os
from collections.abc import Iterator, Mapping
from typing import Any

from kit.files import read_manifests
from kit.files.parsing import parse
from kit.files.reading import manifests_in
from kit.objects import Object
from kit.objects.codec import encode
from kit.objects.crd.conversion import ConvertingCrd

Loadable = str | os.PathLike[str] | Mapping[str, Any]


def objects_in(source: Loadable) -> Iterator[tuple[str, Object]]:
    """Each with where it stands. A string is a path, unless it has a line break or starts with a brace."""
    if isinstance(source, ConvertingCrd):
        return iter([("the object", source.copy())])
    if isinstance(source, Mapping):
        manifests = manifests_in(parse(encode(source), "the object"))
    elif isinstance(source, str) and ("\n" in source or source.lstrip().startswith("{")):
        manifests = manifests_in(parse(source.encode(), "the text"))
    else:
        manifests = read_manifests(source)
    return ((each.where(), each.to_object()) for each in manifests)
