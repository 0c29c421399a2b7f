"""One document's values, put together from a parser's events, with the line of each and within limits."""

import math
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from kit.files.scalars import Scalar, as_key
from kit.objects.paths import FieldPath

DEEPEST = 100
TOO_DEEP = f"values are nested more deeply than the limit of {DEEPEST} levels"
# A key, a scalar, a map and a list each count as one value, which can take 300 bytes of memory. No object that the API
# server accepts has this many, so the limit matters only for a very long List.
MOST_VALUES = 2_000_000
# What aliases may add to a file, with each value counted as its text and `_OVERHEAD` more.
MOST_EXPANSION = 16 * 2**20
_OVERHEAD = 16

MERGE = object()  # the key `<<`


class FileError(ValueError):
    """A file cannot be used. Each of `problems` is one line, with the file, the line and the cause."""

    def __init__(self, *problems: str) -> None:
        super().__init__("\n".join(problems))
        self.problems = problems


def raise_error(error: FileError) -> None:
    raise error


class Repeat(NamedTuple):
    """A key that its map has twice. The later one counts."""

    path: FieldPath
    line: int
    earlier_line: int


@dataclass
class Document:
    source: str
    value: Any = None
    line: int = 1
    repeats: list[Repeat] = field(default_factory=list)
    # By the `id` of each map and list: the lines of its keys or items.
    lines: dict[int, Any] = field(default_factory=dict)

    def where(self, path: FieldPath) -> str:
        """The file, and the line of as much of `path` as is there."""
        value, line = self.value, self.line
        for step in path:
            try:
                line, value = self.lines[id(value)][step], value[step]
            except (LookupError, TypeError):
                break
        return f"{self.source}, line {line}"


class _Anchored(NamedTuple):
    value: Any
    size: int
    height: int


@dataclass(slots=True)
class _Open:
    """A map or a list whose end has not come yet."""

    value: Any
    lines: Any
    line: int
    anchor: str | None
    size_before: int
    height: int = 1
    key: Any = None
    key_line: int = 0
    merged: frozenset[str] | set[str] = frozenset()


class Builder:
    """For one file. Its errors quote no value, which may be a token."""

    def __init__(self, source: str) -> None:
        self.documents: list[Document] = []
        self._source = source
        self._document = Document(source)
        self._open: list[_Open] = []
        self._anchors: dict[str, _Anchored] = {}
        self._size = 0
        self._expansion = 0
        self._values = 0

    def take(self) -> list[Document]:
        """Return the complete documents, and forget them and any incomplete one."""
        documents, self.documents = self.documents, []
        self._document, self._open, self._anchors, self._values = Document(self._source), [], {}, 0
        return documents

    def error(self, line: int, cause: str) -> FileError:
        return FileError(f"{self._source}, line {line}: {cause}")

    def begin(self, kind: type, line: int, anchor: str | None = None) -> None:
        self._count(line)
        self._require_depth(1, line)
        opened = _Open(kind(), kind(), line, anchor, self._size)
        self._open.append(opened)
        self._size += _OVERHEAD

    def end(self) -> None:
        ended = self._open.pop()
        if ended.lines:
            self._document.lines[id(ended.value)] = ended.lines
        if ended.anchor is not None:
            self._anchors[ended.anchor] = _Anchored(ended.value, self._size - ended.size_before, ended.height)
        self._add(ended.value, ended.line, ended.height)

    def scalar(self, value: Scalar | object, line: int, anchor: str | None = None) -> None:
        self._count(line)
        if type(value) is float and not math.isfinite(value):
            raise self.error(line, "JSON has no infinity and no NaN; put the value in quotes if it is text")
        size = _OVERHEAD + (len(value) if type(value) is str else 0)
        self._size += size
        if anchor is not None:
            self._anchors[anchor] = _Anchored(value, size, 0)
        self._add(value, line, 0)

    def alias(self, anchor: str, line: int) -> None:
        if (found := self._anchors.get(anchor)) is None:
            raise self.error(line, "not valid YAML: an alias (*) has no complete anchor (&) before it in its document")
        self._size += found.size
        self._expansion += found.size
        if self._expansion > MOST_EXPANSION:
            raise self.error(line, f"aliases expand to more than the limit of {MOST_EXPANSION >> 20} MiB")
        self._require_depth(found.height, line)
        self._add(found.value, line, found.height)

    def _count(self, line: int) -> None:
        self._values += 1
        if self._values > MOST_VALUES:
            start = self._open[0].line if self._open else line
            raise self.error(start, f"this document has more than the limit of {MOST_VALUES:,} keys and values")

    def _require_depth(self, more: int, line: int) -> None:
        if len(self._open) + more > DEEPEST:
            raise self.error(line, TOO_DEEP)

    def _add(self, value: Any, line: int, height: int) -> None:
        parent = self._open[-1] if self._open else None
        if parent is not None and parent.key is None and type(parent.value) is dict:
            if value is None or height:
                raise self.error(line, "a key must be text; if this is a template's {{ }}, render it first")
            parent.key, parent.key_line = value if type(value) is str or value is MERGE else as_key(value), line
            return
        value = "<<" if value is MERGE else value
        if parent is None:
            self._document.value, self._document.line = value, line
            self.documents.append(self._document)
            self._document, self._anchors = Document(self._source), {}
            return
        if height >= parent.height:
            parent.height = height + 1
        if parent.key is None:
            parent.value.append(value)
            parent.lines.append(line)
        elif parent.key is MERGE:
            self._merge(parent, value)
        else:
            if parent.key in parent.value:
                self._note_repeat(parent)
            parent.value[parent.key], parent.lines[parent.key] = value, parent.key_line
        parent.key = None

    def _note_repeat(self, parent: _Open) -> None:
        if isinstance(parent.merged, set) and parent.key in parent.merged:
            parent.merged.remove(parent.key)
        else:
            self._values += len(self._open)  # the path is kept too
            path = tuple(len(each.value) if each.key is None else each.key for each in self._open)
            path = tuple(step for step in path if step is not MERGE)
            self._document.repeats.append(Repeat(path, parent.key_line, parent.lines[parent.key]))

    def _merge(self, parent: _Open, value: Any) -> None:
        """As in kubectl, and against YAML's own rule, a merge overwrites the keys that stand before it."""
        merged = parent.merged = parent.merged if isinstance(parent.merged, set) else set()
        for each in reversed(value if isinstance(value, list) else [value]):
            if not isinstance(each, dict):
                raise self.error(parent.key_line, "not valid YAML: << takes a map, or a list of maps")
            merged.update(name for name in each if name not in parent.value)
            parent.value.update(each)
            parent.lines.update(self._document.lines[id(each)] if each else {})
