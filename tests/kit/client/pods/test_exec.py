"""Exec through a real API server, which reaches a stand-in for the kubelet."""

import json
import logging
import pickle
import traceback

import pytest

from kit import Client
from kit.client import ExecResult
from kit.objects.access import Access, cluster_role
from kit.runtime import (
    ApiError,
    ExecError,
    ForbiddenError,
    NotFoundError,
    NotLeaderError,
    OutputLimitError,
    TransportError,
)
from kit.runtime.errors import text_for_users
from kit.runtime.facade import core_of
from kit.testing.interceptor import Interceptor
from tests.support.kubelet import POD, STATUS, STDERR, STDOUT, cat, hang_up, upgraded
from tests.support.scripted_server import reply

SECRET = "hunter2"
COMMAND = ["psql", f"--password={SECRET}", f'say "{SECRET}"\n& more']
either_protocol = pytest.mark.parametrize("stdin", [None, "input"], ids=["version 4", "version 5"])


def exits(code, stdout=b"", stderr=b""):
    def run(session):
        session.write(STDOUT, stdout)
        session.write(STDERR, stderr)
        session.exit(code)

    return upgraded(run)


def everything_said(error):
    return "".join(traceback.format_exception(error)) + repr(vars(error))


@pytest.mark.parametrize(("stdin", "protocol"), [(None, "v4.channel.k8s.io"), ("input", "SPDY")])
def test_the_arguments_arrive_as_they_were_given(real, kubelet, pod, stdin, protocol):
    command = ["echo", "", "a b", "&container=other#", "%41+é\n", "a b"]

    def echo(session):
        session.write(STDOUT, json.dumps([session.protocol, session.command]).encode())
        session.exit()

    kubelet.script(upgraded(echo))

    assert json.loads(real.client.exec(pod, command, stdin=stdin).stdout) == [protocol, command]
    assert kubelet.seen[0].path.startswith(f"/exec/{real.namespace}/db/main?")


def test_output_is_decoded_whole_and_bad_bytes_are_replaced(real, kubelet, pod):
    def run(session):
        for channel, data in [(STDOUT, b"caf\xc3"), (STDERR, b"\xff"), (STDOUT, b"\xa9")]:
            session.write(channel, data)
        session.exit()

    kubelet.script(upgraded(run))

    assert real.client.exec(pod, ["ls"]) == ExecResult(0, "café", "\ufffd")


@either_protocol
def test_a_failed_command_raises_without_its_arguments_or_output(real, kubelet, pod, stdin, caplog):
    caplog.set_level(logging.DEBUG)
    kubelet.script(exits(3, SECRET.encode(), SECRET.encode()))

    with pytest.raises(ExecError) as raised:
        real.client.exec(pod, COMMAND, stdin=stdin)

    assert text_for_users(raised.value) == f"'psql' in {pod} ended with exit code 3"
    assert SECRET not in everything_said(raised.value) + caplog.text
    assert pickle.loads(pickle.dumps(raised.value)).result == ExecResult(3, SECRET, SECRET)
    assert real.client.exec(pod, COMMAND, stdin=stdin, check=False) == raised.value.result


def test_input_larger_than_all_buffers_flows_while_the_output_is_read(real, kubelet, pod):
    kubelet.script(upgraded(cat))
    text = "0123456789abcde\n" * (1 << 20)

    assert real.client.exec(pod, ["cat"], stdin=text, max_bytes=len(text), timeout=300).stdout == text


@either_protocol
def test_a_command_that_cannot_start_is_an_api_error_even_without_check(real, kubelet, pod, stdin):
    message = f"cannot run [{' '.join(COMMAND)}] or {json.dumps(COMMAND[2])}: executable file not found"
    status = {"status": "Failure", "code": 500, "message": message, "details": {"causes": [{"message": message}]}}
    kubelet.script(upgraded(lambda session: session.write(STATUS, json.dumps(status).encode())))

    with pytest.raises(ApiError, match=r"'psql' in Pod .* could not be run: .*executable file not found") as raised:
        real.client.exec(pod, COMMAND, stdin=stdin, check=False)

    assert SECRET not in everything_said(raised.value)


@either_protocol
@pytest.mark.parametrize("how", ["hangs up", "quotes the URL"])
def test_a_kubelet_that_refuses_is_asked_once_and_the_query_is_withheld(real, kubelet, pod, stdin, how):
    def quote(handler):
        handler.wfile.write(reply(f"no {handler.path} here".encode(), "503 Unavailable", Retry_After=0))

    kubelet.script(kubelet.then_hang_up(b"") if how == "hangs up" else quote)

    with pytest.raises(ApiError) as raised:
        real.client.exec(pod, COMMAND, stdin=stdin)

    assert SECRET not in everything_said(raised.value)
    assert len(kubelet.seen) == 1


