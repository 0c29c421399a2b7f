"""Logs through a real API server, which reaches a stand-in for the kubelet."""

import threading
from urllib.parse import parse_qsl, urlsplit

import pytest

from kit import Client
from kit.client import LogStream
from kit.objects.access import Access, cluster_role
from kit.runtime import OutputLimitError, TransportError
from tests.support.kubelet import POD, GrowingLog
from tests.support.scripted_server import reply
from tests.support.transports import Chunks


@pytest.fixture
def log(kubelet):
    kubelet.script(log := GrowingLog())
    yield log
    log.put(None)


def test_the_options_reach_the_kubelet(real, kubelet, pod):
    kubelet.script(reply(b"caf\xc3\xa9 \xff\n"))

    text = real.client.logs(pod, tail_lines=0, since_seconds=5, previous=True, timestamps=True, max_bytes=99)

    url = urlsplit(kubelet.seen[0].path)
    wanted = {"tailLines": "0", "sinceSeconds": "5", "previous": "true", "timestamps": "true", "limitBytes": "100"}
    assert (text, url.path) == ("café \ufffd\n", f"/containerLogs/{real.namespace}/db/main")
    assert dict(parse_qsl(url.query)) == wanted


def test_a_log_that_looks_like_a_refusal_is_only_text(real, kubelet, pod):
    text = '{"kind":"Status","status":"Failure","code":404}'
    kubelet.script(reply(text.encode()))

    assert real.client.logs(pod) == text


def test_a_log_past_the_limit_is_an_error_and_is_not_cut(real, kubelet, pod):
    kubelet.script(reply(b"12345"))

    assert real.client.logs(pod, max_bytes=5) == "12345"
    with pytest.raises(OutputLimitError, match="longer than 4 bytes; pass tail_lines"):
        real.client.logs(pod, max_bytes=4)


def test_a_log_that_never_ends_times_out(real, pod, log):
    with pytest.raises(TransportError, match="no answer in time"):
        real.client.logs(pod, timeout=0.3)


def test_a_pod_that_has_no_node_has_an_empty_log(real):
    pod = real.create(POD, "pending", spec={"containers": [{"name": "main", "image": "none"}]})

    assert (real.client.logs(pod), list(real.client.follow_logs(pod))) == ("", [])


def test_followed_lines_arrive_as_they_are_written(real, pod, log):
    log.put(b"one\r\n\ncaf\xc3")

    with real.client.follow_logs(pod) as lines:
        assert [next(lines), next(lines)] == ["one", ""]
        log.put(b"\xa9\nno line break")
        log.put(None)
        assert list(lines) == ["café", "no line break"]


def test_another_thread_can_end_the_loop(real, pod, log):
    log.put(b"one\nhalf a li")
    lines = real.client.follow_logs(pod)
    assert next(lines) == "one"

    threading.Thread(target=lines.close).start()

    assert list(lines) == []


def test_a_followed_log_that_breaks_off_is_an_error():
    lines = LogStream(Chunks(b"one\ntw", TransportError("lost")), "Pod a/b", 10)

    assert next(lines) == "one"
    with pytest.raises(TransportError, match="the log of Pod a/b broke off"):
        next(lines)


@pytest.mark.parametrize("rest", [[b"123456\n"], [b"123", b"456", AssertionError("it read on")]])
def test_a_line_past_the_limit_is_an_error(rest):
    lines = LogStream(Chunks(b"12345\n", *rest), "Pod a/b", 5)

    assert next(lines) == "12345"
    with pytest.raises(OutputLimitError, match="longer than 5 bytes"):
        next(lines)


def test_access_logs_is_enough(real, kubelet, pod):
    name = f"logs-{real.namespace}"
    client = Client.from_kubeconfig(real.plane.service_account(name, role=cluster_role(name, [Access.logs()])))

    assert (client.logs(pod), list(client.follow_logs(pod))) == ("ok", ["ok"])
