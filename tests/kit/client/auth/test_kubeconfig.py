import base64
import json
import os
import ssl
import sys
from pathlib import Path

import pytest

from kit import Client
from kit.client.auth.kubeconfig import find_profile
from kit.client.auth.login import load_login
from kit.runtime import ConfigError
from kit.testing import wait_for
from tests.support.pki import Authority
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


POD_SERVER = "https://pod.invalid:443"


@pytest.fixture
def pod(tmp_path, mocker, monkeypatch):
    """The folder of a service account in the namespace `home`. `$KUBECONFIG` names the file that `write` makes."""
    folder = tmp_path / "account"
    folder.mkdir()
    (folder / "token").write_text("of the pod")
    (folder / "namespace").write_text("home")
    mocker.patch("kit.client.auth.kubeconfig.SERVICE_ACCOUNT", folder)
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "pod.invalid")
    monkeypatch.setenv("KUBERNETES_SERVICE_PORT", "443")
    monkeypatch.setenv("KUBECONFIG", str(tmp_path / "config"))
    return folder


def with_context(context, **others):
    return config(contexts=[{"name": "a", "context": context}], **others)


def only(**context):
    return {"current-context": "a", "contexts": [{"name": "a", "context": context}]}


@pytest.mark.parametrize("by_path", [False, True], ids=["KUBECONFIG", "path"])
@pytest.mark.parametrize(
    ("content", "namespace", "warns"),
    [
        pytest.param("", "home", False, id="empty"),
        pytest.param({"apiVersion": "v1", "kind": "Config"}, "home", False, id="no context"),
        pytest.param(only(), "home", False, id="empty context"),
        pytest.param(only(namespace="shop"), "shop", False, id="namespace"),
        pytest.param(only(namespace="shop", cluster="", user=""), "shop", False, id="as kubectl writes it"),
        pytest.param(only(namespace="default"), "default", False, id="default namespace"),
        pytest.param(config(**{"current-context": ""}), "home", True, id="no current context"),
        pytest.param(only(namespace="shop", cluster="gone"), "shop", True, id="undefined cluster"),
        pytest.param(only(namespace="shop", user="gone"), "shop", True, id="undefined user"),
        pytest.param(config(cluster={"server": ""}), "home", True, id="no server"),
        pytest.param(with_context({"namespace": "shop", "user": "a"}), "shop", True, id="user"),
    ],
)
def test_in_a_pod_a_kubeconfig_without_a_server_means_the_service_account_as_it_does_to_kubectl(
    pod, write, caplog, content, namespace, warns, by_path
):
    path = write(content)

    profile = find_profile(path if by_path else None, None)

    assert (profile.server, profile.namespace) == (POD_SERVER, namespace)
    assert (profile.user.folder, profile.user.content) == (pod, {"tokenFile": "token"})
    assert [str(path) in each and "service account" in each for each in caplog.messages] == [True] * warns


def test_in_a_pod_a_given_context_chooses_the_namespace(pod, write):
    write(only(namespace="shop") | {"current-context": ""})

    assert find_profile(None, "a").namespace == "shop"


def test_in_a_pod_a_kubeconfig_with_a_server_wins_and_never_turns_into_the_service_account(pod, write):
    write(config())
    profile = find_profile(None, None)

    write(only(namespace="shop"))

    assert (profile.server, profile.reread()) == ("https://a.invalid", profile)


@pytest.mark.parametrize(
    ("content", "problem"),
    [
        (only() | {"current-context": "b"}, "there is no context 'b'"),
        (with_context({"user": "a"}, user={"as": "bob"}), "cluster is not set"),
        (config(cluster={"server": "", "proxy-url": "http://proxy.invalid"}), "server is not set"),
        (config(cluster={"server": "", "disable-compression": True}), "server is not set"),
        (config(cluster={"server": "nonsense"}), "server must be a URL"),
    ],
)
def test_in_a_pod_it_is_an_error_where_kubectl_does_not_use_the_service_account(pod, write, content, problem):
    with pytest.raises(ConfigError, match=problem):
        find_profile(write(content), None)


def test_in_a_pod_a_path_or_a_context_that_is_given_must_exist(pod, tmp_path):
    with pytest.raises(ConfigError, match="No such file"):
        find_profile(tmp_path / "absent", None)
    with pytest.raises(ConfigError, match="does not exist"):
        find_profile(None, "a")


def test_in_a_pod_without_a_token_the_error_is_the_kubeconfigs(pod, write):
    (pod / "token").unlink()

    with pytest.raises(ConfigError, match="context 'a': cluster is not set"):
        find_profile(write(only(namespace="shop")), None)


def test_a_client_key_is_in_a_private_file_that_is_closed_when_ssl_reads_it_and_then_deleted(
    write, mocker, monkeypatch
):
    """Windows does not let OpenSSL open a temporary file that Python has open."""
    monkeypatch.delattr("os.memfd_create", raising=False)
    load, seen = ssl.SSLContext.load_cert_chain, []

    def observed(tls, name, **options):
        path = Path(name).resolve()
        is_open = path in [each.resolve() for each in Path("/proc/self/fd").iterdir()]
        is_private = not (path.stat().st_mode & 0o077 and path.parent.stat().st_mode & 0o077)
        seen.append((path, is_open, is_private))
        load(tls, name, **options)

    mocker.patch.object(ssl.SSLContext, "load_cert_chain", observed)
    certificate, key = (base64.b64encode(each.encode()).decode() for each in Authority().issue("carol"))

    load_login(find_profile(write(config(user={"client-certificate-data": certificate, "client-key-data": key})), None))

    [(path, is_open, is_private)] = seen
    assert (is_open, is_private, path.exists()) == (False, True, False)


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux has files in memory")
def test_a_client_key_needs_no_writable_folder_on_linux(write, monkeypatch, tmp_path):
    certificate, key = (base64.b64encode(each.encode()).decode() for each in Authority().issue("carol"))
    profile = find_profile(write(config(user={"client-certificate-data": certificate, "client-key-data": key})), None)
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path / "absent"))

    assert load_login(profile).settings.certificate