@pytest.mark.parametrize("run", [hang_up, lambda session: session.write(STDOUT, b"half")], ids=["broken", "closed"])
def test_a_connection_that_ends_without_a_status_is_an_error_and_is_not_retried(real, kubelet, pod, run):
    kubelet.script(upgraded(run))

    with pytest.raises(TransportError, match="ended without an exit code"):
        real.client.exec(pod, ["ls"], check=False)

    assert len(kubelet.seen) == 1


def test_with_stdin_the_api_server_itself_reports_success_when_the_kubelet_hangs_up(real, kubelet, pod):
    """This is why a command without input uses version 4. The manual warns of it."""
    kubelet.script(upgraded(lambda session: hang_up(list(session.input()))))

    assert real.client.exec(pod, ["ls"], stdin="input") == ExecResult(0)


@either_protocol
def test_a_command_that_outlasts_the_timeout_is_an_error(real, kubelet, pod, stdin):
    kubelet.script(upgraded(lambda session: session.wait_for_hang_up()))

    with pytest.raises(TransportError, match=r"did not end within 0\.5 s|no answer in time"):
        real.client.exec(pod, ["sleep"], stdin=stdin, timeout=0.5)


def test_both_outputs_count_toward_the_limit(real, kubelet, pod):
    kubelet.script(exits(0, b"12345", b"67890"))

    assert real.client.exec(pod, ["ls"], max_bytes=10).stdout == "12345"
    with pytest.raises(OutputLimitError, match="more than 9 bytes; raise max_bytes"):
        real.client.exec(pod, ["ls"], max_bytes=9)


@either_protocol
def test_access_exec_is_enough(real, kubelet, pod, stdin):
    name = f"exec-{real.namespace}"
    client = Client.from_kubeconfig(real.plane.service_account(name, role=cluster_role(name, [Access.exec()])))
    kubelet.script(exits(0, b"ok"))

    assert client.exec(pod, ["ls"], stdin=stdin).stdout == "ok"
    assert [str(call) for call in real.plane.calls(name)] == ["get pods/exec db"]


def test_an_impersonating_client_has_only_the_rights_of_that_user(real, kubelet, pod, tmp_path):
    """The official client's own connect drops these headers, so its exec would run as the administrator."""
    config = json.loads(real.plane.kubeconfig.read_text())
    kubelet.script(exits(0, b"ok"))

    def client_as(*groups):
        config["users"][0]["user"] |= {"as": "zoë", "as-groups": groups}
        (tmp_path / "config").write_text(json.dumps(config))
        return Client.from_kubeconfig(tmp_path / "config")

    with pytest.raises(ForbiddenError, match='User "zoë" cannot get resource "pods/exec"'):
        client_as("a", "b").exec(pod, ["ls"])
    assert kubelet.seen == []
    assert client_as("a", "system:masters", "b").exec(pod, ["ls"]).stdout == "ok"


def test_a_replica_that_does_not_lead_runs_nothing(real, kubelet, pod, mocker):
    core_of(real.client).sender.fence = mocker.Mock(side_effect=[None, NotLeaderError("lost while connecting")])

    with pytest.raises(NotLeaderError):
        real.client.exec(pod, ["ls"])

    assert real.requests() == []


def test_a_transport_that_knows_no_websockets_says_so_and_runs_nothing(real, kubelet, pod):
    def as_released(call, request, send):
        return send(type(request)(request.method, request.path, request.query, request.body))

    with pytest.raises(TransportError, match="need a WebSocket, and Interceptor or a proxy"):
        Client(Interceptor(real.client.transport, as_released)).exec(pod, ["ls"])

    assert kubelet.seen == []


@pytest.mark.parametrize("ask", [lambda client, *a, **k: client.exec(*a, ["ls"], **k), Client.logs, Client.follow_logs])
def test_a_missing_pod_or_container_is_refused_alike_on_both_clusters(world, ask):
    containers = [{"name": name, "image": "none"} for name in ("a", "b")]
    pod = world.create(POD, "two", spec={"containers": containers})

    with pytest.raises(NotFoundError, match='pods "absent" not found'):
        ask(world.client, world.new(POD, "absent"))
    with pytest.raises(ApiError, match=r"must be specified for pod two, choose one of: \[a b\] \(HTTP 400\)"):
        ask(world.client, pod)
    with pytest.raises(ApiError, match=r"container c is not valid for pod two \(HTTP 400\)"):
        ask(world.client, pod, container="c")
