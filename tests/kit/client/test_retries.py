import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kit import Client
from kit.client import Response, WatchStream
from kit.runtime import ApiError, GoneError, NotLeaderError, TransportError
from kit.runtime.facade import core_of
from tests.support.kinds import CONFIG_MAP
from tests.support.transports import Chunks, about, intercept, status

DROPPED = TransportError("reset", dropped=True)


@pytest.fixture
def answer(fake, mocker):
    return lambda *answers: intercept(mocker, fake.client, about("configmaps"), *answers)


def create(fake):
    return fake.client.create(fake.new(CONFIG_MAP, "a"))


@pytest.mark.parametrize("code", [429, 500, 503])
def test_any_verb_is_retried_when_the_server_says_when(fake, answer, clock, code):
    sent = answer(status(code, retry_after="2"), status(code, retry_after="3"))

    assert create(fake).uid
    assert (clock.monotonic(), [each.query["timeout"] for each in sent]) == (5, ["30s", "28s", "25s"])


@pytest.mark.parametrize("failure", [status(429), status(503), status(409, retry_after="1"), DROPPED], ids=repr)
def test_otherwise_a_write_is_not_repeated(fake, answer, failure):
    sent = answer(failure)

    with pytest.raises((ApiError, TransportError)):
        create(fake)
    assert len(sent) == 1


@pytest.mark.parametrize(
    ("failure", "attempts"), [(DROPPED, 11), (TransportError("refused"), 1), (status(429, retry_after="20"), 2)]
)
def test_a_read_gives_up_after_ten_retries_or_at_its_deadline(fake, answer, failure, attempts):
    sent = answer(*[failure] * 20)

    with pytest.raises((ApiError, TransportError)):
        fake.client.list(CONFIG_MAP)
    assert len(sent) == attempts


def test_an_expired_page_token_starts_over_without_paging(fake, answer, mocker):
    mocker.patch("kit.client.core.PAGE", 1)
    first, _ = fake.create(CONFIG_MAP, "a"), fake.create(CONFIG_MAP, "b")

    def expire(request, real):
        fake.user.delete(first)
        fake.cluster.compact()
        return real(request)

    sent = answer(lambda request, real: real(request), expire)

    assert [each.name for each in fake.client.list(CONFIG_MAP)] == ["b"]
    assert sent[-1].query.keys() == {"timeout"}


def test_a_proxys_error_page_is_an_api_error(fake, answer):
    answer(Response(502, b"<html>\n Bad Gateway</html>"))

    with pytest.raises(ApiError, match=r"<html> Bad Gateway</html> \(HTTP 502\)"):
        create(fake)


def test_a_web_page_in_place_of_an_answer_says_what_to_check(fake, answer):
    answer(Response(200, b"<html>Sign in</html>"))

    with pytest.raises(TransportError, match="is an API server"):
        fake.client.list(CONFIG_MAP)


def test_each_warning_is_logged_once(fake, answer, caplog):
    warning = '299 - "unknown field \\"a\\", really", 199 - "not ours", 299 - "old"'
    answer(*[Response(201, b"{}", {"warning": warning})] * 2)

    create(fake)
    create(fake)

    assert caplog.messages == ['the API server warns: unknown field "a", really', "the API server warns: old"]


@given(st.lists(st.text(), min_size=1, max_size=3), st.lists(st.integers(0, 200)))
def test_any_text_survives_a_watch_cut_anywhere(texts, cuts):
    events = [{"type": "ADDED", "object": {"data": {"k": text}}} for text in texts]
    data = "".join(json.dumps(event, ensure_ascii=False) + "\n" for event in events).encode()
    edges = sorted({0, len(data), *(cut % len(data) for cut in cuts)})

    for ends in (edges, range(len(data) + 1)):
        chunks = Chunks(*(data[start:end] for start, end in zip(ends, ends[1:], strict=False)))  # noqa: RUF007
        assert [event.object["data"]["k"] for event in WatchStream(chunks, CONFIG_MAP)] == texts


def test_a_watch_that_ends_inside_an_event_is_a_lost_connection():
    with pytest.raises(TransportError, match="middle of an event"):
        list(WatchStream(Chunks(b'{"type": "ADD'), CONFIG_MAP))


def test_an_error_inside_a_watch_is_raised():
    with pytest.raises(GoneError):
        list(WatchStream(Chunks(b'{"type": "ERROR", "object": {"code": 410, "reason": "Expired"}}\n'), CONFIG_MAP))


def test_beyond_the_burst_requests_wait_for_their_turn_but_watches_do_not(fake, clock):
    client = Client(fake.client.transport, clock=clock, qps=2, burst=3, timeout=0.1)
    client.resource(CONFIG_MAP)

    listed = [(client.list(CONFIG_MAP), clock.monotonic()) for _ in range(4)]
    client.watch(CONFIG_MAP, resource_version=listed[0][0].resource_version)

    assert ([at for _, at in listed], clock.monotonic()) == ([0, 0, 0.5, 1], 1)


def test_the_fence_is_asked_before_each_attempt_to_write_and_before_no_read(fake, answer, clock):
    def fence():
        if clock.monotonic() > 1:
            raise NotLeaderError("too late")

    core_of(fake.client).sender.fence = fence
    sent = answer(status(429, retry_after="2"))

    with pytest.raises(NotLeaderError):
        create(fake)
    assert (len(sent), fake.client.list(CONFIG_MAP)) == (1, [])
