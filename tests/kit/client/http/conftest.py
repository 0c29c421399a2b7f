import base64
import json
from contextlib import ExitStack

import pytest

from kit import Client
from tests.support.scripted_server import CA, TOKEN, ScriptedServer, server_tls
from tests.support.tunnel import Tunnel


@pytest.fixture
def server(request):
    """Speaks plain HTTP, unless the test parametrizes it with "https"."""
    with ScriptedServer(getattr(request, "param", "http")) as server:
        yield server


@pytest.fixture
def connect(server, tmp_path, monkeypatch):
    """Returns a client of the server. Keyword arguments other than `qps` go into the kubeconfig's cluster."""
    for name in ("http_proxy", "https_proxy", "all_proxy", "no_proxy"):
        monkeypatch.delenv(name, raising=False)
        monkeypatch.delenv(name.upper(), raising=False)
    defaults = {"server": server.url, "certificate-authority-data": base64.b64encode(CA.certificate.encode()).decode()}

    def connect(qps=None, **cluster):
        config = {
            "contexts": [{"name": "a", "context": {"cluster": "a", "user": "a"}}],
            "clusters": [{"name": "a", "cluster": defaults | cluster}],
            "users": [{"name": "a", "user": {"token": TOKEN}}],
        }
        (tmp_path / "config").write_text(json.dumps(config))
        return Client.from_kubeconfig(tmp_path / "config", context="a", qps=qps)

    return connect


@pytest.fixture(params=["plain", "tls", "http proxy", "https proxy", "socks5 proxy"])
def transport(request, server, connect):
    """Runs a test over each kind of connection, because urllib3 uses other classes and sockets for each."""
    kind = request.param
    server.tls = None if kind == "plain" else server_tls()
    cluster = {} if kind == "plain" else {"server": f"https://localhost:{server.port}"}
    with ExitStack() as stack:
        if kind.endswith("proxy"):
            tunnel = stack.enter_context(Tunnel(server.port, server_tls() if kind == "https proxy" else None))
            cluster["proxy-url"] = f"{kind.split()[0]}://127.0.0.1:{tunnel.port}"
        transport = connect(**cluster).transport
        yield transport
        transport.close()
