import json

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from kit.files import FileError, difference, read_manifests, to_yaml
from kit.files.parsing import parse
from kit.objects import CrdSchema
from kit.objects.codec import encode
from tests.support.kinds import all_crds

HEAD = "apiVersion: test.example/v1\nkind: Thing\nmetadata: {name: a}\n"
THING = CrdSchema(all_crds()[0])

# Each is the value of `spec` in a file, and what kubectl sends for it.
AS_KUBECTL = {
    "[y, N, yes, Off, TRUE, tRUE, ~, Null]": [True, False, True, False, True, "tRUE", None, None],
    "[010, 08, 0o17, 0x1F, -0b11, 1_000, +1, -0, _1, ._5]": [8, 8, 15, 31, -3, 1000, 1, 0, "_1", "._5"],
    "[1e3, 1.0, 1.10, .5, 5., 1e400, 1.0.0, 1e21]": [1000, 1, 1.1, 0.5, 5, "1e400", "1.0.0", 1e21],
    "[2026-01-02, 2026-01-02T03:04:05Z, 10:30, =, <<]": ["2026-01-02", "2026-01-02T03:04:05Z", "10:30", "=", "<<"],
    "{1: a, on: b, 1.10: c, 0x10: d, 3.14159265358: e}": {
        "1": "a",
        "true": "b",
        "1.1": "c",
        "16": "d",
        "3.1415927": "e",
    },
    '[!!str 1, !!int "2", !!binary aGk=, !other 3, "4"]': ["1", 2, "hi", "3", "4"],
    "[&a {k: 1, l: 1}, {<<: *a, k: 2}, {k: 2, <<: *a}]": [{"k": 1, "l": 1}, {"k": 2, "l": 1}, {"k": 1, "l": 1}],
    "[&a {k: 1}, &b {k: 2, l: 2}, {<<: [*a, *b]}, &a 3, *a]": [{"k": 1}, {"k": 2, "l": 2}, {"k": 1, "l": 2}, 3, 3],
    "\t|\n  é\n  \t名 😀": "é\n\t名 😀\n",
}


