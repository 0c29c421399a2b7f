"""Each kind of kubeconfig, with kubectl as the judge of whom it stands for."""

import base64
import json
import os
import socket
import ssl
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from urllib.parse import urlsplit

import pytest

from benchmarks.fault_proxy import FaultProxy
from kit import Client
from kit.runtime import ConfigError, NotLeaderError, TransportError, UnauthorizedError
from kit.runtime.facade import core_of
from kit.testing import ControlPlane, wait_for
from tests.support.kinds import SECRET
from tests.support.pki import Authority
from tests.support.plugins import V1, Plugin
from tests.support.tunnel import Tunnel

CA = Authority()
CAROL, DAVE = CA.issue("carol"), CA.issue("dave")
OLD_NAME = "old.invalid"
REFUSED = "refused"


def inline(text):
    return base64.b64encode(text.encode()).decode()


@pytest.fixture(scope="module")
def plane(control_plane, tmp_path_factory):
    """It knows two users by token and any by a certificate of `CA`, and has a certificate of `CA` under `OLD_NAME`."""
    folder, served = tmp_path_factory.mktemp("pki"), CA.issue(OLD_NAME)
    for name, text in {"ca": CA.certificate, "crt": served.certificate, "key": served.key}.items():
        (folder / name).write_text(text)
    with ControlPlane(f"--client-ca-file={folder}/ca", f"--tls-sni-cert-key={folder}/crt,{folder}/key") as plane:
        config = json.loads(plane.kubeconfig.read_bytes())
        plane.cluster, plane.admin = config["clusters"][0]["cluster"], config["users"][0]["user"]
        plane.port = urlsplit(plane.cluster["server"]).port
        plane.tokens = {
            name: json.loads(plane.service_account(name).read_bytes())["users"][0]["user"]["token"] for name in "ab"
        }
        yield plane


@pytest.fixture
def write(plane, tmp_path):
    def write(user, cluster=None, name="config"):
        config = {
            "current-context": "x",
            "contexts": [{"name": "x", "context": {"cluster": "x", "user": "x"}}],
            "clusters": [{"name": "x", "cluster": plane.cluster | (cluster or {})}],
            "users": [{"name": "x", "user": user}],
        }
        (tmp_path / name).write_text(json.dumps(config))
        return tmp_path / name

    return write


REVIEW = (
    "/apis/authentication.k8s.io/v1/selfsubjectreviews",
    {"apiVersion": "authentication.k8s.io/v1", "kind": "SelfSubjectReview"},
)


def user_of(client):
    return json.loads(client.request("POST", REVIEW[0], body=REVIEW[1]))["status"]["userInfo"]


def name_of(client):
    return user_of(client)["username"].rpartition(":")[2]


@pytest.fixture
def judged(plane, tmp_path):
    """Whom the kubeconfig stands for, or `REFUSED`, once kubectl has been seen to agree."""

    def judged(path=None):
        command = [plane.kubectl_path, "auth", "whoami", "-o", "json", f"--cache-dir={tmp_path}/cache"]
        command += [f"--kubeconfig={path}"] if path else []
        done = subprocess.run(command, capture_output=True, stdin=subprocess.DEVNULL, timeout=60)
        try:
            ours = user_of(Client.from_kubeconfig(path))
        except (ConfigError, TransportError, UnauthorizedError):
            assert done.returncode
            return REFUSED
        assert not done.returncode, done.stderr
        assert ours == json.loads(done.stdout)["status"]["userInfo"]
        return ours["username"].rpartition(":")[2]

    return judged


def test_tokens(plane, write, judged, tmp_path):
    (tmp_path / "token").write_text(plane.tokens["b"] + "\n")
    a = plane.tokens["a"]

    assert judged(write({"token": a})) == "a"
    assert judged(write({"tokenFile": "token"})) == "b"
    assert judged(write({"token": a, "tokenFile": "token"})) == "b"
    assert judged(write({"token": a, "tokenFile": "absent"})) == "a"
    assert judged(write({"token": a, "tokenFile": "/dev/null"})) == "a"
    assert judged(write({"tokenFile": "absent"})) == REFUSED
    assert judged(write({"token": "wrong"})) == REFUSED


def test_client_certificates(write, judged, tmp_path):
    (tmp_path / "crt").write_text(CAROL.certificate)
    (tmp_path / "key").write_text(CAROL.key)
    data = {"client-certificate-data": inline(DAVE.certificate), "client-key-data": inline(DAVE.key)}

    assert judged(write({"client-certificate": "crt", "client-key": "key"})) == "carol"
    assert judged(write(data)) == "dave"
    assert judged(write(data | {"client-key-data": inline(CAROL.key)})) == REFUSED


def test_impersonation(plane, write, judged):
    other = {"as": "zoë", "as-uid": "7", "as-groups": ["x", "y, z"], "as-user-extra": {"a.example/b": ["1", "2"]}}

    assert judged(write(plane.admin | other)) == "zoë"
    assert judged(write(plane.admin | {"as-groups": ["x"]})) == REFUSED


