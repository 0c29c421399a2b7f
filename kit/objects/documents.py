"""YAML as kubectl reads it."""

import re
from collections.abc import Iterator
from typing import Any, ClassVar

import yaml

_SAFE: Any = getattr(yaml, "CSafeLoader", yaml.SafeLoader)


class _Loader(_SAFE):  # type: ignore[misc]
    """`2026-01-02`, `10:30` and `=` are text."""

    yaml_implicit_resolvers: ClassVar[dict[str, Any]] = {
        first: [
            (tag, re.compile(f"(?!.*:)(?:{pattern.pattern})", pattern.flags))
            for tag, pattern in resolvers
            if not tag.endswith((":timestamp", ":value"))
        ]
        for first, resolvers in _SAFE.yaml_implicit_resolvers.items()
    }


def yaml_documents(data: bytes | str, source: str) -> Iterator[Any]:
    """Raises `ValueError`, in one line that begins with `source` and quotes no value, which may be a token."""
    try:
        yield from yaml.load_all(data, _Loader)
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        problem = (
            "a tag or key cannot be read" if isinstance(error, yaml.constructor.ConstructorError) else error.problem
        )
        raise ValueError(f"{source}{line}: not valid YAML: {problem}") from None
    except yaml.YAMLError as error:
        raise ValueError(f"{source}: not valid YAML: {str(error).splitlines()[0]}") from None
    except (ValueError, LookupError, AttributeError, RecursionError):
        raise ValueError(f"{source}: not valid YAML: a value does not fit its tag, or is nested too deeply") from None
