"""A file is read one document at a time, and a document with too many values is refused before it fills the memory."""

import json
import tracemalloc

import pytest

from kit.files import read_manifests

LIMIT = 100


def thing(name, values=0):
    return {"apiVersion": "v1", "kind": "Thing", "metadata": {"name": name}, "spec": [[]] * values}


def as_yaml(*objects):
    return "".join(f"---\n{json.dumps(each)}\n" for each in objects)


def as_json(*objects):
    return "".join(f"\n{json.dumps(each)}\n" for each in objects)


@pytest.fixture
def read(tmp_path, monkeypatch):
    """The names of the objects and the errors, in the order in which they come."""
    monkeypatch.chdir(tmp_path)
    for module in ("documents", "parsing"):
        monkeypatch.setattr(f"kit.files.{module}.MOST_VALUES", LIMIT)
    monkeypatch.setattr("kit.files.reading.LARGEST", 2**20)

    def read(text):
        (tmp_path / "f").write_text(text)
        seen = []
        for each in read_manifests("f", on_error=lambda error: seen.append(str(error))):
            seen.append(each.name)
        return seen

    return read


@pytest.mark.parametrize(("write", "rest"), [(as_yaml, ["c"]), (as_json, [])])
def test_a_document_over_the_limit_is_refused_with_the_line_where_it_begins(read, write, rest):
    seen = read(write(thing("a", LIMIT - 11), thing("b", LIMIT - 10), thing("c")))

    assert seen == ["a", "f, line 4: this document has more than the limit of 100 keys and values", *rest]


@pytest.mark.parametrize("write", [as_yaml, as_json])
def test_the_limit_is_for_each_document_and_not_for_the_file(read, write):
    names = [f"n{size}" for size in range(60)]

    assert read(write(*(thing(name, size) for size, name in enumerate(names)))) == names


@pytest.mark.parametrize("write", [as_yaml, as_json])
def test_the_values_past_the_limit_are_never_built(read, write):
    text = write(thing("a", 200_000))
    tracemalloc.start()
    try:
        [error] = read(text)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()

    assert ("more than the limit" in error, peak < 5 * len(text)) == (True, True)


def test_a_syntax_error_stops_only_its_own_document_and_later_lines_keep_their_numbers(read):
    dedented = "---\n  apiVersion: v1\n  kind: Thing\nspec: {}\n"

    seen = read(f"%YAML 1.1\n{as_yaml(thing('a'))}---\n--- # empty\n{dedented}{as_yaml(thing('b'))}---\n\n\tx: 1")

    assert [each.partition(": ")[0] for each in seen] == ["a", "f, line 9", "b", "f, line 14"]


def test_an_error_does_not_repeat_a_huge_name(tmp_path):
    (tmp_path / "f").write_text(as_json(thing("x" * 3 * 2**20)))
    [manifest] = read_manifests(tmp_path / "f")

    with pytest.raises(ValueError, match=r"Thing x{126} \.\.\. x{127}: as JSON it is larger than"):
        manifest.to_object()
