"""A real etcd and kube-apiserver on loopback, which leave nothing behind."""

import atexit
import contextlib
import functools
import json
import random
import secrets
import shutil
import socket
import subprocess
import tempfile
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, Self

from kit.client import Client
from kit.manager.serving.conversion import ConversionWebhook
from kit.objects import Kind, Object, find_condition
from kit.objects.crd.conversion import conversion_of, webhook_conversion
from kit.objects.object import as_object
from kit.runtime import ApiError, ConfigError, KindNotServedError, TransportError
from kit.runtime.facade import core_of
from kit.testing.accounts import grant
from kit.testing.binaries import BinariesUnavailableError, find_binaries, missing_programs, program_path
from kit.testing.calls import Call
from kit.testing.loopback_webhooks import LoopbackWebhooks
from kit.testing.programs import API_SERVER, Programs
from kit.testing.waiting import wait_for

ADMIN = "admin"
CONTROLLER_MANAGER = "kube-controller-manager"
COLLECTOR = "garbage-collector-controller"
DEFAULT_CONTROLLERS = COLLECTOR, "namespace-controller"
CLAIM_PROTECTOR = "persistentvolumeclaim-protection-controller"
_AUDIT_POLICY = {
    "apiVersion": "audit.k8s.io/v1",
    "kind": "Policy",
    # A request is logged on arrival, so by the time that its effect shows, it is in the log.
    "omitStages": ["ResponseStarted", "ResponseComplete", "Panic"],
    "rules": [{"level": "Metadata", "userGroups": ["system:serviceaccounts"]}, {"level": "None"}],
}


