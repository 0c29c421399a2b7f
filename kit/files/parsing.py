"""Parses a file's bytes as YAML or JSON, one document at a time.

The text stays in UTF-8. As a `str`, one emoji would make the whole file take four bytes for each character.
"""

import codecs
import contextlib
import io
import itertools
import json
import re
from collections.abc import Callable, Iterator
from typing import Any

import msgspec
import yaml

from kit.files.documents import MERGE, MOST_VALUES, TOO_DEEP, Builder, Document, FileError, raise_error
from kit.files.scalars import tagged, unquoted

LARGEST = 64 * 2**20

_NOT_UTF_8 = "the text is not UTF-8, and kubectl would garble it; save the file as UTF-8"
_PARSER: Any = getattr(yaml, "CBaseLoader", yaml.BaseLoader)
_STRING_OR_WORD = rb'"(?:[^"\\]++|\\.)*+"?|[^\s,:\[\]{}"]++'
_JSON_TOKEN = re.compile(_STRING_OR_WORD + rb"|[\[\]{}\n]")
_JSON_VALUE = re.compile(_STRING_OR_WORD + rb"|[\[{]")
_STARTS_WITH_BRACE = re.compile(rb"[ \t\r\n]*+\{")
_STARTS_WITH_KEY = re.compile(rb'[ \t\r\n]*+\{[ \t\r\n]*+"')
_BLANK = re.compile(rb"[ \t\r\n]*")
_SEPARATOR = re.compile(rb"^---(?:[ \t]*+#.*+)?[ \t\r]*+(?:\n|\Z)(?:\xef\xbb\xbf)?", re.MULTILINE)
_DIRECTIVE = re.compile(rb"^%", re.MULTILINE)


def parse(data: bytes, source: str) -> list[Document]:
    """Raises `FileError`, which begins with `source`."""
    return list(documents_in(data, source))


def documents_in(data: bytes, source: str, on_error: Callable[[FileError], None] = raise_error) -> Iterator[Document]:
    """Yield each document as soon as it is read. After an error, YAML goes on at the next `---` line, and JSON ends."""
    if len(data) > LARGEST:
        on_error(FileError(f"{source}: larger than the limit of {LARGEST >> 20} MiB"))
        return
    data, damaged = _as_utf_8(data)
    builder, json_error = Builder(source), None
    if _STARTS_WITH_BRACE.match(data) and (json_error := _json_error(data, source)) is None:
        try:
            yield from _read_json(data, builder, damaged)
        except FileError as error:
            on_error(error)
        return
    for first_line, part in _as_kubectl_splits(data):
        failure = None
        try:
            _read_yaml(part, first_line, builder, damaged)
        except FileError as error:
            failure = FileError(*error.problems)  # without the traceback, which holds what was read
        except yaml.YAMLError as error:
            meant_as_json = first_line == 1 and not builder.documents and _STARTS_WITH_KEY.match(part)
            failure = json_error if meant_as_json else _yaml_error(error, part, first_line, builder)
        if failure is None:
            yield from builder.take()
        else:
            builder.take()
            on_error(failure)


def _as_utf_8(data: bytes) -> tuple[bytes, bool]:
    """Return the text without a byte order mark, and whether undecodable bytes were replaced."""
    encoding = "utf-16" if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) else "utf-8-sig"
    with contextlib.suppress(UnicodeDecodeError):
        return data.decode(encoding).encode(), False
    return data.decode(encoding, "replace").encode(), True  # which does no harm in a comment


def _as_kubectl_splits(data: bytes) -> Iterator[tuple[int, bytes]]:
    """Yield the number of each part's first line, and the part.

    kubectl cuts a file at each `---` line, so each part may have a byte order mark, and it ends the last line.
    """
    line, opening, start, previous = 1, b"", 0, 0
    for found in itertools.chain(_SEPARATOR.finditer(data), [None]):
        end, after = found.span() if found else (len(data), len(data))
        # A directive, such as %YAML, must stay with the `---` that follows it.
        if not (found and _DIRECTIVE.search(data, previous, end)):
            if start < end:
                closing = b"" if data.endswith(b"\n", start, end) else b"\n"
                yield line, b"".join([opening, memoryview(data)[start:end], closing])
            line += opening.count(b"\n") + data.count(b"\n", start, end)
            opening, start = b"---\n", after
        previous = after


def _after_blanks(data: bytes, position: int) -> int:
    return found.end() if (found := _BLANK.match(data, position)) else position


