"""Runs one CEL expression on values from a custom resource. Only this module knows the CEL library."""

import base64
import functools
import re
from datetime import UTC, datetime
from typing import Any

from kit.objects.crd.cel_rules import names_in_cel
from kit.objects.crd.formats import nanoseconds
from kit.objects.crd.structural import ANYTHING, Schema, item_keys

# The standard extensions that the API server has too. Version 2 of `strings` is the one that it uses.
_EXTENSIONS = (
    "extensions: [{name: strings, version: 2}, {name: optional}, {name: lists}, {name: sets}, "
    "{name: two-var-comprehensions}]"
)
# The library's errors that the API server has too, with the server's words. Any other may be the library's own.
_SHARED_ERRORS = {
    r'Key not found in map : "?([^"]*)': r"no such key: \1",
    r"Index error: index=(-?\d+)": r"index out of bounds: \1",
    r"divide by zero": "division by zero",
    r"modulus by zero|integer overflow|optional\.none\(\) dereference": r"\g<0>",
    r"cannot convert string to|String to \w+ conversion failed": "type conversion error",
    r"No matching overloads found : (_[-+*/%<>=]+_|\(int64\)\.)": "no such overload",
}


class UnsupportedCelError(Exception):
    """The library cannot tell what the API server would make of an expression."""


class EvaluationError(Exception):
    """The expression fails for these values, as it does on the API server."""


@functools.cache
def _environment() -> Any:
    try:
        from cel_expr_python import cel
    except ImportError:
        raise UnsupportedCelError("cel-expr-python is missing; controller-kit's `testing` extra has it") from None
    config = cel.NewEnvConfigFromYaml(_EXTENSIONS)
    return cel.NewEnv(config=config, variables={"self": cel.Type.DYN, "oldSelf": cel.Type.DYN})


class Expression:
    """A compiled expression in `self` and `oldSelf`."""

    def __init__(self, text: str, *, optional_old: bool) -> None:
        if optional_old:  # the library takes no optional value from Python, so the expression makes one
            text = f"[oldSelf == null ? optional.none() : optional.of(oldSelf)].map(oldSelf, {text}\n)[0]"
        try:
            self._program = _environment().compile(text)
        except RuntimeError as error:
            unknown = re.search(r"(?:undeclared reference to|no matching overload for) '(\w+)'", str(error))
            cause = f"the CEL library lacks {unknown[1]}" if unknown else str(error).partition("\n")[0]
            raise UnsupportedCelError(cause) from None

    def evaluate(self, new: Any, old: Any) -> Any:
        """`new` and `old` come from `cel_value`."""
        try:
            result = self._program.eval(data={"self": new, "oldSelf": old})
        except RuntimeError as error:
            raise UnsupportedCelError(f"the CEL library gave up ({error})") from None
        if result.type().name() != "ERROR":
            return result.value()
        for pattern, words in _SHARED_ERRORS.items():
            if found := re.search(pattern, result.value()):
                raise EvaluationError(found.expand(words))
        # The rest of the library's text can quote the object.
        raise UnsupportedCelError(f"the CEL library failed with {':'.join(result.value().split(':')[:2]).strip()}")


def cel_value(value: Any, schema: Schema, *, in_order: bool = False) -> Any:
    """The value as a rule sees it. With `in_order`, each set and each map list is sorted."""
    if isinstance(value, dict):
        fields = {}
        for name, inner in value.items():
            seen = cel_value(inner, schema.field(name) or ANYTHING, in_order=in_order)
            if name not in schema.fields:
                fields[name] = seen
            elif inner is not None:  # to a rule, a field that is null is absent
                fields |= dict.fromkeys(names_in_cel(name), seen)
        return fields
    if isinstance(value, list):
        if in_order and schema.list_type != "atomic" and item_keys(value, schema):
            value = sorted(value, key=lambda item: item_keys([item], schema) or [])
        return [cel_value(item, schema.items or ANYTHING, in_order=in_order) for item in value]
    if isinstance(value, str):
        return _of_text(value, schema.source.get("format", ""))
    return float(value) if schema.type == "number" and type(value) is int else value


def _of_text(text: str, format_name: str) -> Any:
    if "\0" in text:
        raise UnsupportedCelError("the CEL library cannot read a string with a NUL character")
    try:
        if format_name == "byte":
            return base64.urlsafe_b64decode(text)
        if format_name in ("date", "date-time"):
            from google.protobuf.timestamp_pb2 import Timestamp

            time = datetime.fromisoformat(text.upper())
            seconds = time.replace(microsecond=0, tzinfo=time.tzinfo or UTC).timestamp()
            fraction = "".join(re.findall(r"[.,](\d{1,9})", text))
            return Timestamp(seconds=int(seconds), nanos=int(fraction.ljust(9, "0")))
        if format_name == "duration" and (length := nanoseconds(text)) is not None:
            from google.protobuf.duration_pb2 import Duration

            duration = Duration()
            duration.FromNanoseconds(length)
            return duration
    except (ValueError, ImportError) as error:
        raise UnsupportedCelError(
            f"a {format_name} cannot be given to the CEL library ({type(error).__name__})"
        ) from None
    return text
