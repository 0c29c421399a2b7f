import json
import os
import sys

import pytest

from kit import Client
from kit.client.auth.kubeconfig import find_profile
from kit.client.auth.login import load_login
from kit.runtime import ConfigError
from kit.testing import wait_for
from tests.support.plugins import V1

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


FAILING_PLUGIN = {"apiVersion": V1, "command": sys.executable, "args": ["-c", "exit('not logged\\nin')"]}


def printing(answer):
    return config(user={"exec": {"apiVersion": V1, "command": "echo", "args": [json.dumps(answer)]}})


@pytest.mark.parametrize(
    ("content", "problem"),
    [
        ("", "current-context is not set"),
        ("just text", "expected a map"),
        (f"users:\n- user:\n    token: {TOKEN}\n\tbad: [", "line 4: not valid YAML"),
        ("\x00", "not valid YAML"),
        (config(contexts={"a": 1}), "contexts must be a list"),
        (config(users=[TOKEN]), r"users\[0\] must have a name"),
        (f"token: *{TOKEN}", "line 1: not valid YAML"),
        (f"token: !!bool {TOKEN}", "not valid YAML"),
        (config(user={"tokenFile": TOKEN}), "tokenFile: cannot read its file"),
        (config(user={"client-certificate-data": "eA==", "client-key": TOKEN * 99}), "client-key: cannot read"),
        (config(cluster={"tls-server-name": ".example"}), "tls-server-name must be a host's name"),
        (config(**{"current-context": "b"}), r"no context 'b' \(it has 'a'\)"),
        (config(clusters=[]), "no cluster 'a'"),
        (config(cluster={"server": ""}), "cluster 'a': server is not set"),
        (config(cluster={"server": "https://host:port"}), "server must be a URL"),
        (config(cluster={"insecure-skip-tls-verify": "false"}), "must be true or false"),
        (config(cluster={"disable-compression": "true"}), "disable-compression must be true or false"),
        (config(cluster={"certificate-authority": "gone.crt"}), "certificate-authority: cannot read .*gone.crt"),
        (config(cluster={"certificate-authority-data": "bm90IGEgY2VydA=="}), "not a PEM certificate"),
        (config(user={"client-certificate-data": "eA==", "client-key-data": "eA=="}), "not a matching"),
        (config(user={"token": [TOKEN]}), "token must be a string"),
        (config(user={"token": f"{TOKEN}\nmore"}), "the token has a line break"),
        (config(user={"token": TOKEN, "as": "root", "as-groups": "all"}), "Expected `array`.*as-groups"),
        (config(user={"token": TOKEN, "as": "a\nb"}), "an impersonated name has a character"),
        (config(user={"auth-provider": {"name": "gcp"}}), "use an exec plugin"),
        (config(cluster={"proxy-url": f"ftp://me:{TOKEN}@proxy"}), "proxy-url must be an http, https or socks5 URL"),
        (config(cluster={"certificate-authority-data": "not base64!"}), "certificate-authority-data is not base64"),
        (config(user={"exec": "aws"}), "exec: Expected `object`"),
        (config(user={"exec": FAILING_PLUGIN | {"args": [1]}}), r"exec: Expected `str`.*args\[0\]"),
        (config(user={"exec": FAILING_PLUGIN | {"command": "absent", "installHint": "Get\nit"}}), "No such.* Get it"),
        (printing(TOKEN), "did not print an ExecCredential"),
        (printing({"apiVersion": V1, "status": {"token": [TOKEN]}}), r"ExecCredential: .*status\.token"),
        (printing({"apiVersion": V1, "status": {}}), "gave neither a token nor a certificate"),
        (config(user={"exec": FAILING_PLUGIN}), "the exec plugin .* returned 1. not logged in"),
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

    assert find_profile(None, None).server == "https://a.invalid"
    assert find_profile(None, "b").server == "https://b.invalid"


@pytest.mark.parametrize(
    ("user", "header"),
    [
        ({"username": "me", "password": "é"}, "Basic bWU6w6k="),
        ({"auth-provider": {"name": "oidc", "config": {"id-token": TOKEN}}}, f"Bearer {TOKEN}"),
    ],
)
def test_older_kinds_of_user_get_their_header_and_never_print_it(write, user, header):
    profile = find_profile(write(config(user=user)), None)

    assert load_login(profile).headers == (("Authorization", header),)
    assert [text for text in (TOKEN, "é", header) if text in f"{profile} {load_login(profile)}"] == []


def test_a_plugin_that_hangs_is_given_up(write, mocker):
    mocker.patch("kit.client.auth.exec_plugin.TIMEOUT", 0.05)
    plugin = {"apiVersion": V1, "command": "sh", "args": ["-c", "sleep 600 & wait"]}

    with pytest.raises(ConfigError, match=r"gave no answer in 0\.05s"):
        Client.from_kubeconfig(write(config(user={"exec": plugin})))


def test_with_no_kubeconfig_and_no_pod_it_says_where_it_looked(monkeypatch):
    monkeypatch.setenv("KUBECONFIG", "/nowhere/config")
    monkeypatch.delenv("KUBERNETES_SERVICE_HOST", raising=False)

    with pytest.raises(ConfigError, match="/nowhere/config does not exist"):
        Client.from_kubeconfig()


@pytest.mark.parametrize(
    ("host", "proxied"), [("a.invalid", True), ("127.0.0.1", False), ("[::1]", False), ("localhost", False)]
)
def test_the_environments_proxy_is_not_used_for_loopback(write, monkeypatch, host, proxied):
    monkeypatch.setenv("HTTPS_PROXY", "http://proxy.invalid")

    profile = find_profile(write(config(cluster={"server": f"https://{host}:6443"})), None)

    assert bool(load_login(profile).settings.proxy) == proxied


@pytest.mark.parametrize(("no_proxy", "proxied"), [("*.invalid", False), ("a.invalid:443", False), ("b.invalid", True)])
def test_no_proxy_reads_as_in_go(write, monkeypatch, no_proxy, proxied):
    for name, value in {"HTTPS_PROXY": "proxy.invalid", "NO_PROXY": no_proxy, "no_proxy": ""}.items():
        monkeypatch.setenv(name, value)

    assert bool(Client.from_kubeconfig(write(config())).transport._pool.connections.proxy) == proxied


@pytest.mark.parametrize("name", ["2024-01-01", "10:30", "="])
def test_what_kubectl_takes_for_text_is_text_and_only_the_first_document_counts(write, name):
    text = f"""
current-context: {name}
contexts: [null, {{context: {{}}}}, {{name: {name} , context: {{cluster: {name} }}}}]
clusters: [{{name: {name} , cluster: {{server: "https://a.invalid"}}}}]
---
current-context: other
"""
    assert find_profile(write(text), None).context == name


def test_a_plugin_may_leave_a_child_behind_and_what_it_says_is_logged(write, tmp_path, caplog):
    os.mkfifo(tmp_path / "end")
    answer = json.dumps({"apiVersion": V1, "status": {"token": "t"}})
    script = f"echo 'open this page' >&2; cat '{tmp_path}/end' >/dev/null & echo '{answer}'"

    Client.from_kubeconfig(write(config(user={"exec": {"apiVersion": V1, "command": "sh", "args": ["-c", script]}})))

    (tmp_path / "end").write_text("")
    assert wait_for(lambda: caplog.messages) == ["sh says: open this page"]


def test_a_context_without_a_namespace_has_the_pods(write, tmp_path, mocker):
    mocker.patch("kit.client.auth.kubeconfig.SERVICE_ACCOUNT", tmp_path)
    assert find_profile(write(config()), None).namespace == "default"

    write("shop\n", "namespace")

    assert find_profile(write(config()), None).namespace == "shop"
