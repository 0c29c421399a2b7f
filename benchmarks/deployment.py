"""Installs the manifests on a control plane, and runs their Pod's command as a process, since there is no kubelet."""

import json
import os
import re
import signal
import subprocess
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Self

import urllib3
from prometheus_client import CollectorRegistry
from prometheus_client.parser import text_string_to_metric_families

from benchmarks.released import ROOT
from controllers.sandbox import crds
from kit import Kind, Object
from kit.files import read_manifests
from kit.manager.election.elector import LEASE
from kit.testing import ControlPlane, wait_for
from kit.testing.accounts import is_allowed

MANIFESTS = ROOT / "manifests"
NAME = "sandbox-controller"
ROLE = next(
    each.to_object() for each in read_manifests(MANIFESTS / "base/rbac.yaml") if each.kind_name == "ClusterRole"
)
SYNCS = "controller_runtime_reconcile_total"
LOOPBACK = tuple(f"--{each}-bind-address=127.0.0.1:0" for each in ("metrics", "health-probe", "debug"))


class Deployment:
    def __init__(self, plane: ControlPlane, folder: Path = MANIFESTS) -> None:
        self.plane = plane
        self.client = plane.client()
        applied = json.loads(plane.kubectl("apply", "-k", str(folder), "-o", "json"))["items"]
        self.objects = [Object(each) for each in applied]
        [deployment] = [each for each in self.objects if each.kind.name == "Deployment"]
        self.namespace = deployment.namespace
        self.pod = deployment["spec"]["template"]
        self.account = self.pod["spec"]["serviceAccountName"]
        self.kubeconfig = plane.service_account(self.account, namespace=self.namespace)
        plane.install(*crds())
        self.wait_for_right("create", "leases")
        self.wait_for_right("list", "sandboxenvs")
        self.wait_for_right("list", "sandboxtemplates")

    def wait_for_right(self, verb: str, resource: str, *, granted: bool = True) -> None:
        """The authorizer learns of a change by a watch."""
        group = "coordination.k8s.io" if resource == "leases" else "agents.navix.sh"
        namespace = "" if resource == "sandboxtemplates" else self.namespace
        account = Kind("v1", "ServiceAccount").new(self.account, namespace=self.namespace)
        wait_for(
            lambda: is_allowed(self.client, account, verb, group, resource, namespace) == granted,
            f"the right to {verb} {resource}",
        )

    def start(
        self, log: Path, *flags: str, kubeconfig: Path | None = None, env: Mapping[str, str] | None = None
    ) -> "Replica":
        """With the container's own arguments, then free ports on loopback, then `flags`."""
        [container] = self.pod["spec"]["containers"]
        arguments = [each.replace("$(POD_NAMESPACE)", self.namespace) for each in container["args"]]
        arguments += [*LOOPBACK, f"--kubeconfig={kubeconfig or self.kubeconfig}", *flags]
        return Replica(log, "-m", "controllers.sandbox", *arguments, env=env)

    def lease(self) -> dict[str, Any]:
        """Its spec."""
        found = self.client.list(LEASE, namespace=self.namespace, field_selector={"metadata.name": NAME})
        return found[0]["spec"] if found else {}


class Replica:
    """A Python process and its log. As a context manager, it is killed at the end."""

    def __init__(
        self,
        log: Path,
        *arguments: object,
        python: Path | str = sys.executable,
        folder: Path = ROOT,
        env: Mapping[str, str] | None = None,
    ) -> None:
        self._log = log
        with log.open("wb") as file:
            self.popen = subprocess.Popen(
                [python, "-u", *map(str, arguments)], stdout=file, stderr=file, env=env, cwd=folder
            )

    @property
    def lines(self) -> list[str]:
        return self._log.read_text(errors="replace").split("\n")[:-1]

    @property
    def log(self) -> str:
        """With a JSON line as its values, so that messages read as they were written."""
        return "\n".join(
            " ".join(map(str, json.loads(line).values())) if line.startswith('{"') else line for line in self.lines
        )

    @property
    def identity(self) -> str:
        self.until_logged("trying to acquire")
        return self.log.partition("trying to acquire the Lease ")[2].split()[2]

    def until_logged(self, text: str, times: int = 1) -> None:
        wait_for(lambda: self.log.count(text) >= times or self.popen.poll() is not None, repr(text), timeout=120)
        if self.log.count(text) < times:
            raise RuntimeError(f"it exited with {self.popen.returncode} before it logged {text!r}:\n{self.log}")

    def get(self, path: str) -> tuple[int, str]:
        self.until_logged("serving /")
        [address] = re.findall(r"serving /healthz.* on (\S+)", self.log)
        reply = urllib3.request("GET", f"http://{address}{path}", retries=False, timeout=60)
        return reply.status, reply.data.decode()

    def metric(self, name: str, **labels: str) -> float:
        return total(self.get("/metrics")[1], name, **labels)

    def pause(self) -> None:
        """Send SIGSTOP, and wait until every thread has stopped. On a busy machine, they run on for a moment."""
        self.popen.send_signal(signal.SIGSTOP)
        os.waitpid(self.popen.pid, os.WUNTRACED)

    def terminate(self) -> int:
        self.popen.terminate()
        return self.popen.wait(60)

    def kill(self) -> None:
        self.popen.kill()
        self.popen.wait()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.kill()


def allocator_settings() -> dict[str, str]:
    """The variables that the controller's image sets for glibc's allocator."""
    return dict(re.findall(r"\b(MALLOC_\w+)=(\S+)", (ROOT / "Dockerfile").read_text()))


def total(metrics: str | CollectorRegistry, name: str, /, **labels: str) -> float:
    """The sum of the series that have these labels, in an exposition or in a registry."""
    families = text_string_to_metric_families(metrics) if isinstance(metrics, str) else metrics.collect()
    samples = (sample for family in families for sample in family.samples)
    return sum(each.value for each in samples if each.name == name and labels.items() <= each.labels.items())
