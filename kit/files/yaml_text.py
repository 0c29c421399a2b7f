"""Prints values as YAML, and reuses the text of parts that it has printed before.

PyYAML is slow, and objects that are printed together tend to be alike. In block style, the text of a map or a list is
that of its entries, one after the other. This module therefore joins the entries, and writes those that are only words
or integers. PyYAML prints all other entries, so it alone decides how to quote and escape.
"""

import functools
import re
from typing import Any

import msgspec
import yaml

from kit.files.scalars import unquoted
from kit.objects.codec import encode

MOST_CACHED = 1024
LARGEST_CACHED = 8 * 1024  # bytes of JSON
# Each call of PyYAML has a fixed cost, so a value that is nested deeper or has more entries is printed in one call.
_DEEPEST_SPLIT = 6
_LONGEST_SPLIT = 64

_SAFE: Any = getattr(yaml, "CSafeDumper", yaml.SafeDumper)
_OTHER_LINE_BREAKS = re.compile("[\x85\u2028\u2029]")
_WORD = re.compile(r"[A-Za-z][-A-Za-z0-9_./]{0,99}")  # YAML has another syntax for keys of over 128 characters
_SAME_IN_YAML = re.compile(rb"true|false|null|0|-?[1-9][0-9]*")
_START_OF_TEXT = re.compile(r"^(?=.)", re.MULTILINE)
_split_map = msgspec.json.Decoder(dict[str, msgspec.Raw]).decode
_split_list = msgspec.json.Decoder(list[msgspec.Raw]).decode


class _Dumper(_SAFE):  # type: ignore[misc]
    """Quotes the text that kubectl would take for something else, as well as that which PyYAML would."""

    def text(self, text: str) -> Any:
        needs_quotes = not isinstance(unquoted(text), str) or _OTHER_LINE_BREAKS.search(text)
        style = '"' if needs_quotes else "|" if "\n" in text else None
        return self.represent_scalar("tag:yaml.org,2002:str", text, style=style)


_Dumper.add_representer(str, _Dumper.text)


class _EndMarkerError(Exception):
    """An entry makes PyYAML end the document with `...`, as text with a final blank line does."""


def to_yaml(value: Any, *, sort_keys: bool = True) -> str:
    """One document, with no anchors and no folded lines."""
    data = encode(value)
    try:
        text = _map_text(data, 0, sort_keys)
    except _EndMarkerError:
        text = None
    return text or dump(msgspec.json.decode(data), sort_keys)


def dump(value: Any, sort_keys: bool) -> str:
    """Print decoded JSON with PyYAML alone. `to_yaml` gives the same text."""
    return yaml.dump(value, Dumper=_Dumper, sort_keys=sort_keys, allow_unicode=True, width=2**30)


def _map_text(data: bytes, depth: int, sort_keys: bool) -> str | None:
    """Return the lines of a JSON map, indented by `depth` levels, or `None` if `data` is not a map to split."""
    if not (data.startswith(b"{") and depth < _DEEPEST_SPLIT and 0 < len(fields := _split_map(data)) <= _LONGEST_SPLIT):
        return None
    keys = sorted(fields) if sort_keys else fields
    return "".join([_entry(key, bytes(fields[key]), depth, sort_keys) for key in keys])


def _list_text(data: bytes, depth: int, sort_keys: bool) -> str | None:
    """Return the lines of a JSON list of maps, or `None` if `data` is not such a list to split."""
    if not (data.startswith(b"[{") and len(items := _split_list(data)) <= _LONGEST_SPLIT):
        return None
    indent, texts = "  " * depth, []
    for item in items:
        if (text := _map_text(bytes(item), depth + 1, sort_keys)) is None:
            return None
        texts.append(f"{indent}- {text[len(indent) + 2 :]}")
    return "".join(texts)


def _entry(key: str, data: bytes, depth: int, sort_keys: bool) -> str:
    is_small = len(key) + len(data) <= LARGEST_CACHED
    return (cached_entry if is_small else _entry_text)(key, data, depth, sort_keys)


def _entry_text(key: str, data: bytes, depth: int, sort_keys: bool) -> str:
    """Return the lines of one key of a map and its value, which `data` has as JSON."""
    indent = "  " * depth
    if _is_word(key):
        if data.startswith(b'"'):
            if _is_word(word := data[1:-1].decode()):
                return f"{indent}{key}: {word}\n"
        elif text := _map_text(data, depth + 1, sort_keys) or _list_text(data, depth, sort_keys):
            return f"{indent}{key}:\n{text}"
        elif _SAME_IN_YAML.fullmatch(data):
            return f"{indent}{key}: {data.decode()}\n"
    text = dump({key: msgspec.json.decode(data)}, sort_keys)
    if text.endswith("\n...\n"):
        raise _EndMarkerError
    return _START_OF_TEXT.sub(indent, text)


cached_entry = functools.lru_cache(MOST_CACHED)(_entry_text)


def _is_word(text: str) -> bool:
    """Return whether the text needs no quotes, and is not a word such as `no` or `null`."""
    return _WORD.fullmatch(text) is not None and isinstance(unquoted(text), str)
