"""Exec and logs where a test supplies the answers."""

import subprocess
import sys
import threading

import pytest

from kit import Client, ControllerHandler, ControllerKit, Kind
from kit.client import ExecResult
from kit.client.core import fetch
from kit.objects.access import Access, cluster_role
from kit.runtime import ApiError, ExecError, NotFoundError, OutputLimitError, PermanentError, TransportError
from kit.testing import NotModelledError, Simulation
from kit.testing.fake.pods import PodAnswers
from kit.testing.interceptor import Interceptor

POD = Kind("v1", "Pod")
SPEC = {"containers": [{"name": "main", "image": "none"}]}


@pytest.fixture
def pod(fake):
    return fake.create(POD, "db", spec=SPEC)


def test_the_function_gets_the_live_pod_and_the_command(fake, pod):
    fake.cluster.on_exec(lambda pod, command: f"{pod.uid} {command}")

    result = fake.client.exec(fake.new(POD, "db"), ("echo", "", "a&b"))

    assert result == ExecResult(0, f"{pod.uid} ['echo', '', 'a&b']", "")


def test_it_can_ask_for_the_container_and_the_input_and_runs_in_the_callers_thread(fake, pod):
    fake.cluster.on_exec(lambda pod, command, stdin, container: f"{threading.get_ident()} {container} {stdin}")
    text = "é" * 100_000

    assert fake.client.exec(pod, ["cat"], stdin=text).stdout == f"{threading.get_ident()} main {text}"


def test_it_can_fail_the_command_or_outlast_the_timeout(fake, pod):
    fake.cluster.on_exec(lambda pod, command: ExecResult(2, stderr="no"))
    with pytest.raises(ExecError) as raised:
        fake.client.exec(pod, ["ls"])
    assert raised.value.result == ExecResult(2, "", "no")

    fake.cluster.on_exec(lambda pod, command: fake.clock.advance(31) or "late")
    with pytest.raises(TransportError, match="did not end within 30 s"):
        fake.client.exec(pod, ["ls"])


def test_the_fake_cuts_and_follows_the_log_that_it_is_given(fake, pod):
    fake.cluster.on_logs(lambda pod, previous: "crashed\n" if previous else "a\nb\nc\n")

    assert [fake.client.logs(pod, tail_lines=count) for count in (None, 2, 0)] == ["a\nb\nc\n", "b\nc\n", ""]
    assert fake.client.logs(pod, previous=True) == "crashed\n"
    assert list(fake.client.follow_logs(pod)) == ["a", "b", "c"]
    with pytest.raises(OutputLimitError):
        fake.client.logs(pod, max_bytes=5)


def test_a_missing_or_wrong_answer_says_what_to_write(fake, pod):
    with pytest.raises(NotModelledError, match=r"on_exec\(lambda pod, command"):
        fake.client.exec(pod, ["ls"])
    with pytest.raises(NotModelledError, match=r"on_logs\(lambda pod"):
        fake.client.logs(pod)
    fake.cluster.on_exec(lambda pod, command: None)
    with pytest.raises(TypeError, match="must return a str or an ExecResult"):
        fake.client.exec(pod, ["ls"])


def test_a_world_sees_and_fails_these_calls(fake_world):
    pod, ran = fake_world.create(POD, "db", spec=SPEC), []
    fake_world.cluster.on_exec(lambda pod, command: ran.append(command) or "")
    fake_world.cluster.on_logs(lambda pod: "")
    fake_world.fail("create pods/exec")
    fake_world.fail("create pods/exec db", "lost reply")

    with pytest.raises(ApiError):
        fake_world.client.exec(pod, ["refused"])
    with pytest.raises(TransportError):
        fake_world.client.exec(pod, ["lost"])
    fake_world.client.logs(pod)

    assert ran == [["lost"]]
    assert [str(call) for call in fake_world.calls()[-3:]] == [*["create pods/exec db"] * 2, "get pods/log db"]
    fake_world.assert_allowed(cluster_role("enough", [Access.exec(), Access.logs()]))
    for given, lacking in [("get", "create"), ("create", "get")]:
        with pytest.raises(AssertionError, match=f"lacks: {lacking} pods/exec$"):
            fake_world.assert_allowed(cluster_role("less", [Access.logs(), Access(POD, given, subresource="exec")]))


