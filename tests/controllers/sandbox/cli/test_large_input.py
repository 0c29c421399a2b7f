import json

import pytest

from controllers.sandbox.cli import main
from controllers.sandbox.cli.render import render
from controllers.sandbox.env.preview import State, preview
from controllers.sandbox.settings import Settings
from tests.support.sandbox import env, invoke, member, template


def test_too_many_envs_and_templates_in_all_are_refused_together(monkeypatch):
    monkeypatch.setattr("controllers.sandbox.cli.files.MOST_VALUES", 100)

    done = invoke(render, template(), *(env(member(name), name=name) for name in "abc"))

    assert (done.exit_code, done.stdout) == (1, "")
    assert done.stderr == (
        "sandbox-controller: standard input, line 44: the envs and templates have more than the limit of 100 keys and "
        "values in all; give fewer at a time\n"
    )


def test_a_pool_is_handed_out_before_the_next_one_is_rendered():
    failures = []

    changes = preview([env(member(), member("Bad"))], State({"t": template()}, set()), Settings(), failures)

    assert (next(changes).after.name, failures) == ("m", [])
    assert (list(changes), [each.name for each in failures]) == ([], ["Bad"])


@pytest.mark.parametrize("names", ["", "a", "ab"])
def test_json_that_is_written_a_pool_at_a_time_is_one_indented_list(names):
    envs = [env(member(name, config={"annotations": {"k": "a\nb\u2028"}}), name=name) for name in names]

    text = invoke(render, template(), *envs, flags="-o json").stdout

    assert text == json.dumps(json.loads(text), indent=2, sort_keys=True, ensure_ascii=False) + "\n"
    assert len(json.loads(text)["items"]) == len(names)


@pytest.mark.parametrize(("command", "status"), [("render", 1), ("diff", 2)])
def test_running_out_of_memory_is_a_message_and_not_a_traceback(mocker, capsys, command, status):
    mocker.patch("sys.argv", ["sandbox-controller", command, "-"])
    mocker.patch("controllers.sandbox.cli.diff.Client")
    mocker.patch("controllers.sandbox.cli.files.read_manifests", side_effect=MemoryError)

    with pytest.raises(SystemExit) as caught:
        main()

    assert caught.value.code == status
    assert capsys.readouterr().err.startswith("sandbox-controller: out of memory; ")