@pytest.mark.parametrize("version", [V1, f"{V1}beta1"])
def test_an_exec_plugin_is_called_as_kubectl_calls_it(plane, write, judged, tmp_path, version):
    plugin = Plugin(tmp_path, version)
    plugin.gives(token=plane.tokens["a"], expirationTimestamp="2099-01-01T00:00:00Z")
    user = plugin.user(
        args=["get-token", "--region=x y"], env=[{"name": "PROFILE", "value": "p"}], provideClusterInfo=True
    )
    extension = {"name": "client.authentication.k8s.io/exec", "extension": {"audience": "z"}}
    cluster = {"extensions": [extension], "tls-server-name": "kubernetes", "disable-compression": True}

    assert judged(write(user, cluster)) == "a"

    theirs, ours = plugin.runs
    for run in (theirs, ours):
        cluster = run["info"]["spec"]["cluster"]
        cluster["certificate-authority-data"] = base64.b64decode(cluster["certificate-authority-data"]).strip()
    assert ours == theirs


def test_exec_plugins(plane, write, judged, tmp_path):
    plugin = Plugin(tmp_path)
    plugin.gives(clientCertificateData=CAROL.certificate, clientKeyData=CAROL.key)

    assert judged(write(plugin.user())) == "carol"
    assert judged(write(plugin.user() | {"token": plane.tokens["a"]})) == "a"
    assert judged(write(plugin.user(interactiveMode="Always"))) == REFUSED
    assert judged(write(plugin.user(apiVersion=f"{V1}beta1"))) == REFUSED
    assert judged(write(plugin.user(command="./absent"))) == REFUSED


def test_of_several_files_each_has_its_own_folder_and_the_first_wins(plane, write, judged, tmp_path, monkeypatch):
    (tmp_path / "other").mkdir()
    (tmp_path / "other/token").write_text(plane.tokens["a"])
    users = {"current-context": "x", "users": [{"name": "x", "user": {"tokenFile": "token"}}]}
    (tmp_path / "other/config").write_text(json.dumps(users))
    (tmp_path / "last").write_text("current-context: nowhere")
    files = [tmp_path / "absent", tmp_path / "other/config", write({"token": plane.tokens["b"]}), tmp_path / "last"]
    monkeypatch.setenv("KUBECONFIG", os.pathsep.join(map(str, files)))

    assert judged() == "a"


def test_the_servers_certificate(plane, write, judged, caplog, recwarn):
    old = {"certificate-authority": None, "certificate-authority-data": inline(CA.certificate)}

    assert judged(write(plane.admin, old)) == REFUSED
    assert judged(write(plane.admin, {"tls-server-name": "wrong.invalid"})) == REFUSED
    assert judged(write(plane.admin, {"certificate-authority": None})) == REFUSED
    assert judged(write(plane.admin, {"insecure-skip-tls-verify": True})) == REFUSED
    assert judged(write(plane.admin, {"certificate-authority": None, "insecure-skip-tls-verify": True})) == "admin"
    assert caplog.text.count("is not verified") == 1
    assert [each for each in recwarn if "Unverified" in str(each.message)] == []


def test_an_old_certificate_that_strict_checks_refuse_is_accepted_under_its_server_name(plane, write, judged):
    strict = ssl.create_default_context(cadata=CA.certificate)
    strict.verify_flags |= ssl.VERIFY_X509_STRICT
    with socket.create_connection(("127.0.0.1", plane.port)) as plain, pytest.raises(ssl.SSLCertVerificationError):
        strict.wrap_socket(plain, server_hostname=OLD_NAME)
    old = {
        "certificate-authority": None,
        "certificate-authority-data": inline(CA.certificate),
        "tls-server-name": OLD_NAME,
    }

    assert judged(write(plane.admin, old)) == "admin"


def test_a_server_behind_a_path_prefix(plane, judged):
    with FaultProxy(plane.kubeconfig, prefix="/k8s/clusters/c-1") as proxy:
        assert judged(proxy.kubeconfig) == "admin"


@pytest.mark.parametrize(
    ("url", "login"),
    [
        ("http://", None),
        ("http://me:p%40ss@", f"Basic {inline('me:p@ss')}"),
        ("socks5://", None),
        ("environment", None),
    ],
)
def test_a_proxy(plane, write, judged, monkeypatch, url, login):
    cluster = {"server": "https://cluster.invalid:6443", "tls-server-name": "kubernetes"}
    with Tunnel(plane.port) as tunnel:
        for name, value in {
            "https_proxy": f"127.0.0.1:{tunnel.port}",
            "no_proxy": "" if url == "environment" else "*",
        }.items():
            monkeypatch.setenv(name, value)
            monkeypatch.setenv(name.upper(), value)
        if url != "environment":
            cluster["proxy-url"] = f"{url}127.0.0.1:{tunnel.port}"

        assert judged(write(plane.admin, cluster)) == "admin"

    assert set(tunnel.asked) == {("cluster.invalid", login)}


