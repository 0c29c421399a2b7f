"""From a file's bytes to its documents, be it YAML or JSON."""

import codecs
import json
import re
from typing import Any

import yaml

from kit.files.documents import MERGE, TOO_DEEP, Builder, Document, FileError
from kit.files.scalars import tagged, unquoted

LARGEST = 64 * 2**20

_PARSER: Any = getattr(yaml, "CBaseLoader", yaml.BaseLoader)
_JSON_TOKEN = re.compile(r'"(?:[^"\\]++|\\.)*+"|[\[\]{}\n]|[^\s,:\[\]{}"]+')
_BLANK = re.compile(r"[ \t\r\n]*")
_SEPARATOR = re.compile(r"^---(?:[ \t]*+#.*+)?[ \t\r]*+\n\ufeff?", re.MULTILINE)


def parse(data: bytes, source: str) -> list[Document]:
    """Raises `FileError`, which begins with `source`."""
    if len(data) > LARGEST:
        raise FileError(f"{source}: larger than the limit of {LARGEST >> 20} MiB")
    encoding = "utf-16" if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) else "utf-8-sig"
    try:
        text, damaged = data.decode(encoding), False
    except UnicodeDecodeError:
        text, damaged = data.decode(encoding, "replace"), True  # which does no harm in a comment
    start = _after_blanks(text, 0)
    json_error = _json_error(text, source) if text.startswith("{", start) else None
    builder = Builder(source)
    if text.startswith("{", start) and json_error is None:
        _read_json(text, builder, damaged)
        return builder.documents
    try:
        _read_yaml(_as_kubectl_splits(text), builder, damaged)
    except yaml.YAMLError as error:
        meant_as_json = not builder.documents and text.startswith('"', _after_blanks(text, start + 1))
        raise (meant_as_json and json_error) or _yaml_error(error, text, builder) from None
    return builder.documents


def _as_kubectl_splits(text: str) -> str:
    """It cuts at each `---` line, so each part may have a byte order mark, and it ends the last line."""
    return _SEPARATOR.sub("---\n", text if text.endswith("\n") else f"{text}\n")


def _after_blanks(text: str, position: int) -> int:
    return found.end() if (found := _BLANK.match(text, position)) else position


def _json_error(text: str, source: str) -> FileError | None:
    decoder, position = json.JSONDecoder(object_pairs_hook=len, parse_int=len), 0  # the values are not kept
    try:
        while (position := _after_blanks(text, position)) < len(text):
            position = decoder.raw_decode(text, position)[1]
    except json.JSONDecodeError as error:
        return FileError(f"{source}, line {error.lineno}: not valid JSON: {error.msg.removesuffix(' at')}")
    except RecursionError:
        pass  # the builder stops earlier, and knows the line
    return None


def _read_json(text: str, builder: Builder, damaged: bool) -> None:
    """YAML's parser would refuse some JSON: several values in a row, and a character written as two escapes."""
    line = 1
    for found in _JSON_TOKEN.finditer(text):
        token = found[0]
        if token[0] == '"':
            if damaged:
                _require_intact(token, builder, line)
            builder.scalar(_unescaped(token) if "\\" in token else token[1:-1], line)
        elif token == "\n":
            line += 1
        elif token in "{[":
            builder.begin(dict if token == "{" else list, line)
        elif token in "]}":
            builder.end()
        else:
            builder.scalar(float(token) if isinstance(value := unquoted(token), str) else value, line)


def _unescaped(token: str) -> str:
    return str(json.loads(token)).encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def _read_yaml(text: str, builder: Builder, damaged: bool) -> None:
    parser = _PARSER(text)
    while (event := parser.get_event()) is not None:
        kind, line = type(event), event.start_mark.line + 1
        if kind is yaml.ScalarEvent:
            if damaged:
                _require_intact(event.value, builder, line)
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


def _require_intact(value: str, builder: Builder, line: int) -> None:
    if "\ufffd" in value:
        raise builder.error(line, "the text is not UTF-8, and kubectl would garble it; save the file as UTF-8")


def _yaml_error(error: yaml.YAMLError, text: str, builder: Builder) -> FileError:
    if not (isinstance(error, yaml.MarkedYAMLError) and error.problem_mark):
        unreadable = yaml.reader.Reader.NON_PRINTABLE.search(text)
        line = text.count("\n", 0, unreadable.start() if unreadable else 0) + 1
        return builder.error(line, "not valid YAML: it has a control character, or is neither UTF-8 nor marked UTF-16")
    mark, cause = error.problem_mark, error.problem
    if "nesting depth" in str(cause):  # some releases of libyaml look ahead, and meet their own limit first
        return builder.error(mark.line + 1, TOO_DEEP)
    if re.match(r" *\t", "".join(text.split("\n", mark.line + 1)[mark.line : mark.line + 1])):
        cause = "it is indented with a tab, and only spaces will do"
    elif error.context_mark and error.context_mark.line != mark.line:
        cause = f"{cause}, {error.context} that begins on line {error.context_mark.line + 1}"
    return builder.error(mark.line + 1, f"not valid YAML: {cause}")
