import base64
import json
import re
import socket
import ssl
import threading
from concurrent.futures import ThreadPoolExecutor

import jsonpatch
import pytest
import urllib3
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.deployment import total
from kit import PermanentError
from kit.manager import WebhookServer
from kit.manager.serving.admission import Webhook
from kit.objects.codec import same
from kit.runtime import CacheSyncError, RunError
from kit.testing import wait_for
from kit.testing.control_plane import _listens
from tests.support.kinds import THING
from tests.support.pki import Authority
from tests.support.webhooks import review, save_certificate

THING_A = THING.new("a", namespace="default", spec={"text": "red"})


def verdict(function, *, mutating=False, obj=THING_A, **fields):
    answer = Webhook("/w", function, mutating).answer(review(obj, **fields))
    return json.loads(answer.body)["response"] if answer.status == 200 else answer.status


def raising(error):
    def function(request):
        request.warn("two\nlines")
        raise error

    return function


def test_a_function_sees_the_request_and_allows_by_returning():
    seen = []

    answer = verdict(seen.append, operation="UPDATE", oldObject=THING_A, dryRun=True, userInfo={"username": "u"})

    [request] = seen
    assert answer == {"uid": "1", "allowed": True, "warnings": []}
    assert (request.operation, request.object.key, request.old_object) == ("UPDATE", "default/a", THING_A)
    assert (request.dry_run, request.user["username"]) == (True, "u")


def test_a_permanent_error_refuses_and_its_message_is_not_logged(caplog):
    caplog.set_level("INFO")

    answer = verdict(raising(PermanentError("s3cret is too short")))

    assert (answer["allowed"], answer["status"]["message"]) == (False, "s3cret is too short")
    assert (answer["warnings"], caplog.messages) == (["two\\nlines"], ["/w refused CREATE Thing default/a"])


@pytest.mark.parametrize(
    ("function", "status"),
    [(raising(KeyError("x")), 500), (lambda request: False, 500), (raising(CacheSyncError()), 503)],
)
def test_any_other_failure_is_left_to_the_failure_policy(function, status):
    assert verdict(function) == status


@pytest.mark.parametrize("body", [b"", b"[]", b"{}", b"\xff", b"[" * 10**5, review(THING_A, operation="READ")], ids=len)
def test_what_is_no_review_is_a_bad_request(body):
    assert Webhook("/w", print, mutating=False).answer(body).status == 400


keys = st.sampled_from(["a", "b", "", "~", "/", "~1", "0"])
leaves = st.sampled_from([None, 0, 1, True, "", "x"])
maps = st.dictionaries(keys, st.recursive(leaves, lambda it: st.lists(it, max_size=2) | st.dictionaries(keys, it)))


@given(maps, maps)
def test_a_mutating_functions_edits_become_a_patch_and_a_validating_ones_do_not(old, new):
    def edit(request):
        request.object["spec"] = new

    obj = THING.new("a", spec=old)
    patch = json.loads(base64.b64decode(verdict(edit, mutating=True, obj=obj).get("patch", "")) or "[]")

    assert same(jsonpatch.apply_patch(obj, patch)["spec"], new)
    assert (bool(patch), "patch" in verdict(edit, obj=obj)) == (not same(old, new), False)


class Served:
    def __init__(self, rig, authority, address):
        self.rig, self.authority, self.address = rig, authority, address

    def pool(self, authority=None):
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        context.load_verify_locations(cadata=(authority or self.authority).certificate)
        return urllib3.HTTPSConnectionPool(*self.address, ssl_context=context, retries=False, timeout=60)

    def post(self, path="/w", authority=None, **options):
        with self.pool(authority) as pool:
            return pool.request("POST", path, **{"body": review(THING_A)} | options).status


@pytest.fixture
def serve(new_rig, tmp_path, caplog):
    def serve(function=lambda request: None):
        authority = save_certificate(tmp_path)
        rig = new_rig(webhook_server=WebhookServer(tmp_path, address="127.0.0.1:0"))
        rig.manager.add_webhook("/w", function)
        rig.start()
        port = wait_for(lambda: re.search(r"serving /w on 127.0.0.1:(\d+)", caplog.text))[1]
        return Served(rig, authority, ("127.0.0.1", int(port)))

    return serve


def test_one_connection_serves_many_and_a_silent_one_holds_up_no_other(serve):
    served = serve()

    with socket.create_connection(served.address), served.pool() as pool:
        statuses = [pool.request("POST", path, body=review(THING_A)).status for path in ("/w?timeout=10s", "/x", "/w")]
        assert (statuses, pool.request("GET", "/w").status, pool.num_connections) == ([200, 404, 200], 405, 1)

    metrics = served.rig.get("/metrics")[1]
    assert total(metrics, "controller_runtime_webhook_requests_total", webhook="/w", code="200") == 2
    assert total(metrics, "controller_runtime_webhook_latency_seconds_count") == 2


def test_a_body_over_the_limit_is_refused_before_it_is_sent(serve):
    served = serve()
    full = review(THING_A).ljust(7 * 2**20)

    assert served.post(body=full) == 200
    assert served.post(body=None, headers={"Content-Length": str(len(full) + 1)}) == 413
    assert served.post(body=None, headers={"Content-Length": "-1"}) == 411


def test_a_new_certificate_is_used_once_both_of_its_files_are_there(serve, tmp_path, caplog):
    served, other = serve(), Authority("other")
    pair = other.issue("localhost", "127.0.0.1")

    (tmp_path / "tls.crt").write_text(pair.certificate)
    assert (served.post(), served.post(), caplog.text.count("they do not match; the earlier one stays")) == (
        200,
        200,
        1,
    )

    (tmp_path / "tls.key").write_text(pair.key)
    assert served.post(authority=other) == 200
    with pytest.raises(urllib3.exceptions.SSLError):
        served.post()


def test_a_stop_waits_for_a_verdict_and_closes_idle_connections(serve):
    began, go_on = threading.Event(), threading.Event()

    def slow(request):
        began.set()
        go_on.wait(60)

    served = serve(slow)

    with ThreadPoolExecutor() as executor, served.pool() as idle:
        idle.request("GET", "/w")
        pending = executor.submit(served.post)
        began.wait(60)
        served.rig.manager.stop()
        wait_for(lambda: not _listens(served.address[1]))
        assert not served.rig.running.done()
        go_on.set()

        assert (pending.result(60), served.rig.running.result(60)) == (200, None)
        with pytest.raises(urllib3.exceptions.HTTPError):
            idle.request("GET", "/w")


@pytest.mark.parametrize(("key", "cause"), [(None, "cannot read .*tls.key: No such file"), ("?", "both must be PEM")])
def test_an_unusable_certificate_stops_the_start(new_rig, tmp_path, key, cause):
    save_certificate(tmp_path)
    (tmp_path / "tls.key").unlink() if key is None else (tmp_path / "tls.key").write_text(key)
    manager = new_rig(webhook_server=WebhookServer(tmp_path, address="127.0.0.1:0")).manager
    manager.add_webhook("/w", print)

    with pytest.raises(RunError, match=cause):
        manager.run()


@pytest.mark.parametrize("path", ["w", "/W", "/w?x", "/taken"])
def test_a_path_that_the_api_server_would_refuse_or_that_is_taken_is_refused(new_rig, path):
    manager = new_rig().manager
    manager.add_webhook("/taken", print)

    with pytest.raises(ValueError, match="webhook"):
        manager.add_webhook(path, print)
