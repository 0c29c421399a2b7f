import json
import os
import sys

import pytest

from kit import Client
from kit.client.kubeconfig import load_configuration
from kit.runtime import ConfigError

TOKEN = "s3cr3t-t0ken"


def config(name="a", cluster=None, user=None, **top):
    return {
        "current-context": name,
        "contexts": [{"name": name, "context": {"cluster": name, "user": name}}],
        "clusters": [{"name": name, "cluster": {"server": f"https://{name}.invalid"} | (cluster or {})}],
        "users": [{"name": name, "user": {"token": TOKEN} if user is None else user}],
    } | top


@pytest.fixture
def write(tmp_path):
    def write(content, name="config"):
        (tmp_path / name).write_text(content if isinstance(content, str) else json.dumps(content), encoding="utf-8")
        return tmp_path / name

    return write


FAILING_PLUGIN = {"apiVersion": "client.authentication.k8s.io/v1", "command": sys.executable, "args": ["-c", "exit(1)"]}


@pytest.mark.parametrize(
    ("content", "problem"),
    [
        ("", "current-context is not set"),
        ("just text", "expected a map"),
        (f"users:\n- user:\n    token: {TOKEN}\n\tbad: [", "line 4: not valid YAML"),
        ("\x00", "not valid YAML"),
        (config(contexts={"a": 1}), "contexts must be a list"),
        (config(users=[{"token": TOKEN}]), r"users\[0\] must have a name"),
        (config(**{"current-context": "b"}), r"no context 'b' \(it has 'a'\)"),
        (config(clusters=[]), "no cluster 'a'"),
        (config(cluster={"server": ""}), "cluster 'a': server is not set"),
        (config(cluster={"server": "https://host:port"}), "server must be a URL"),
        (config(cluster={"insecure-skip-tls-verify": "false"}), "must be true or false"),
        (config(cluster={"certificate-authority": "gone.crt"}), "certificate-authority: cannot read .*gone.crt"),
        (config(cluster={"certificate-authority-data": "bm90IGEgY2VydA=="}), "not a PEM certificate"),
        (config(user={"client-certificate-data": "eA==", "client-key-data": "eA=="}), "not a matching"),
        (config(user={"token": [TOKEN]}), "token must be a string"),
        (config(user={"token": f"{TOKEN}\nmore"}), "the token has a line break"),
        (config(user={"token": TOKEN, "as": "root"}), r"impersonation \(as\) is not supported"),
        (config(user={"exec": FAILING_PLUGIN}), "the exec plugin gave neither .* returned 1"),
    ],
    ids=lambda value: value if isinstance(value, str) and value.isprintable() else "",
)
def test_a_wrong_kubeconfig_is_one_line_with_the_file_and_the_cause_and_no_token(write, content, problem):
    path = write(content)

    with pytest.raises(ConfigError, match=problem) as caught:
        Client.from_kubeconfig(path)

    assert str(caught.value).startswith(f"kubeconfig {path}")
    assert "\n" not in str(caught.value)
    assert TOKEN not in str(caught.value)


def test_of_several_files_the_first_current_context_wins_and_missing_ones_are_skipped(write, monkeypatch):
    files = ["/nowhere/config", write("", "empty"), write(config("a"), "a"), write(config("b"), "b")]
    monkeypatch.setenv("KUBECONFIG", os.pathsep.join(map(str, files)))

    assert load_configuration(None, None).host == "https://a.invalid"
    assert load_configuration(None, "b").host == "https://b.invalid"


def test_a_path_is_relative_to_its_file(write):
    write(f"{TOKEN}\n", "token")

    configuration = load_configuration(write(config(user={"tokenFile": "token"})), None)

    assert configuration.api_key["BearerToken"].strip() == f"Bearer {TOKEN}"


def test_with_no_kubeconfig_and_no_pod_it_says_where_it_looked(monkeypatch):
    monkeypatch.setenv("KUBECONFIG", "/nowhere/config")
    monkeypatch.delenv("KUBERNETES_SERVICE_HOST", raising=False)

    with pytest.raises(ConfigError, match="/nowhere/config does not exist"):
        Client.from_kubeconfig()


@pytest.mark.parametrize(
    ("host", "proxied"), [("a.invalid", True), ("127.0.0.1", False), ("[::1]", False), ("localhost", False)]
)
def test_the_environments_proxy_is_not_used_for_loopback(write, monkeypatch, host, proxied):
    monkeypatch.setenv("https_proxy", "http://proxy.invalid")

    configuration = load_configuration(write(config(cluster={"server": f"https://{host}:6443"})), None)

    assert bool(configuration.proxy) == proxied