@pytest.fixture
def read(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def read(content, schema=None):
        (tmp_path / "f").write_bytes(content if isinstance(content, bytes) else content.encode())
        return [each.to_object(schema) for each in read_manifests("f")]

    return read


@pytest.mark.parametrize(("text", "value"), AS_KUBECTL.items())
def test_values_mean_what_they_do_to_kubectl(read, text, value):
    assert encode(read(f"{HEAD}spec: {text}\n")[0]["spec"]) == encode(value)


@pytest.mark.cluster
def test_the_real_kubectl_agrees_and_reads_back_what_is_printed(control_plane):
    values = [*AS_KUBECTL.values(), ["y", "1e3", "08", "0o7", "~", "", "a\n b ", "a\u2028b", "\x1b", "<<", {"n": 1e-7}]]
    text = "---\n".join(f"{HEAD}spec: {each}\n" for each in AS_KUBECTL)
    text += f"---\n{HEAD}{to_yaml({'spec': values})}"

    printed = control_plane.kubectl("label", "--local", "-f-", "a=b", "-o=jsonpath={}{'\\n'}", input=text)

    assert [json.loads(line)["spec"] for line in printed.strip().split("\n")] == [*AS_KUBECTL.values(), values]


@pytest.mark.parametrize(
    "save",
    [
        lambda text: text.encode("utf-8-sig"),
        lambda text: text.replace("\n", "\r\n").encode("utf-16"),
        lambda text: b"\xfe\xff" + text.encode("utf-16-be"),
        lambda text: "# café\n".encode("cp1252") + text.encode(),
        lambda text: f"---\n# Source: chart/empty.yaml\n---\n\ufeff{text}...\n---\nnull\n---\n",
        lambda text: f"---# no space\n{text.rstrip()}",
        lambda text: json.dumps(yaml.safe_load(text), indent="\t"),
        lambda text: json.dumps({"apiVersion": "v1", "kind": "List", "items": [yaml.safe_load(text)]}).encode("utf-16"),
        lambda text: yaml.safe_dump(yaml.safe_load(text), default_flow_style=True),
        lambda text: '{"kind": "List", "items": null}\n' + json.dumps(yaml.safe_load(text)),
    ],
)
def test_however_a_file_is_saved_it_holds_the_same(read, save):
    [obj] = read(save(f"{HEAD}spec:\n  text: |\n    é\n    😀\n"))

    assert (obj.name, obj["spec"]) == ("a", {"text": "é\n😀\n"})


def test_the_items_of_a_typed_list_get_its_kind(read):
    [obj] = read('{"apiVersion": "v1", "kind": "SecretList", "items": [{"metadata": {"name": "a"}}]}')

    assert str(obj.kind) == "Secret (v1)"


BOMB = "spec:\n  l0: &l0 [x, x]\n" + "".join(f"  l{n}: &l{n} [*l{n - 1}, *l{n - 1}]\n" for n in range(1, 60))
TOWER = "spec:\n  l0: &l0 [x]\n" + "".join(f"  l{n}: &l{n} [*l{n - 1}]\n" for n in range(1, 120))


@pytest.mark.parametrize(
    ("content", "problem"),
    [
        (f"{HEAD}spec:\n\ttext: a", "line 5: not valid YAML: it is indented with a tab"),
        (f"{HEAD}spec:\n  text: a\n\tnumber: 1", "line 6: not valid YAML: it is indented with a tab"),
        (f"{HEAD}spec:\n  text: 'a\n\n", "line 7: not valid YAML: found unexpected end of stream, .* begins on line 5"),
        (f"{HEAD}spec:\n  text: a\n  text: b", "line 6: Thing a: spec.text: duplicate key, also on line 5"),
        (f"{HEAD}{HEAD}", "line 4: apiVersion: duplicate key, also on line 1; is a --- missing"),
        (f"{HEAD}spec:\n  txet: a", r"line 5: Thing a: spec.txet: unknown field; did you mean text\?"),
        (f"{HEAD}spec:\n  parts:\n  - name: a\n  - Name: b", r"line 7: .*parts\[1\].Name: .* did you mean name\?$"),
        (f"{HEAD}spec:\n  zzz: a", "line 5: Thing a: spec.zzz: unknown field; those here are free, number, order"),
        (
            f"{HEAD}spec:\n  text: 1.10",
            "line 5: Thing a: spec.text: must be a string, but is a fraction; put it in quotes",
        ),
        (f"{HEAD}spec:\n  number: '1'", "line 5: .* must be an integer, but is a string; take its quotes away"),
        (f"{HEAD}spec:\n  parts: {{name: a}}", "line 5: Thing a: spec.parts: must be a list, but is a map"),
        (f"{HEAD}spec:\n  parts:\n  - size: 1", r"line 6: Thing a: spec.parts\[0\].name: a value is required"),
        (f"{HEAD}spec:\n  parts:\n  - name: a\n  - name: a", r"line 7: .* it has the same name as item \[0\]"),
        (HEAD.replace("a}", "a, label: {}}") + "spec: {}", r"line 3: Thing a: metadata.label: .* mean labels\?"),
        (HEAD.replace("a}", "a, labels: {a.b/c: no}}") + "spec: {}", r'line 3: .*labels\["a.b/c"\]: must be a string'),
        (HEAD.replace("a}", "A}") + "spec: {}", "line 3: Thing A: metadata.name: 'A' must be"),
        (HEAD.replace("Version", "version"), r"line 1: apiversion is not a field; did you mean apiVersion\?"),
        ("\n- a", "line 2: expected an object with apiVersion and kind"),
        (f"{HEAD}spec: {{{{ .Values.spec }}}}", "line 4: a key must be text"),
        (f"{HEAD}spec: .inf", "line 4: JSON has no infinity"),
        (f"{HEAD}spec: &a [*a]", "line 4: not valid YAML: an alias"),
        (f"{HEAD}spec: {{<<: 1}}", "line 4: not valid YAML: << takes a map"),
        (f"{HEAD}spec: é".encode("cp1252"), "line 4: the text is not UTF-8"),
        (HEAD.encode("utf-16-le"), "line 1: not valid YAML: it has a control character"),
        ('{"kind": "Thing"\n "spec": 1}', "line 2: not valid JSON: Expecting ',' delimiter"),
        (f"{HEAD}spec: {{text: {'x' * 3 * 2**20}}}", "line 1: Thing a: as JSON it is larger than"),
        (HEAD + BOMB, "line 22: aliases expand to more than the limit of 16 MiB"),
        (HEAD + TOWER, "line 103: values are nested more deeply than the limit of 100 levels"),
        ("[" * 10**6, "line 1: values are nested more deeply"),
        ('{"a":' * 10**6, "line 1: values are nested more deeply"),
    ],
    ids=lambda each: str(each[-30:]),
)
def test_a_fault_is_told_with_its_file_line_and_cause(read, content, problem):
    with pytest.raises(FileError, match=f"^f, {problem}"):
        read(content, THING)


def test_a_file_over_the_limit_is_refused_without_being_read_whole(tmp_path):
    with (tmp_path / "f").open("wb") as file:
        file.truncate(2**36)

    with pytest.raises(FileError, match="f: larger than the limit of 64 MiB"):
        list(read_manifests(tmp_path / "f"))


def test_with_a_schema_an_object_gets_its_defaults_and_loses_its_nulls(read):
    [obj] = read(f"{HEAD}spec: {{text: null, parts: [{{name: a}}], free: {{any: 1}}}}\nstatus: {{old: 1}}", THING)

    assert obj["spec"] == {"parts": [{"name": "a", "protocol": "TCP"}], "free": {"any": 1}}


def test_a_repeated_key_matters_only_for_the_object_that_has_it(tmp_path):
    item = "{apiVersion: v1, kind: Pod, metadata: {name: %s}}"
    (tmp_path / "f").write_text(f"kind: List\nitems:\n- {item % 'a'}\n- {item % 'b, name: c'}")

    good, bad = read_manifests(tmp_path / "f")

    assert good.to_object().name == "a"
    with pytest.raises(FileError, match=r"line 4: Pod c: metadata\.name: duplicate key"):
        bad.to_object()


def test_a_folder_is_read_in_order_and_a_bad_file_stops_no_other(tmp_path):
    (tmp_path / "inner").mkdir()
    for name in ("b.yml", "a.json", "notes.txt", "inner/c.yaml"):
        (tmp_path / name).write_text(HEAD.replace("a}", f"{name}}}"))
    (tmp_path / "a.yaml").write_text("[")
    errors = []

    def names(*sources, **options):
        return [each.name for each in read_manifests(*sources, on_error=errors.append, **options)]

    assert names(tmp_path / "missing", tmp_path) == ["a.json", "b.yml"]
    assert [str(each).removeprefix(f"{tmp_path}/")[:12] for each in errors] == ["missing: No ", "a.yaml, line"]
    assert len(names(tmp_path, recursive=True)) == 3


texts = st.text() | st.text("yYnN019_.eE+-xob:~<= \n\t#", max_size=5)
scalars = texts | st.booleans() | st.none() | st.integers(-(2**63), 2**63 - 1) | st.floats(0.01, 0.99)
values = st.recursive(scalars, lambda inner: st.lists(inner) | st.dictionaries(texts, inner), max_leaves=30)


@given(st.dictionaries(texts, values))
def test_what_is_printed_as_yaml_or_json_is_read_back(value):
    for text in (to_yaml(value), json.dumps(value), json.dumps(value, ensure_ascii=False, indent=1)):
        assert encode(parse(text.encode(), "f")[0].value, sort=True) == encode(value, sort=True)


def test_a_difference_is_a_unified_diff_and_none_has_no_lines():
    assert difference(None, {"a": "y"}, "old", "new") == '--- old\n+++ new\n@@ -0,0 +1 @@\n+a: "y"'
    assert difference({"a": 1, "b": 2}, {"b": 2, "a": 1}, "old", "new") == ""
