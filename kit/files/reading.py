"""From files, folders and standard input to the objects in them."""

import functools
import os
import sys
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

from kit.files.documents import Document, FileError, Repeat, raise_error
from kit.files.parsing import LARGEST, documents_in
from kit.objects import CrdSchema, Object
from kit.objects.codec import decode, encode
from kit.objects.paths import FieldPath, nearest, path_text
from kit.runtime import shortened

_SUFFIXES = (".yaml", ".yml", ".json")
_LARGEST_OBJECT = 3 * 2**20
_LONGEST_NAME = 253
_MOST_PROBLEMS = 20  # of one object


class Manifest:
    """One object as a file has it. It has an `api_version` and a `kind_name`, and nothing else has been checked."""

    def __init__(self, document: Document, path: FieldPath, content: dict[str, Any], repeats: list[Repeat]) -> None:
        self.api_version: str = content["apiVersion"]
        self.kind_name: str = content["kind"]
        self._document = document
        self._path = path
        self._content = content
        self._repeats = repeats

    @functools.cached_property
    def name(self) -> str:
        """Empty if it has none that is text."""
        name = metadata.get("name") if isinstance(metadata := self._content.get("metadata"), dict) else None
        return name if isinstance(name, str) else ""

    def where(self, *path: str | int) -> str:
        """The file and the line of a field, or of the nearest one above it that is there."""
        return self._document.where((*self._path, *path))

    def to_object(self, schema: CrdSchema | None = None) -> Object:
        """With a `schema`, it is checked as the API server would, and gets its defaults. Raises `FileError`."""
        about = f"{shortened(self.kind_name, _LONGEST_NAME)} {shortened(self.name, _LONGEST_NAME)}".strip()
        problems = [_twice(self._document, each, len(self._path), f"{about}: ") for each in self._repeats]
        if len(encoded := encode(self._content)) > _LARGEST_OBJECT:
            raise FileError(f"{self.where()}: {about}: as JSON it is larger than the API server's limit of 3 MiB")
        obj = Object(decode(encoded))
        for path, cause in (schema or CrdSchema()).problems(obj):
            problems.append(f"{self.where(*path)}: {about}: {path_text(path)}: {cause}")
        if (more := len(problems) - _MOST_PROBLEMS) > 0:
            problems[_MOST_PROBLEMS:] = [f"{self.where()}: {about}: and {more} more"]
        if problems:
            raise FileError(*problems)
        return schema.with_defaults(obj) if schema else obj


def read_manifests(
    *sources: str | os.PathLike[str], recursive: bool = False, on_error: Callable[[FileError], None] = raise_error
) -> Iterator[Manifest]:
    """Each source is a file, a folder, or `-` for standard input. Lists are opened, and empty documents skipped.

    A file or a document that cannot be read raises `FileError`, or with `on_error` goes there while the rest is read.
    """
    for source in sources:
        name = "standard input" if source == "-" else os.fspath(source)
        try:
            if source != "-" and name and Path(name).is_dir():
                for file in _files_in(Path(name), recursive):
                    yield from read_manifests(file, on_error=on_error)
                continue
            documents = documents_in(_bytes_of(source), name, on_error)
        except OSError as error:
            on_error(FileError(f"{error.filename or name}: {error.strerror}"))
        else:
            yield from manifests_in(documents, on_error)


def manifests_in(
    documents: Iterable[Document], on_error: Callable[[FileError], None] = raise_error
) -> Iterator[Manifest]:
    for document in documents:
        yield from _manifests(document, (), document.value, document.repeats, on_error)


def _bytes_of(source: str | os.PathLike[str]) -> bytes:
    """No more than is needed to tell that it is too large."""
    if source == "-":
        return sys.stdin.buffer.read(LARGEST + 1) if sys.stdin else b""
    with open(source, "rb") as file:  # noqa: PTH123 (to Path, an empty name is the current folder)
        return file.read(LARGEST + 1)


def _files_in(folder: Path, recursive: bool) -> Iterator[Path]:
    for each in sorted(folder.iterdir()):
        if not each.is_dir():
            if each.suffix in _SUFFIXES and each.stem != "kustomization":
                yield each
        elif recursive and not each.is_symlink():
            yield from _files_in(each, recursive)


def _manifests(
    document: Document, path: FieldPath, value: Any, repeats: list[Repeat], on_error: Callable[[FileError], None]
) -> Iterator[Manifest]:
    """A repeated key deep in an object matters only to whoever uses that object. One at its top may hide another."""
    if doubled := next((each for each in repeats if len(each.path) == len(path) + 1), None):
        on_error(FileError(f"{_twice(document, doubled, len(path))}; is a --- missing between two objects?"))
        return
    match value:
        case None:
            pass
        case {"kind": str(kind), "items": list() | None as items} if _is_list(kind, items or []):
            # A typed list, as the server sends it, names its items' kind only once.
            implied = {"apiVersion": value.get("apiVersion"), "kind": kind.removesuffix("List")}
            of_items: dict[FieldPath, list[Repeat]] = {}
            for each in repeats:
                of_items.setdefault(each.path[: len(path) + 2], []).append(each)
            for index, item in enumerate(items or ()):
                inner, item = (*path, "items", index), implied | item if isinstance(item, dict) else item
                yield from _manifests(document, inner, item, of_items.get(inner, []), on_error)
        case {"apiVersion": str(api_version), "kind": str(kind)} if api_version and kind:
            yield Manifest(document, path, value, repeats)
        case dict():
            lacking = next(
                name for name in ("apiVersion", "kind") if not (isinstance(value.get(name), str) and value[name])
            )
            near = [name for name in value if nearest(name, [lacking]) and name != lacking]
            cause = f"{near[0]} is not a field; did you mean {lacking}?" if near else f"the object has no {lacking}"
            on_error(FileError(f"{document.where((*path, *near[:1]))}: {cause}"))
        case _:
            cause = "expected an object with apiVersion and kind; for several, use --- or a List"
            on_error(FileError(f"{document.where(path)}: {cause}"))


def _is_list(kind: str, items: list[Any]) -> bool:
    """Somebody's AllowList is an object like any other."""
    return kind == "List" or (
        kind.endswith("List") and all(isinstance(each, dict) and "metadata" in each for each in items)
    )


def _twice(document: Document, repeat: Repeat, depth: int, about: str = "") -> str:
    field = path_text(repeat.path[depth:])
    return f"{document.source}, line {repeat.line}: {about}{field}: duplicate key, also on line {repeat.earlier_line}"