def test_the_answers_also_work_in_front_of_a_real_server(real):
    answers = PodAnswers()
    answers.on_exec = lambda pod, command: pod.uid

    def around(call, request, send):
        if not answers.handles(call):
            return send(request)
        return answers.answer(call, request, fetch(real.user, POD.new(call.name, namespace=call.namespace)))

    client, pod = Client(Interceptor(real.client.transport, around)), real.create(POD, "db", spec=SPEC)

    assert client.exec(pod, ["ls"]).stdout == pod.uid
    with pytest.raises(NotFoundError):
        client.exec(real.new(POD, "absent"), ["ls"])


@pytest.mark.parametrize(
    ("ask", "error", "message"),
    [
        (lambda client, pod: client.exec(pod, "ls hunter2"), TypeError, r"must be a list, .* \['sh', '-c', script\]"),
        (lambda client, pod: client.exec(pod, []), ValueError, "must begin with the name of a program"),
        (lambda client, pod: client.exec(pod, ["ls", 5]), TypeError, "item 1 of .* must be a str, not a int"),
        (lambda client, pod: client.exec(pod, ["ls", "hunter2\0"]), ValueError, "NUL"),
        (lambda client, pod: client.exec(pod, ["ls", "hunter2" * 40_000]), ValueError, "pass long data as stdin"),
        (lambda client, pod: client.exec(pod, ["ls"], stdin=["hunter2"]), TypeError, "must be a str or bytes"),
        (lambda client, pod: client.exec(pod, ["ls"], timeout=0), ValueError, "timeout must be a positive"),
        (lambda client, pod: client.exec("db", ["ls"]), TypeError, r"POD.new\('db'"),
        (lambda client, pod: client.exec(POD.new("db"), ["ls"]), PermanentError, "needs a namespace"),
        (lambda client, pod: client.logs(Kind("batch/v1", "Job").new("db")), TypeError, "is not a Pod"),
        (lambda client, pod: client.logs(pod, tail_lines=-1), ValueError, "tail_lines must be a whole number"),
        (lambda client, pod: client.follow_logs(pod, since_seconds=0.5), ValueError, "since_seconds must be"),
    ],
)
def test_bad_arguments_are_refused_before_any_request(fake, pod, ask, error, message):
    with pytest.raises(error, match=message) as raised:
        ask(fake.client, pod)

    assert "hunter2" not in str(raised.value)
    assert fake.requests() == []


def test_an_exec_on_the_fake_imports_neither_websocket_client_nor_the_official_client():
    program = """
import sys
from kit import Kind
from kit.testing import FakeCluster
cluster = FakeCluster()
cluster.on_exec(lambda pod, command: "")
pod = Kind("v1", "Pod").new("a", namespace="a", spec={"containers": [{"name": "a", "image": "a"}]})
cluster.client().exec(cluster.client().create(pod), ["ls"])
print({"websocket", "kubernetes"} & sys.modules.keys())
"""
    assert subprocess.check_output([sys.executable, "-c", program]) == b"set()\n"


def test_a_simulation_runs_and_fails_the_execs_of_a_controller(mocker):
    answers, failures = PodAnswers(), set()
    answers.on_exec = lambda pod, command, stdin: stdin
    mocker.patch("kit.testing.fake.server.PodAnswers", return_value=answers)

    class Checker(ControllerHandler):
        kind, agent_name = POD, "checker"

        def __init__(self, client):
            self.client = client

        def sync(self, pod):
            try:
                said = self.client.exec(pod, ["cat"], stdin="up").stdout
            except (ApiError, TransportError) as error:
                failures.add(type(error))
                raise
            if pod.labels.get("said") != said:
                self.client.patch(pod, {"metadata": {"labels": {"said": said}}})

    def build(informers):
        return ControllerKit(Checker(informers.client), informers.client, informers.informer(POD))

    def scenario(scene):
        scene.create(POD, "db", spec=SPEC)
        yield

    Simulation(build, scenario, end_check=lambda scene: scene.find(POD, "db").labels == {"said": "up"}).run(10)

    assert failures >= {ApiError, TransportError}
