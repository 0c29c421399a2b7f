"""Where the patterns of Go's regexp package, which the API server uses, differ from Python's."""

import re

_MOST_REPEATS = 1000
_TOKEN = re.compile(
    r"""
      (?P<escape>\\(?:[0-7]{3}|.))
    | (?P<set>\[\^?\]?(?:\\.|[^\]\\])*\])
    | (?P<open>\((?:\?(?:P<\w+>|[-a-zA-Z]*:|[a-zA-Z]+(?=\))|<?.))?)
    | (?P<close>\))
    | (?P<repeat>(?:[*+?]|\{(?P<counts>[0-9]+|[0-9]*,[0-9]*)\})[?+]?)
    | .
    """,
    re.VERBOSE | re.DOTALL,
)
_ESCAPE = re.compile(r"\\(?:[0-7]{3}|.)", re.DOTALL)
_SHARED_ESCAPE = re.compile(r"\\(?:[0-7]{3}|[0dDsSwWafnrtvx]|(?![a-zA-Z0-9])[\x00-\x7f])")
_SHARED_ANCHORS = (r"\A", r"\b", r"\B", r"\z")
_SHARED_OPENING = re.compile(r"\((?:\?(?:P<\w+>|[-ims]*:|[ims]+))?", re.ASCII)
_SHARED_COUNTS = re.compile(r"(0|[1-9][0-9]*)(,(0|[1-9][0-9]*)?)?")


def go_problem(pattern: str) -> str | None:
    """Return what is wrong with the pattern for Go, or `None` if Go reads it as Python does."""
    # Go limits the product of nested counts. These are the largest product in each open group, and the last item's.
    groups, last = [1], 1
    for token in _TOKEN.finditer(pattern):
        if foreign := _foreign_part(token):
            return f"`{foreign}` is not supported"
        if token["open"]:
            groups.append(1)
        elif token["close"]:
            last = groups.pop()
        elif token["counts"]:
            last *= max(1, *(int(count) for count in token["counts"].split(",") if count))
        elif not token["repeat"]:
            last = 1
        if token["counts"] or token["close"]:
            groups[-1] = max(groups[-1], last)
            if last > _MOST_REPEATS:
                return f"nothing can be repeated more than {_MOST_REPEATS} times"
    return None


def with_scoped_flags(pattern: str) -> str:
    """Rewrite `a(?i)b` as `a(?i:b)`. In Go, flags hold until their group ends. Python takes them only at the start."""
    result = ""
    scopes: list[list[str]] = [[]]  # for each open group, the openings that stand for its flags
    for token in re.finditer(rf"(?P<flags>\(\?[ims]+)\)|{_TOKEN.pattern}", pattern, _TOKEN.flags):
        if token["flags"]:
            scopes[-1].append(f"{token['flags']}:")
            result += scopes[-1][-1]
        elif token[0] == "|":
            result += ")" * len(scopes[-1]) + "|" + "".join(scopes[-1])
        elif token["close"] and len(scopes) > 1:
            result += ")" * len(scopes.pop()) + ")"
        else:
            result += token[0]
            scopes += [[]] if token["open"] else []
    return result + ")" * len(scopes[-1])


def _foreign_part(token: re.Match[str]) -> str | None:
    text = token[0]
    if token["set"]:
        if named_class := re.search(r"\[:.*:\]", _ESCAPE.sub("", text[1:])):
            return named_class[0]
        return next((each for each in _ESCAPE.findall(text) if not _SHARED_ESCAPE.fullmatch(each)), None)
    if token["escape"]:
        return None if text in _SHARED_ANCHORS or _SHARED_ESCAPE.fullmatch(text) else text
    if token["open"]:
        return None if _SHARED_OPENING.fullmatch(text) else text
    if token["repeat"]:
        is_possessive = text[1:].endswith("+")
        return text if is_possessive or not _SHARED_COUNTS.fullmatch(token["counts"] or "1") else None
    return None