class ControlPlane:
    """Use it as a context manager. There is no kubelet, so Pods run only in a world that calls `run_workloads`.

    `api_server_flags` are added to kube-apiserver's own, and win over them.

    `kubernetes_version` is a release such as "1.30" or "1.30.3", and defaults to `$CONTROLLER_KIT_KUBERNETES_VERSION`.
    With neither, the version is that of the programs in `$KUBEBUILDER_ASSETS`, or else the kit's default.
    """

    def __init__(self, *api_server_flags: str, kubernetes_version: str | None = None) -> None:
        self._api_server_flags = api_server_flags
        self._kit_core = Programs(find_binaries(kubernetes_version))
        self._clients: list[Client] = []
        self._port, self._etcd_port, self._peer_port = _free_ports(3)

    @property
    def kubeconfig(self) -> Path:
        """An administrator's."""
        return self._kit_core.folder / f"{ADMIN}.kubeconfig"

    @property
    def kubectl_path(self) -> Path:
        return program_path(self._kit_core.binaries, "kubectl")

    def _start(self) -> None:
        self._kit_core.folder = Path(tempfile.mkdtemp(prefix="control-plane-"))
        self._kit_core.webhooks = LoopbackWebhooks(self._kit_core.folder)
        atexit.register(self._stop)
        try:
            token = secrets.token_hex(16)
            (self._kit_core.folder / "tokens.csv").write_text(f"{token},{ADMIN},{ADMIN},system:masters\n")
            (self._kit_core.folder / "audit.json").write_text(json.dumps(_AUDIT_POLICY))
            (self._kit_core.folder / "accounts.key").write_bytes(_new_key())
            self._write_kubeconfig(ADMIN, token)
            clients, peers = f"http://127.0.0.1:{self._etcd_port}", f"http://127.0.0.1:{self._peer_port}"
            self._kit_core.spawn(
                "etcd",
                "--data-dir=etcd",
                "--unsafe-no-fsync",
                f"--listen-client-urls={clients}",
                f"--advertise-client-urls={clients}",
                f"--listen-peer-urls={peers}",
                f"--initial-advertise-peer-urls={peers}",
                f"--initial-cluster=default={peers}",
            )
            wait_for(lambda: self._kit_core.check_alive() and _listens(self._etcd_port), "etcd to listen")
            self.start_api_server()
        except BaseException:
            self._stop()
            raise

    def _stop(self) -> None:
        atexit.unregister(self._stop)
        self._kit_core.kill_all()
        while self._clients:
            self._clients.pop().close()
        if self._kit_core.folder != Path():
            shutil.rmtree(self._kit_core.folder, ignore_errors=True)

    def start_api_server(self) -> None:
        """After `stop_api_server`: the same address and the same data."""
        self._kit_core.spawn(
            API_SERVER,
            f"--etcd-servers=http://127.0.0.1:{self._etcd_port}",
            f"--secure-port={self._port}",
            "--permit-address-sharing",
            "--bind-address=127.0.0.1",
            "--advertise-address=127.0.0.1",
            "--endpoint-reconciler-type=none",
            "--service-cluster-ip-range=10.0.0.0/24",
            "--cert-dir=.",
            "--token-auth-file=tokens.csv",
            "--authorization-mode=RBAC",
            "--service-account-issuer=https://kubernetes.default.svc",
            "--service-account-key-file=accounts.key",
            "--service-account-signing-key-file=accounts.key",
            "--disable-admission-plugins=ServiceAccount",
            "--enable-admission-plugins=OwnerReferencesPermissionEnforcement",
            "--audit-policy-file=audit.json",
            "--audit-log-path=audit.log",
            "--audit-log-maxsize=100000",
            *self._api_server_flags,
        )
        wait_for(lambda: self._kit_core.check_alive() and self._is_ready(), "the API server to be ready", timeout=120)

    def stop_api_server(self) -> None:
        """Kill it, as a crash would."""
        self._kit_core.kill(API_SERVER)

    def start_controllers(self, *controllers: str) -> None:
        """Run kube-controller-manager: by default, the garbage collector and the namespace controller.

        Install CRDs first: the garbage collector looks for new kinds only twice a minute.
        """
        spawn_controller_manager(self, self.kubeconfig, controllers or DEFAULT_CONTROLLERS)
        self._kit_core.controllers = controllers or DEFAULT_CONTROLLERS
        self._kit_core.crds_known_to_controllers = set(self._kit_core.crds)

    def client(self) -> Client:
        """A new one, with an administrator's rights."""
        self._clients.append(client := Client.from_kubeconfig(self.kubeconfig))
        return client

    def install(self, *crds: Mapping[str, Any]) -> None:
        """Apply CustomResourceDefinitions, and wait until their kinds are served.

        If a CRD is that of a `CustomResource` with conversion functions, this process serves its conversion webhook.
        """
        client = self.client()
        for crd in [client.apply(self._with_webhook(each)).object for each in crds]:
            wait_for(functools.partial(_is_served, client, crd), f"{crd} to be served")
            self._kit_core.crds.add(crd.name)

    def service_account(self, name: str, *, role: Mapping[str, Any] | None = None, namespace: str = "default") -> Path:
        """Create one, with the rights of the ClusterRole `role` or with none, and return a kubeconfig for it."""
        client = self.client()
        account = client.apply(Kind("v1", "ServiceAccount").new(name, namespace=namespace)).object
        if role is not None:
            grant(client, account, client.apply(role).object)
        request = {"apiVersion": "authentication.k8s.io/v1", "kind": "TokenRequest"}
        reply = client.create(request | {"spec": {"expirationSeconds": 30 * 86400}}, subresource="token", of=account)
        return self._write_kubeconfig(f"{namespace}.{name}", reply["status"]["token"], namespace)

    def calls(self, service_account: str) -> list[Call]:
        """Each request that service accounts of this name have made, from the server's audit log."""
        found = []
        lines = (self._kit_core.folder / "audit.log").read_bytes().split(b"\n")[:-1]  # the last may be half written
        for entry in (json.loads(line) for line in lines if service_account.encode() in line):
            if entry["user"]["username"].endswith(f":{service_account}"):
                target = entry.get("objectRef", {})
                resource = "/".join(target[part] for part in ("resource", "subresource") if part in target)
                found.append(Call(entry["verb"], resource, target.get("namespace", ""), target.get("name", "")))
        return found

    def kubectl(self, *arguments: str, input: str | None = None) -> str:
        """Run kubectl as an administrator, and return what it prints. Raises `RuntimeError` if it fails."""
        command = [
            str(self.kubectl_path),
            f"--kubeconfig={self.kubeconfig}",
            f"--cache-dir={self._kit_core.folder / 'kubectl'}",
        ]
        done = subprocess.run([*command, *arguments], input=input, capture_output=True, encoding="utf-8", timeout=120)
        if done.returncode:
            raise RuntimeError(f"kubectl {' '.join(arguments)}: {done.stderr.strip()}")
        return done.stdout

    def __enter__(self) -> Self:
        self._start()
        return self

    def __exit__(self, *_: object) -> None:
        self._stop()

    def _with_webhook(self, crd: Mapping[str, Any]) -> Object:
        installed = as_object(crd)
        if conversion := conversion_of(crd):
            config = self._kit_core.webhooks.serve(f"/convert-{installed.name}", ConversionWebhook(conversion).answer)
            installed["spec"]["conversion"] = webhook_conversion(config)
        return installed

    def _write_kubeconfig(self, user: str, token: str, namespace: str = "default") -> Path:
        cluster = {"server": f"https://127.0.0.1:{self._port}"}
        cluster["certificate-authority"] = str(self._kit_core.folder / "apiserver.crt")
        config = {
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": "test",
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": user, "namespace": namespace}}],
            "clusters": [{"name": "test", "cluster": cluster}],
            "users": [{"name": user, "user": {"token": token}}],
        }
        path = self._kit_core.folder / f"{user}.kubeconfig"
        path.write_text(json.dumps(config, ensure_ascii=False), encoding="utf-8")
        return path

    def _is_ready(self) -> bool:
        if not _listens(self._port):
            return False
        try:
            with contextlib.closing(Client.from_kubeconfig(self.kubeconfig, timeout=2)) as client:
                client.request("GET", "/readyz")
                client.get(Kind("v1", "Namespace"), "default")
        except (ApiError, ConfigError, TransportError):  # the server writes its certificate as it starts
            return False
        return True