def _json_error(data: bytes, source: str) -> FileError | None:
    """Check the syntax, up to the first document that is too large or too deep. The builder refuses that document."""
    decoder = json.JSONDecoder(object_pairs_hook=len, parse_int=len)  # the values are not kept
    position, start = _after_blanks(data, 0), -1
    while start < position < len(data):
        # The decoder does build lists, so it is given only as many values as one document may have.
        start, beyond = position, next(itertools.islice(_JSON_VALUE.finditer(data, position), MOST_VALUES, None), None)
        text = str(memoryview(data)[: beyond.end() if beyond else None], "latin-1")
        try:
            while position < len(text):
                position = _after_blanks(data, decoder.raw_decode(text, position)[1])
        except json.JSONDecodeError as error:
            if beyond is None or error.pos < len(text):
                return FileError(f"{source}, line {error.lineno}: not valid JSON: {error.msg.removesuffix(' at')}")
        except RecursionError:
            break
    return None


def _read_json(data: bytes, builder: Builder, damaged: bool) -> Iterator[Document]:
    """YAML's parser would refuse some JSON: several values in a row, and a character written as two escapes."""
    line = 1
    for found in _JSON_TOKEN.finditer(data):
        token = found[0]
        if token.startswith(b'"'):
            if damaged and "\ufffd".encode() in token:
                raise builder.error(line, _NOT_UTF_8)
            builder.scalar(_unescaped(token) if b"\\" in token else token[1:-1].decode(), line)
        elif token == b"\n":
            line += 1
        elif token in b"{[":
            builder.begin(dict if token == b"{" else list, line)
        elif token in b"]}":
            builder.end()
        else:
            builder.scalar(float(token) if isinstance(value := unquoted(token.decode()), str) else value, line)
        if builder.documents:
            yield from builder.take()


def _unescaped(token: bytes) -> str:
    try:
        return msgspec.json.decode(token, type=str)
    except msgspec.DecodeError:  # kubectl replaces a lone surrogate
        return str(json.loads(token)).encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def _read_yaml(part: bytes, first_line: int, builder: Builder, damaged: bool) -> None:
    parser = _PARSER(part)
    while (event := parser.get_event()) is not None:
        kind, line = type(event), event.start_mark.line + first_line
        if kind is yaml.ScalarEvent:
            if damaged and "\ufffd" in event.value:
                raise builder.error(line, _NOT_UTF_8)
            builder.scalar(_scalar(event, builder, line), line, event.anchor)
        elif kind is yaml.MappingStartEvent or kind is yaml.SequenceStartEvent:
            builder.begin(dict if kind is yaml.MappingStartEvent else list, line, event.anchor)
        elif kind is yaml.MappingEndEvent or kind is yaml.SequenceEndEvent:
            builder.end()
        elif kind is yaml.AliasEvent:
            builder.alias(event.anchor, line)


def _scalar(event: Any, builder: Builder, line: int) -> object:
    if event.tag is None:
        return event.value if event.style else MERGE if event.value == "<<" else unquoted(event.value)
    try:
        return MERGE if event.tag.endswith(":merge") else tagged(event.tag, event.value)
    except ValueError:
        raise builder.error(line, "not valid YAML: a value does not fit its tag") from None


def _yaml_error(error: yaml.YAMLError, part: bytes, first_line: int, builder: Builder) -> FileError:
    if not (isinstance(error, yaml.MarkedYAMLError) and error.problem_mark):
        text = part.decode()
        unreadable = yaml.reader.Reader.NON_PRINTABLE.search(text)
        line = text.count("\n", 0, unreadable.start() if unreadable else 0) + first_line
        return builder.error(line, "not valid YAML: it has a control character, or is neither UTF-8 nor marked UTF-16")
    mark, cause = error.problem_mark, error.problem
    if "nesting depth" in str(cause):  # some releases of libyaml look ahead, and meet their own limit first
        return builder.error(mark.line + first_line, TOO_DEEP)
    if re.match(rb" *\t", next(itertools.islice(io.BytesIO(part), mark.line, None), b"")):
        cause = "it is indented with a tab, and only spaces will do"
    elif error.context_mark and error.context_mark.line != mark.line:
        cause = f"{cause}, {error.context} that begins on line {error.context_mark.line + first_line}"
    return builder.error(mark.line + first_line, f"not valid YAML: {cause}")
