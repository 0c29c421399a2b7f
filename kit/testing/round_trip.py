"""Checks a kind's conversion functions on values that are made from its schemas."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from random import Random
from typing import Any

from kit.objects import Kind, path_text
from kit.objects.codec import Json, deep_copy, encode, same
from kit.objects.crd.conversion import conversion_of
from kit.objects.crd.part_conversion import ConversionError, PartConversion, VersionedPart
from kit.objects.crd.structural import Schema
from kit.objects.crd.value_rules import problems_of
from kit.objects.patches import edits
from kit.objects.paths import FieldPath
from kit.operator import CustomResource
from kit.runtime import ApiError, KindNotServedError
from kit.testing.explorer.random_values import random_value
from kit.testing.fake.cluster import FakeCluster
from kit.testing.simulation.story import cut

RUNS = 100
_LONGEST_VALUE = 300


def assert_round_trip(
    kind: CustomResource[Any, Any],
    *,
    kept: Iterable[str] = (),
    values: Mapping[str, Sequence[Any]] | None = None,
    runs: int = RUNS,
) -> None:
    """Check that the conversion functions lose nothing, from each version to the hub and back, and the other way.

    The `AssertionError` names each field that is lost, with a small example. A function that raises, that gives
    different results for one value, or whose result the other version's schema refuses, is reported too.

    `kept` has the fields that the other version cannot hold, such as `spec.tls`; the kit keeps those in annotations.
    `values` gives the values to try for a field, as in `{"spec.size": ["1Gi", "10Mi"]}`. `runs` is the number of
    values for each spec and status. They are the same each time.
    """
    __tracebackhide__ = True
    if not isinstance(kind, CustomResource) or (conversion := conversion_of(kind.crd)) is None:
        raise TypeError(
            f"assert_round_trip takes a CustomResource whose versions have conversion functions, not {kind}"
        )
    if isinstance(kept, str) or not all(isinstance(each, list | tuple) and each for each in (values or {}).values()):
        raise TypeError("kept takes a list of fields, and values takes a list for each field, even of one")
    kept, cluster = list(kept), FakeCluster(kind.crd)
    findings: dict[tuple[str, str], list[tuple[str, str]]] = {}
    used: set[str] = set()
    parts = [part for each in conversion.to_hub.values() for part in each if part.there]
    for way in (each for part in parts for each in (part, part.reversed())):
        title = f"{way.source.version} to {way.target.version}"
        for value in _generated(kind, way.source, cluster, values or {}, used, runs):
            for subject, text in _problems(way, value, kept):
                findings.setdefault((title, subject), []).append((encode(value).decode(), text))
    if unused := sorted(set(values or ()) - used):
        raise ValueError(f"values names {unused[0]}, but no version has such a field that allows any of those values")
    if findings:
        raise AssertionError(_report(kind, findings))


def _generated(
    kind: Kind,
    part: VersionedPart,
    cluster: FakeCluster,
    given: Mapping[str, Sequence[Any]],
    used: set[str],
    runs: int,
) -> Iterator[Json]:
    """Values that fit the schema and the type. The first has the most optional fields, and the second has none."""
    random, seen, refusal = Random(0), set(), ""
    untried = set(part.known & part.schema.fields.keys())
    client, version = cluster.client(), Kind(f"{kind.group}/{part.version}", kind.name)

    def own_values(name: str, schema: Schema) -> Sequence[Any]:
        """A field may have another type in each version."""
        fitting = [each for each in given.get(name, ()) if not problems_of(each, schema)]
        used.update([name] if fitting else [])
        return fitting

    for fullness in [1.0, 0.0, *(random.random() for _ in range(runs - 2))]:
        made = random_value((part.name,), part.schema, random, fullness, own_values) or {}
        try:
            value = part.normalised(part.stored(made))
            if problems := problems_of(value, part.schema):
                raise ConversionError(f"{path_text((part.name, *problems[0][0]))}: {problems[0][1]}")
            if part.name == "spec":  # the fake cluster evaluates the CEL rules
                client.create(version.new("a", namespace="default", spec=value), dry_run=True)
        except KindNotServedError:
            pass
        except (ApiError, ConversionError) as error:
            if not isinstance(error, ApiError) or error.status == 422:
                refusal = str(error)
                continue
        untried -= made.keys()
        if (key := encode(value, sort=True)) not in seen:
            seen.add(key)
            yield value
    if untried or not seen:
        what = f"{part.name}.{min(untried)}" if seen else part.name
        cause = f". The last one was refused: {refusal}" if refusal else ""
        raise AssertionError(f"cannot generate a valid {what} of {version}. Give examples of it in `values`{cause}")


def _problems(way: PartConversion, value: Json, kept: list[str]) -> Iterator[tuple[str, str]]:
    """Yield what each problem is about, and its description."""
    name = way.source.name
    try:
        there = way.results(deep_copy(value))[-1]
        if not same(there, way.results(deep_copy(value))[-1]):
            yield f"{name} varies", f"the function gives different results for the same {name}"
            return
        for path, problem in problems_of(there, way.target.schema):
            field = _field((name, *path))
            yield f"{field} is refused", f"{way.target.version} does not allow the result: {field}: {problem}"
            return
        back = way.source.normalised(way.reversed().results(there)[-1])
    except ConversionError as error:
        yield f"{name} fails with {type(error.__cause__)}", str(error)
        return
    for operation, path, returned in edits(value, back, (name,)):
        field = _field(path)
        if not any(field == each or field.startswith((f"{each}.", f"{each}[")) for each in kept):
            outcome = "is lost" if operation == "remove" else f"comes back as {encode(returned).decode()}"
            yield field, f"{field} {cut(outcome, _LONGEST_VALUE)}"


def _field(path: FieldPath) -> str:
    """As a user writes it: without the indexes of lists."""
    return path_text(tuple(step for step in path if isinstance(step, str)))


def _report(kind: Kind, findings: Mapping[tuple[str, str], list[tuple[str, str]]]) -> str:
    lines = [f"a round trip of {kind.name} does not give back what went in:"]
    for (title, _), cases in findings.items():
        example, text = min(cases, key=lambda each: len(each[0]))
        lines += [f"  from {title} and back, {text}", f"    for {cut(example, _LONGEST_VALUE)}"]
    lines.append("Convert each field in both functions. If the other version cannot hold a field, name it in kept=.")
    return "\n".join(lines)