def spawn_controller_manager(
    plane: ControlPlane, kubeconfig: Path, controllers: Iterable[str], *flags: str, name: str = CONTROLLER_MANAGER
) -> None:
    """Start a kube-controller-manager, in place of the one that runs under this name."""
    programs = core_of(plane)
    if missing_programs(programs.binaries, [CONTROLLER_MANAGER]):
        raise BinariesUnavailableError(f"{programs.binaries} has no {CONTROLLER_MANAGER}")
    programs.kill(name)
    flags += f"--kubeconfig={kubeconfig}", "--secure-port=0", "--leader-elect=false"
    programs.spawn(CONTROLLER_MANAGER, *flags, f"--controllers={','.join(controllers)}", name=name)


def ensure_garbage_collector(plane: ControlPlane) -> None:
    """Make sure that the garbage collector runs, and knows each kind."""
    core = core_of(plane)
    if COLLECTOR not in core.controllers or core.crds_known_to_controllers != core.crds:
        plane.start_controllers(*dict.fromkeys([*core.controllers, COLLECTOR]))


def _is_served(client: Client, crd: Mapping[str, Any]) -> bool:
    spec, established = crd["spec"], None
    with contextlib.suppress(KindNotServedError, ApiError):
        live = client.get(Kind(crd["apiVersion"], crd["kind"]), crd["metadata"]["name"])
        for version in spec["versions"]:
            if version["served"]:
                client.list(Kind(f"{spec['group']}/{version['name']}", spec["names"]["kind"]), metadata_only=True)
        established = find_condition(live.get("status"), "Established")
    return established is not None and established["status"] == "True"


def _listens(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def _free_ports(count: int) -> list[int]:
    # Below the range of outgoing connections, one of which could otherwise take a port while its server is down.
    ports: set[int] = set()
    while len(ports) < count:
        with socket.socket() as probe, contextlib.suppress(OSError):
            probe.bind(("127.0.0.1", random.SystemRandom().randrange(15000, 32000)))
            ports.add(probe.getsockname()[1])
    return list(ports)


def _new_key() -> bytes:
    from cryptography.hazmat.primitives.asymmetric import ec
    from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat

    key = ec.generate_private_key(ec.SECP256R1())
    return key.private_bytes(Encoding.PEM, PrivateFormat.TraditionalOpenSSL, NoEncryption())
