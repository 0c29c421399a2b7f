import json
import os

import pytest

from kit.client.auth.credentials import Credentials
from kit.client.auth.kubeconfig import find_profile
from kit.objects import timestamp
from kit.testing import wait_for
from tests.support.plugins import Plugin


@pytest.fixture
def write(tmp_path):
    def write(user, server="https://a.invalid", current="a"):
        config = {
            "current-context": current,
            "contexts": [{"name": name, "context": {"cluster": "c", "user": name}} for name in "ab"],
            "clusters": [{"name": "c", "cluster": {"server": server}}],
            "users": [{"name": "a", "user": user}, {"name": "b", "user": {"token": "somebody else's"}}],
        }
        (tmp_path / "config").write_text(json.dumps(config))
        return tmp_path / "config"

    return write


@pytest.fixture
def load(write, clock):
    return lambda user: Credentials(find_profile(write(user), None), clock)


@pytest.fixture
def plugin(tmp_path):
    return Plugin(tmp_path)


def token(credentials):
    return dict(credentials.current().headers)["Authorization"].removeprefix("Bearer ")


def test_a_token_file_is_read_each_minute_and_a_gap_in_its_rotation_is_ridden_out(load, tmp_path, clock, caplog):
    file = tmp_path / "token"
    file.write_text("one\n")
    credentials, seen = load({"tokenFile": "token"}), []

    for seconds, content in [(59, "two"), (1, "two"), (60, ""), (5, "three")]:
        file.write_text(content)
        clock.advance(seconds)
        seen.append(token(credentials))

    assert seen == ["one", "two", "two", "three"]
    [message] = caplog.messages
    assert message.startswith("keeping the old credentials: kubeconfig")


def test_a_plugin_runs_again_shortly_before_expiry_and_no_request_waits_for_it(load, plugin, clock):
    plugin.gives(token="one", expirationTimestamp=timestamp(clock.time() + 900))
    credentials = load(plugin.user())
    clock.advance(839)
    assert (token(credentials), len(plugin.runs)) == ("one", 1)
    (plugin.folder / "answer").unlink()
    os.mkfifo(plugin.folder / "answer")  # the plugin waits until it is written

    clock.advance(1)
    assert [token(credentials) for _ in range(3)] == ["one"] * 3
    plugin.gives(token="two")

    wait_for(lambda: token(credentials) == "two")
    assert len(plugin.runs) == 2


def test_an_expired_token_is_not_used(load, plugin, clock):
    plugin.gives(token="one", expirationTimestamp=timestamp(clock.time() + 900))
    credentials = load(plugin.user())
    plugin.gives(token="two")

    clock.advance(900)

    assert token(credentials) == "two"


@pytest.mark.parametrize("life", [-100, 0, 30, None])
def test_a_plugin_is_not_run_for_every_request_however_short_its_tokens_life(load, plugin, clock, life):
    plugin.gives(token="one", expirationTimestamp=None if life is None else timestamp(clock.time() + life))
    credentials = load(plugin.user())

    for _ in range(10):
        clock.advance(0.1)
        credentials.current()

    assert len(plugin.runs) == 1


def test_refusals_run_a_plugin_at_most_every_five_seconds(load, plugin, clock):
    plugin.gives(token="one")
    credentials = load(plugin.user())
    refused = credentials.current()
    assert not credentials.replace(refused)
    plugin.gives(token="two")
    assert not credentials.replace(refused)

    clock.advance(5)

    assert [credentials.replace(refused) for _ in range(2)] == [True, True]
    assert (token(credentials), len(plugin.runs)) == ("two", 3)


@pytest.mark.parametrize(
    ("change", "expected"),
    [({}, "new"), ({"current": "b"}, "new"), ({"server": "https://production.invalid"}, "old"), ({"server": 1}, "old")],
    ids=str,
)
def test_a_kubeconfig_that_is_read_again_never_leads_to_another_context_or_server(load, write, change, expected):
    credentials = load({"token": "old"})
    write({"token": "new"}, **change)

    credentials.replace(credentials.current())

    assert (token(credentials), credentials.current().settings.server) == (expected, "https://a.invalid")
