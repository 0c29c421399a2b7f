"""Port forwarding through a real API server, which reaches a stand-in for the kubelet."""

import socket
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from kit import Client
from kit.client.pods import port_forward
from kit.objects.access import Access, cluster_role
from kit.runtime import NotFoundError, NotLeaderError, TransportError
from kit.runtime.facade import core_of
from kit.testing import NotModelledError, wait_for
from tests.support.kubelet import DATA, ERROR, POD, hang_up, upgraded


@upgraded
def echo(session):
    for data in session.input():
        session.write(DATA, data)


@upgraded
def answer_once(session):
    session.write(DATA, (session.read() or b"").upper())


@upgraded
def refuse(session):
    session.write(ERROR, b"dial tcp4 127.0.0.1:5432: connection refused")


def connect(forward):
    return socket.create_connection((forward.host, forward.port))


def ask(forward, question=b"ping"):
    with connect(forward) as connection, connection.makefile("rb") as answer:
        connection.sendall(question)
        return answer.read()


def test_connections_carry_much_data_both_ways_at_once_and_nothing_is_left_behind(real, kubelet, pod):
    kubelet.script(echo)

    def round_trip(number):
        data = bytes([number]) * (4 << 20)
        with connect(forward) as connection, connection.makefile("rb") as answer:
            threading.Thread(target=connection.sendall, args=(data,)).start()
            return answer.read(len(data)) == data

    with real.client.port_forward(pod, 5432) as forward, ThreadPoolExecutor(3) as pool:
        assert list(pool.map(round_trip, range(3))) == [True] * 3

    assert {each.path for each in kubelet.seen} == {f"/portForward/{real.namespace}/db?port=5432"}
    assert [each for each in threading.enumerate() if each.name == "port-forward"] == []
    wait_for(lambda: not kubelet.open)


def test_the_answer_arrives_after_the_local_side_has_finished_sending(real, kubelet, pod):
    kubelet.script(answer_once)

    with real.client.port_forward(pod, 80) as forward, connect(forward) as connection:
        connection.sendall(b"ping")
        connection.shutdown(socket.SHUT_WR)
        assert [connection.recv(9), connection.recv(9)] == [b"PING", b""]


def test_a_connection_that_the_local_side_has_closed_is_ended_in_the_pod_too(real, kubelet, pod, monkeypatch):
    monkeypatch.setattr(port_forward, "LINGER", 0)
    kubelet.script(echo)

    with real.client.port_forward(pod, 80) as forward:
        connect(forward).close()
        wait_for(lambda: len(kubelet.seen) == 2 and not kubelet.open)


def test_what_was_sent_just_before_the_end_of_the_block_is_delivered(real, kubelet, pod):
    received = []
    kubelet.script(upgraded(lambda session: received.append(len(b"".join(session.input())))))

    with real.client.port_forward(pod, 80) as forward, connect(forward) as connection:
        connection.sendall(bytes(1 << 20))

    wait_for(lambda: 1 << 20 in received)


@pytest.mark.parametrize(
    ("failure", "message"), [(refuse, "port 5432 of Pod .*connection refused"), (upgraded(hang_up), "lost the conn")]
)
def test_a_failure_on_the_far_side_resets_the_connection_and_is_raised(real, kubelet, pod, caplog, failure, message):
    kubelet.script(failure)

    with (
        pytest.raises(TransportError, match=message),
        real.client.port_forward(pod, 5432) as forward,
        pytest.raises(ConnectionResetError),
    ):
        ask(forward, b"")

    assert "a connection to port 5432" in caplog.text


def test_the_cause_takes_the_place_of_the_reset_that_the_block_raises(real, kubelet, pod):
    kubelet.script(refuse)

    with pytest.raises(TransportError, match="refused") as raised, real.client.port_forward(pod, 80) as forward:
        ask(forward)

    assert isinstance(raised.value.__context__, ConnectionError)


def test_a_failure_is_forgotten_once_a_later_connection_works(real, kubelet, pod):
    kubelet.script(refuse, refuse, answer_once)

    with real.client.port_forward(pod, 80) as forward:
        with pytest.raises(ConnectionError):
            ask(forward)
        assert "refused" in str(forward.error)
        assert (ask(forward), forward.error) == (b"PING", None)


def test_a_reset_after_the_pod_has_answered_does_not_fail_a_block_that_got_what_it_needed(real, kubelet, pod):
    def answer_then_reset(session):
        session.write(DATA, b"hello")
        session.read()
        session.write(ERROR, b"connection reset by peer")

    kubelet.script(upgraded(answer_then_reset))

    with real.client.port_forward(pod, 80) as forward, connect(forward) as connection:
        assert connection.recv(9) == b"hello"
        connection.sendall(b"bye")
        assert "reset by peer" in str(wait_for(lambda: forward.error))


def test_a_missing_pod_is_reported_before_the_block_runs(real):
    with pytest.raises(NotFoundError), real.client.port_forward(real.new(POD, "absent"), 80):
        pytest.fail("the block ran")


def test_a_replica_that_stops_leading_opens_no_further_connection(real, kubelet, pod, mocker):
    kubelet.script(answer_once)
    fence = core_of(real.client).sender.fence = mocker.Mock()

    def use():
        with real.client.port_forward(pod, 80) as forward:
            fence.side_effect = NotLeaderError("no longer")
            ask(forward)

    with pytest.raises(NotLeaderError):
        use()
    assert len(kubelet.seen) == 1


def test_access_port_forward_is_enough(real, kubelet, pod):
    name = f"forward-{real.namespace}"
    client = Client.from_kubeconfig(real.plane.service_account(name, role=cluster_role(name, [Access.port_forward()])))
    kubelet.script(answer_once)

    with client.port_forward(pod, 80) as forward:
        assert ask(forward) == b"PING"


def test_misuse_is_refused_and_the_fake_says_that_it_forwards_nothing(fake):
    pod = fake.create(POD, "db", spec={"containers": [{"name": "main", "image": "none"}]})

    for port in (0, 65536, "http"):
        with pytest.raises(ValueError, match="port must be"):
            fake.client.port_forward(pod, port)
    with pytest.raises(RuntimeError, match="only inside `with"):
        _ = fake.client.port_forward(pod, 80).port
    with pytest.raises(NotModelledError, match="forwards no ports"), fake.client.port_forward(pod, 80):
        pass
