from datetime import UTC, datetime, timedelta, timezone

import pytest
from kubernetes.client import V1Lease, V1LeaseSpec, V1ObjectMeta
from msgspec import Struct

from kit import Kind
from kit.runtime import ApiError, PermanentError
from tests.support.kinds import CONFIG_MAP

LEASE = Kind("coordination.k8s.io/v1", "Lease")
WHOLE = datetime(2030, 5, 6, 7, 8, 9, tzinfo=UTC)
ELSEWHERE = WHOLE.astimezone(timezone(timedelta(hours=-9, minutes=-30)))
STORED = "2030-05-06T07:08:09.000000Z"


class LeaseSpec(Struct, rename="camel"):
    acquire_time: datetime
    renew_time: datetime


def lease(world, time, name="a"):
    return LEASE.new(name, namespace=world.namespace, spec={"acquireTime": time, "renewTime": time})


def model(world, time):
    metadata = V1ObjectMeta(name="a", namespace=world.namespace)
    spec = V1LeaseSpec(acquire_time=time, renew_time=time)
    return V1Lease(api_version=LEASE.api_version, kind="Lease", metadata=metadata, spec=spec)


def patched(world, patch, type):
    return world.client.patch(world.create(LEASE, "a", spec={"holderIdentity": "b"}), patch, type=type)


WAYS = {
    "dict": lambda world, time: world.client.create(lease(world, time)),
    "copy": lambda world, time: world.client.create(lease(world, time).copy()),
    "struct": lambda world, time: world.client.create(lease(world, time) | {"spec": LeaseSpec(time, time)}),
    "model": lambda world, time: world.client.create(model(world, time)),
    "update": lambda world, time: world.client.update(world.create(LEASE, "a") | {"spec": LeaseSpec(time, time)}),
    "apply": lambda world, time: world.client.apply(model(world, time)).object,
    "merge patch": lambda world, time: patched(world, {"spec": LeaseSpec(time, time)}, "merge"),
    "strategic patch": lambda world, time: patched(world, {"spec": LeaseSpec(time, time)}, "strategic"),
    "json patch": lambda world, time: patched(
        world,
        [
            {"op": "replace", "path": "/spec", "value": {"acquireTime": time}},
            {"op": "add", "path": "/spec/renewTime", "value": time},
        ],
        "json",
    ),
}


@pytest.mark.cluster
@pytest.mark.parametrize("way", WAYS)
def test_a_whole_second_is_stored_in_any_zone_and_a_time_without_a_zone_is_refused_by_field(real, way):
    for time in (WHOLE, ELSEWHERE):
        stored = WAYS[way](real, time)
        assert (stored["spec"]["acquireTime"], stored["spec"]["renewTime"]) == (STORED, STORED)
        real.delete(LEASE, "a")

    with pytest.raises(PermanentError, match=r"Lease .*/a: spec\.acquireTime has no time zone"):
        WAYS[way](real, WHOLE.replace(tzinfo=None))


@pytest.mark.cluster
@pytest.mark.parametrize(("api_version", "about"), [("v1", "involvedObject"), ("events.k8s.io/v1", "regarding")])
def test_the_times_of_an_event(real, api_version, about):
    reporter = "reportingComponent" if api_version == "v1" else "reportingController"
    fields = {about: {"namespace": real.namespace}, reporter: "a.example/b", "reportingInstance": "c", "type": "Normal"}
    times = {"eventTime": WHOLE, "series": {"count": 2, "lastObservedTime": ELSEWHERE}}

    event = real.create(Kind(api_version, "Event"), "a", action="Did", reason="Done", **fields, **times)

    assert (event["eventTime"], event["series"]["lastObservedTime"]) == (STORED, STORED)


@pytest.mark.parametrize("time", [WHOLE, ELSEWHERE, ELSEWHERE.replace(microsecond=500_000)], ids=str)
def test_an_applied_time_is_not_sent_again_even_after_a_restart(world, time):
    world.client.apply(lease(world, time))
    world.restart()

    assert world.client.apply(lease(world, time)).operation == "unchanged"
    world.until(lambda: "get leases" in world.requests()[2:])
    assert world.requests().count("patch leases") == 1


@pytest.mark.cluster
@pytest.mark.parametrize("time", [WHOLE, ELSEWHERE.replace(microsecond=5)], ids=str)
def test_a_time_field_beside_them_is_still_accepted(real, time):
    fields = {"involvedObject": {"namespace": real.namespace}, "firstTimestamp": time}
    event = Kind("v1", "Event").new("a", namespace=real.namespace, **fields)

    stored = [real.client.apply(event).object for _ in range(3)]

    assert stored[-1]["firstTimestamp"] == "2030-05-06T07:08:09Z"
    assert real.requests().count("patch events") == 1


def test_other_kinds_and_what_is_no_time_are_sent_as_they_are(world):
    assert world.create(CONFIG_MAP, "a", data={"renewTime": WHOLE})["data"] == {"renewTime": "2030-05-06T07:08:09Z"}
    for wrong in ("soon", 5, ["a"]):
        with pytest.raises(ApiError):
            world.client.create(lease(world, wrong))
