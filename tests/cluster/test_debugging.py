"""A controller as a process on the real API server, and what `why`, the traces and `--dry-run` say about it."""

import json
import os
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from click.testing import CliRunner
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from benchmarks.deployment import LEASE
from kit.objects import Access, cluster_role
from kit.testing import wait_for
from tests.support import stuck
from tests.support.kinds import CONFIG_MAP, EVENT
from tests.support.manual import blocks
from tests.support.stuck import BACKUP, BACKUP_CRD, SITE

RIGHTS = [*stuck.operator.access, Access(BACKUP, "get", "list", "watch"), Access(BACKUP, "patch", subresource="status")]


@pytest.fixture
def start(real, spawn):
    real.install(BACKUP_CRD)

    def start(*flags, rights=RIGHTS, env=None):
        role = cluster_role(f"{real.namespace}-site", rights, crds=[SITE.crd, BACKUP_CRD])
        kubeconfig = real.plane.service_account("site-controller", role=role, namespace=real.namespace)
        own = [f"--kubeconfig={kubeconfig}", f"--namespace={real.namespace}", "--debug-bind-address=127.0.0.1:0"]
        return spawn("-m", "tests.support.stuck", *own, "--kube-api-qps=50", *flags, env=env and os.environ | env)

    return start


def why(process, *arguments):
    process.until_logged("serving /why")
    address = re.search(r"serving /why on (\S+)", process.log)[1]
    done = CliRunner().invoke(stuck.main, ["why", f"--address={address}", *arguments])
    assert done.exit_code == 0, done.output
    return done.output


def comparable(text):
    """Without what differs from run to run: numbers, units of time, folders and the test's namespace."""
    text = re.sub(r"\b(test-\d+|default)\b", "NAMESPACE", re.sub(r"\S*/(\w+\.py)", r"\1", text))
    return " ".join(re.sub(r"[\d.]*\d(ms|s\b|m\d+s)?", "N", text).split())


def test_five_stuck_objects_are_explained_as_the_manual_shows(real, start):
    for name in ("shop", "wiki", "bank", "blog"):
        real.create(SITE, name, spec={})
    real.create(BACKUP, "nightly", spec={})
    process = start()
    shown = [each.split("\n", 1) for each in blocks("docs/debugging.md", "console") if " why " in each.split("\n")[0]]
    asked = {command.partition(" why ")[2]: output for command, output in shown}

    def revert_the_colour():
        if (found := real.find(CONFIG_MAP, "blog")) and found["data"]["colour"] == "blue":
            real.user.patch(found, {"data": {"colour": "red"}}, field_manager="policy-agent")

    def is_as_shown(question):
        revert_the_colour()
        printed = comparable(why(process, *question.split()))
        return all(comparable(part) in printed for part in asked[question].split("...\n"))

    assert {"site/shop", "site/blog", "site/wiki", "site/bank", "backup/nightly"} <= asked.keys()
    for question in asked:
        try:
            wait_for(lambda question=question: is_as_shown(question), question)
        finally:
            print(why(process, *question.split()))
    wait_for(lambda: re.search(r"/nightly .* it is in a hot loop\n", why(process)))


def test_a_missing_right_to_list_is_named_while_the_caches_wait(real, start):
    real.create(SITE, "blog", spec={})
    process = start(rights=stuck.operator.access)

    for arguments in (["backup/nightly"], []):
        wait_for(lambda it=arguments: re.search("cache of Backup is not filled: .* cannot list", why(process, *it)))
    assert "starting\n  The controller syncs nothing until its caches are filled." in why(process, "site/blog")


def test_a_missing_right_to_the_lease_is_named(real, start):
    real.create(SITE, "blog", spec={})
    process = start("--shards=2", f"--leader-election-namespace={real.namespace}")

    wait_for(lambda: re.search("Leader election does not work: .* cannot .*leases", why(process, "site/blog")))


def test_a_dry_run_needs_no_lease_and_leaves_the_cluster_as_it_is(real, start):
    site = real.create(SITE, "blog", spec={})
    process = start("--dry-run", "--leader-elect")

    process.until_logged(f"would create ConfigMap {real.namespace}/blog; would update the status of Site")
    assert "This is a dry run" in why(process, "site/blog")
    assert process.terminate() == 0

    assert real.find(SITE, "blog") == site
    assert [real.list(kind) for kind in (CONFIG_MAP, EVENT, LEASE)] == [[], [], []]


@pytest.fixture
def receiver():
    """An OTLP receiver on loopback. Its `spans` are dicts of a span's own fields and its attributes."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            sent = ExportTraceServiceRequest.FromString(self.rfile.read(int(self.headers["Content-Length"])))
            server.raw += sent.SerializeToString()
            for group in sent.resource_spans:
                for span in (span for scope in group.scope_spans for span in scope.spans):
                    own = {"name": span.name, "trace": span.trace_id.hex(), "id": span.span_id}
                    own |= {"parent": span.parent_span_id, "failed": span.status.code == span.status.STATUS_CODE_ERROR}
                    server.spans.append(own | attributes(group.resource) | attributes(span))
            self.send_response_only(200)
            self.end_headers()

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.spans, server.raw = [], b""
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        yield server
        server.shutdown()


def attributes(message):
    def plain(value):
        found = getattr(value, value.WhichOneof("value"))
        return [plain(each) for each in found.values] if value.HasField("array_value") else found

    return {each.key: plain(each.value) for each in message.attributes}


def test_each_sync_is_a_span_with_its_requests_inside_and_its_log_lines_have_the_trace_id(real, start, receiver):
    real.create(SITE, "shop", spec={"colour": "marker"})
    endpoint = f"http://127.0.0.1:{receiver.server_port}"
    process = start("--log-format=json", env={"OTEL_EXPORTER_OTLP_ENDPOINT": endpoint})
    process.until_logged("created ConfigMap")
    assert process.terminate() == 0  # it sends the spans that are waiting

    line = next(json.loads(each) for each in process.lines if "created ConfigMap" in each)
    *requests, sync = [each for each in receiver.spans if each["trace"] == line["trace_id"]]
    assert (sync["name"], sync["service.name"], sync["failed"]) == (
        "sync site-controller/site",
        "site-controller",
        True,
    )
    assert (sync["controller_kit.sync_id"], sync["controller_kit.triggers"]) == (line["sync_id"], ["start-up"])
    assert sync["controller_kit.writes"][0] == f"created ConfigMap {real.namespace}/shop"
    assert [(it["name"], it["url.path"].rpartition("/")[2], it["http.response.status_code"]) for it in requests] == [
        ("PATCH", "shop", 201),
        ("POST", "serviceaccounts", 403),
        ("PATCH", "status", 200),
    ]
    assert {each["parent"] for each in requests} == {sync["id"]}
    assert b"marker" not in receiver.raw
