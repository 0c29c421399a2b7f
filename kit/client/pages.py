"""One page of a list, with its items left undecoded."""

from typing import Any

from msgspec import Raw, Struct
from msgspec.json import Decoder

from kit.client.sender import NOT_AN_OBJECT, parse_reply_as
from kit.objects.codec import STRINGS_AND_BRACKETS
from kit.runtime import TransportError

_OPEN_AT_AN_ITEM = b"{[{"  # the page, its array of items, and one item


class Page(Struct):
    metadata: dict[str, Any]
    items: list[Raw] | None = None
    kind: str | None = None


_PAGE = Decoder(Page)


def parse_page(body: bytes) -> Page:
    try:
        page = _PAGE.decode(body)
    except RecursionError:
        page = _parse_around_items(body)
    except ValueError:
        raise TransportError(NOT_AN_OBJECT) from None
    if page.kind == "Status":  # it has `metadata` too, and would pass for an empty list
        raise TransportError(NOT_AN_OBJECT)
    return page


def _parse_around_items(body: bytes) -> Page:
    """One item is nested too deeply for the parser. Cut the items out whole, so that each is judged by itself."""
    rest, items, opened, start = [], [], bytearray(), 0
    for token in STRINGS_AND_BRACKETS.finditer(body):
        if token[0] in b"[{":
            opened += token[0]
            if opened == _OPEN_AT_AN_ITEM:
                rest += [body[start : token.start()], b"null"]
                start = token.start()
        elif token[0] in b"]}":
            if opened == _OPEN_AT_AN_ITEM:
                items.append(Raw(body[start : token.end()]))
                start = token.end()
            del opened[-1:]
    page = parse_reply_as(_PAGE, b"".join([*rest, body[start:]]))
    page.items = items
    return page
