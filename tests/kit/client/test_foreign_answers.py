"""Only the API server's own Status says that an object is gone, and a Failure is one whatever its HTTP code."""

import json

import pytest

from kit import Kind, Object
from kit.client import Response
from kit.objects import custom_resource_definition
from kit.runtime import ApiError, ForbiddenError, KindNotServedError, NotFoundError, TransportError
from kit.testing import wait_for
from tests.support.kinds import THING, ThingSpec
from tests.support.transports import Chunks, about, intercept

HOLD = "test.example/hold"
NO_ROUTE = Response(404, b"404 page not found\n")  # the API server's own words for a path that it does not serve
CALLS = {
    "get": lambda client, obj: client.get(THING, obj.name, namespace=obj.namespace),
    "list": lambda client, obj: client.list(THING, namespace=obj.namespace),
    "watch": lambda client, obj: list(client.watch(THING, resource_version=obj.resource_version)),
    "delete": lambda client, obj: client.delete(obj),
    "patch": lambda client, obj: client.patch(obj, {"spec": {"text": "new"}}),
    "apply": lambda client, obj: client.apply(THING.new(obj.name, namespace=obj.namespace, spec={"text": "new"})),
    "apply_status": lambda client, obj: client.apply_status(obj, {"phase": "new"}),
    "remove_finalizer": lambda client, obj: client.remove_finalizer(obj, HOLD),
}
each_call = pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)


def failure(**fields):
    status = {"kind": "Status", "apiVersion": "v1", "metadata": {}, "status": "Failure", "message": "it broke"}
    return json.dumps(status | fields).encode()


def answer_all(mocker, client, matches, response):
    for method in ("request", "stream"):
        intercept(mocker, client, matches, *[response] * 20, method=method)


@pytest.fixture
def held(fake):
    """A live object, and its filled cache."""
    obj = fake.create(THING, "a", spec={}, metadata={"finalizers": [HOLD]})
    informer = fake.informers.informer(THING)
    informer.step()
    return obj, informer


@each_call
@pytest.mark.parametrize("broken", ["/things", "/test.example", "/"], ids=["the kind", "the group", "every path"])
def test_a_gateways_404_is_an_error_that_hides_nothing(fake, mocker, held, call, broken):
    obj, informer = held
    answer_all(mocker, fake.client, lambda request: broken in request.path, NO_ROUTE)

    with pytest.raises(ApiError, match=r"may come from a proxy.*page not found \(HTTP 404\)") as raised:
        call(fake.client, obj)

    assert not isinstance(raised.value, NotFoundError)
    assert informer.list() == [informer.get("a", namespace="default")]


@pytest.mark.parametrize("code", [404, 409, 410])
def test_a_gateways_json_is_no_status(fake, mocker, held, code):
    sent = intercept(mocker, fake.client, about("things"), Response(code, b'{"message": "no Route matched"}'))

    with pytest.raises(ApiError, match=f"no Route matched.*HTTP {code}") as raised:
        fake.client.remove_finalizer(held[0], HOLD)

    assert (type(raised.value).__name__, raised.value.permanent, len(sent)) == ("ForeignRefusalError", False, 1)


def test_a_gateways_404_to_discovery_does_not_say_that_a_kind_is_not_served(fake, mocker):
    intercept(mocker, fake.client, bool, NO_ROUTE, NO_ROUTE, NO_ROUTE)

    with pytest.raises(ApiError, match="may come from a proxy"):
        fake.client.resource(THING)
    assert fake.client.resource(THING).plural == "things"


@each_call
def test_a_failure_with_http_200_is_an_error(fake, mocker, held, call):
    obj, informer = held
    body = failure(code=403)
    answer_all(mocker, fake.client, about("things"), lambda *_: Response(200, body))
    intercept(mocker, fake.client, bool, Response(200, stream=Chunks(body)), method="stream")

    with pytest.raises(ForbiddenError, match="it broke"):
        call(fake.client, obj)

    assert len(informer.list()) == 1


@pytest.mark.parametrize("body", [failure(), failure(code=200), failure(status="Success")])
def test_no_status_passes_for_an_empty_list(fake, mocker, body):
    intercept(mocker, fake.client, about("things"), Response(200, body))

    with pytest.raises((ApiError, TransportError), match=r"it broke \(HTTP 500\)|is an API server"):
        fake.client.list(THING)


def test_a_gateways_own_success_is_no_deletion(fake, mocker, held):
    obj, informer = held
    intercept(mocker, fake.client, about("things"), Response(200, b'{"message": "ok"}'))

    with pytest.raises(TransportError, match="is an API server"):
        fake.client.delete(obj)

    assert len(informer.list()) == 1


def test_an_object_or_a_log_may_hold_a_failure(fake, mocker):
    made = fake.client.create(fake.new(THING, "a", spec={"free": json.loads(failure())}))
    intercept(mocker, fake.client, about("log"), Response(200, failure()))

    assert made["spec"]["free"]["status"] == "Failure"
    assert fake.client.request("GET", "/api/v1/namespaces/default/pods/curl/log") == failure()


def test_the_real_servers_plain_404_for_a_deleted_crd_is_not_found(real):
    kind, client = Kind("brief.example/v1", "Brief"), real.client
    real.install(crd := custom_resource_definition(kind, plural="briefs", spec=ThingSpec))
    obj = client.create(real.new(kind, "a", spec={}))
    real.user.delete(Object(crd))
    wait_for(lambda: b"brief.example" not in client.request("GET", "/apis"))

    def is_plain_404():
        with pytest.raises(NotFoundError) as raised:
            client.request("GET", client.resource(kind).path(obj.namespace, "a"))
        return raised.value.message == "404 page not found"

    wait_for(is_plain_404)

    assert client.delete(obj) is False
    assert client.remove_finalizer(obj, HOLD).uid == obj.uid
    with pytest.raises(NotFoundError, match="does not serve Brief"):
        client.get(kind, "a", namespace=obj.namespace)
    with pytest.raises(NotFoundError):
        client.list(kind)
    with pytest.raises(KindNotServedError):
        client.list(kind)
