"""mypy and pyright accept correct programs, and each finds a mistake that is planted in a copy of one."""

import json
import os
import shutil
import subprocess
import sys
from collections import defaultdict
from pathlib import Path

import pytest

from tests.support.kinds import ROOT

PROGRAM = ROOT / "tests/support/typed_program.py"
CORRECT = [PROGRAM, ROOT / "examples/database.py", ROOT / "examples/replicator.py"]

# Each has the correct text, the mistake that replaces it, and a word that the checker's message must contain.
MISTAKES = {
    "spec_field": ("ctx.spec.colour", "ctx.spec.color", "color"),
    "pydantic_spec_field": ("ctx.spec.region", "ctx.spec.regoin", "regoin"),
    "status_field": ("ctx.status.version =", "ctx.status.verison =", "verison"),
    "dataclass_status_field": ("ctx.status.url", "ctx.status.uri", "uri"),
    "status_value": ("= ctx.spec.version", "= ctx.spec.exposed", "bool"),
    "context_member": ("ctx.requeue_after", "ctx.requeue_afer", "requeue_afer"),
    "model_field_read": ("palette.binary_data", "palette.binary_date", "binary_date"),
    "model_field_awaited": ("key.data", "key.date", "date"),
    "model_keyword": ("match_labels=", "match_lables=", "match_lables"),
    "outside_member": ("ctx.outside.remove", "ctx.outside.remvoe", "remvoe"),
    "status_without_its_type": ("ctx.requeue_after(60)", "ctx.status.version = '1'", "version"),
    "another_kinds_spec": ("controller(WIDGET,", "controller(DATABASE,", "WidgetSpec"),
    "another_kinds_spec_in_a_finalizer": ("@database.finalizer", "@widget.finalizer", "DatabaseSpec"),
    "outside_that_the_operator_lacks": ("@cloud_operator.controller", "@operator.controller", "Cloud"),
    "admitted_spec_field": ("request.new.version", "request.new.verison", "verison"),
    "no_check_for_a_create": ("request.old is not None and ", "", "None"),
    "mutated_model_value": ("request.new.immutable = True", "request.new.immutable = 'yes'", "bool"),
    "another_kinds_spec_in_a_webhook": ("validating(DATABASE)", "validating(WIDGET)", "WidgetSpec"),
    "another_model_in_a_webhook": ("mutating(V1Secret,", "mutating(V1ConfigMap,", "V1ConfigMap"),
    "an_operation_without_a_new_object": ('["CREATE"]', '["DELETE"]', "DELETE"),
    "no_check_for_none": ("settings.name", "found.name", "None"),
    "no_check_for_none_on_a_model": ("palette.binary_data", "ctx.get(V1ConfigMap, 'a').binary_data", "None"),
}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("programs")
    for each in CORRECT:
        shutil.copy(each, folder)
    text = PROGRAM.read_text()
    for name, (right, wrong, _) in MISTAKES.items():
        assert text.count(right) == 1, name
        (folder / f"{name}.py").write_text(text.replace(right, wrong))
    return folder


def output_of(folder, *arguments, env):
    done = subprocess.run([sys.executable, "-m", *arguments], cwd=folder, env=env, capture_output=True, text=True)
    assert done.returncode == 1, done.stdout + done.stderr  # that is, it has run and has found errors
    return done.stdout


def mypy(folder):
    # Like an installed package, the kit gives its types and is not checked itself.
    # The official client's API classes are slow to read, and no program here uses them.
    (folder / "mypy.ini").write_text("[mypy]\n[mypy-kubernetes.client.api.*]\nfollow_imports = skip\n")
    flags = ["--strict", "--follow-imports=silent", f"--cache-dir={os.devnull}", "--output=json"]
    output = output_of(folder, "mypy", *flags, ".", env=os.environ | {"MYPYPATH": str(ROOT)})
    return [(each["file"], each["message"]) for each in map(json.loads, output.splitlines())]


def pyright(folder):
    (folder / "pyrightconfig.json").write_text(json.dumps({"extraPaths": [str(ROOT)]}))
    # With JSON output and without these variables, pyright's Python wrapper uses only its wheels, and no network.
    env = {name: value for name, value in os.environ.items() if not name.startswith("PYRIGHT_PYTHON_")}
    output = output_of(folder, "pyright", "--outputjson", "--pythonpath", sys.executable, env=env)
    return [(each["file"], each["message"]) for each in json.loads(output)["generalDiagnostics"]]


@pytest.fixture(scope="module", params=[mypy, pyright])
def messages(request, folder):
    """What one checker says about each file, by the file's name. It runs once for all the files."""
    found = defaultdict(list)
    for file, message in request.param(folder):
        found[Path(file).stem].append(message)
    return found


@pytest.mark.parametrize("name", [each.stem for each in CORRECT])
def test_a_correct_program_is_accepted(messages, name):
    assert messages[name] == []


@pytest.mark.parametrize("name", MISTAKES)
def test_a_mistake_is_found(messages, name):
    assert MISTAKES[name][2] in "\n".join(messages[name])