@pytest.mark.parametrize(("host", "namespace"), [("127.0.0.1", None), ("::1", None), ("127.0.0.1", "shop")])
def test_in_a_pod(plane, tmp_path, monkeypatch, mocker, stack, host, namespace):
    (tmp_path / "served").write_text("".join(CA.issue("kubernetes", host)))
    try:
        proxy = stack.enter_context(FaultProxy(plane.kubeconfig, host=host, certificate=tmp_path / "served"))
    except OSError:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"this machine has no {host}")
    for name, text in {"ca.crt": CA.certificate, "token": "expired", "namespace": "home"}.items():
        (tmp_path / name).write_text(text)
    mocker.patch("kit.client.auth.kubeconfig.SERVICE_ACCOUNT", tmp_path)
    monkeypatch.setenv("KUBECONFIG", str(tmp_path / "config"))
    if namespace:
        for arguments in (["set-context", "x", f"--namespace={namespace}"], ["use-context", "x"]):
            subprocess.run([plane.kubectl_path, "config", *arguments], check=True)
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", host)
    monkeypatch.setenv("KUBERNETES_SERVICE_PORT", str(proxy.port))
    client = Client.from_kubeconfig()

    (tmp_path / "token").write_text(plane.tokens["a"])

    assert (name_of(client), client.namespace) == ("a", namespace or "home")


def test_a_401_reads_the_kubeconfig_again_and_repeats_the_request_once(plane, write):
    with FaultProxy(plane.kubeconfig) as proxy:
        cluster = {"server": f"https://127.0.0.1:{proxy.port}"}
        healed, stuck = (Client.from_kubeconfig(write({"token": "old"}, cluster, name)) for name in ("one", "two"))
        write({"token": plane.tokens["a"]}, cluster, "one")
        write({"token": "also wrong"}, cluster, "two")

        assert name_of(healed) == "a"
        with pytest.raises(UnauthorizedError):
            name_of(stuck)
        assert len(proxy.seen) == 4


def test_a_401_runs_the_plugin_again_and_its_new_certificate_gets_new_connections(write, tmp_path):
    plugin, stranger = Plugin(tmp_path), Authority().issue("carol")
    plugin.gives(clientCertificateData=stranger.certificate, clientKeyData=stranger.key)
    client = Client.from_kubeconfig(write(plugin.user()))
    plugin.gives(clientCertificateData=DAVE.certificate, clientKeyData=DAVE.key)

    assert [name_of(client) for _ in range(3)] == ["dave"] * 3
    assert len(plugin.runs) == 2


def test_a_tls_error_reads_the_certificate_authority_again(plane, write, tmp_path):
    (tmp_path / "ca").write_text(Authority("replaced").certificate)
    client = Client.from_kubeconfig(write(plane.admin, {"certificate-authority": "ca", "tls-server-name": OLD_NAME}))
    (tmp_path / "ca").write_text(CA.certificate)

    with pytest.raises(TransportError, match="certificate verify failed"):
        name_of(client)
    assert name_of(client) == "admin"


def test_behind_an_https_proxy_a_watch_can_be_ended_from_another_thread(plane, write, judged, tmp_path):
    (tmp_path / "served").write_text("".join(CA.issue("proxy", "127.0.0.1")))
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(tmp_path / "served")
    (tmp_path / "ca").write_text(CA.certificate + Path(plane.cluster["certificate-authority"]).read_text())
    with Tunnel(plane.port, tls) as tunnel:
        path = write(plane.admin, {"certificate-authority": "ca", "proxy-url": f"https://127.0.0.1:{tunnel.port}"})
        assert judged(path) == "admin"
        client = Client.from_kubeconfig(path)
        watch = client.watch(SECRET, resource_version=client.list(SECRET).resource_version, seconds=3600)
        with ThreadPoolExecutor() as executor:
            reading = executor.submit(watch.poll)
            wait_for(core_of(watch)._stream._reading.locked)

            watch.close()

            assert isinstance(reading.exception(60), TransportError)


@pytest.mark.parametrize("scheme", ["http", "socks5"])
def test_a_leader_whose_time_runs_out_while_it_connects_sends_nothing(plane, write, scheme):
    late = threading.Event()

    def fence():
        if late.is_set():
            raise NotLeaderError("too late")

    with Tunnel(plane.port) as tunnel:
        tunnel.on_connect = late.set
        cluster = {"server": "https://cluster.invalid", "tls-server-name": "kubernetes"}
        client = Client.from_kubeconfig(
            write(plane.admin, cluster | {"proxy-url": f"{scheme}://127.0.0.1:{tunnel.port}"})
        )
        core_of(client).sender.fence = fence

        with pytest.raises(NotLeaderError):
            client.request("POST", "/api/v1/namespaces", body={"metadata": {"name": "late"}})
    assert "late" not in plane.kubectl("get", "namespaces")
