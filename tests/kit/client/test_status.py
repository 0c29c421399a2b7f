import logging

import pytest

from kit import ControllerHandler, ControllerKit, Kind
from kit.objects import custom_resource_definition, set_condition
from kit.runtime import NotFoundError
from tests.support.kinds import REPORTED, THING, ReportedStatus, ThingSpec, ThingStatus
from tests.support.pipelines import APART, FREE

DEPLOYMENT = Kind("apps/v1", "Deployment")
LONG_AGO, LATER = "1970-01-01T00:00:01Z", "1970-01-01T00:00:02Z"


def with_conditions(*, now=1, **holding):
    status = {}
    for name, holds in holding.items():
        set_condition(status, name, holds, "Because", generation=1, now=now)
    return status


def conditions(world, kind=REPORTED):
    return {each["type"]: each["status"] for each in world.find(kind, "a").get("status", {}).get("conditions", ())}


def hold_back_cache(world, kind):
    informer = world.informers.informer(kind)
    informer.step()
    return informer


def test_others_fields_and_conditions_stay_and_ours_go_when_we_stop_setting_them(world):
    obj = world.create(REPORTED, "a", spec={})
    world.user.patch(obj, {"status": with_conditions(Patched=True) | {"note": "theirs"}}, subresource="status")

    world.client.apply_status(obj, with_conditions(Ready=False, Extra=True) | {"phase": "Up"})
    assert conditions(world) == {"Patched": "True", "Ready": "False", "Extra": "True"}
    result = world.client.apply_status(obj, with_conditions(Ready=True))
    assert (result.operation, result.object) == ("updated", world.find(REPORTED, "a"))
    assert conditions(world) == {"Patched": "True", "Ready": "True"}
    world.client.apply_status(obj, {})

    assert world.find(REPORTED, "a")["status"] == with_conditions(Patched=True) | {"note": "theirs"}


def test_another_manager_can_still_withdraw_its_condition(world):
    obj = world.create(REPORTED, "a", spec={})
    obj = world.user.apply_status(obj, with_conditions(Theirs=False), field_manager="another").object
    world.client.apply_status(obj, with_conditions(Ready=True))

    world.user.apply_status(obj, {}, field_manager="another")

    assert conditions(world) == {"Ready": "True"}


def test_it_gives_up_the_conditions_that_an_apply_of_the_whole_status_has_claimed(world):
    obj = world.create(REPORTED, "a", spec={})
    obj = world.user.apply_status(obj, with_conditions(Theirs=False), field_manager="another").object
    set_condition(obj["status"], "Ready", True, "Because", generation=1, now=1)
    world.client.apply(obj, subresource="status")

    world.client.apply_status(obj, with_conditions(Ready=True))
    world.user.apply_status(obj, {}, field_manager="another")

    assert conditions(world) == {"Ready": "True"}


@pytest.mark.parametrize("kind", [REPORTED, APART], ids=["merged by type", "atomic"])
def test_the_same_status_costs_no_request_and_a_time_moves_only_with_its_condition(world, kind):
    obj = world.create(kind, "a", spec={})
    world.user.patch(obj, {"status": with_conditions(Patched=True)}, subresource="status")
    world.client.apply_status(obj, with_conditions(Ready=True, Full=True, now=1))
    world.restart()
    cached = hold_back_cache(world, kind).get("a", namespace=world.namespace)
    since = len(world.calls())

    result = world.client.apply_status(cached, with_conditions(Ready=True, Full=True, now=2))
    assert (result.operation, world.requests(since)) == ("unchanged", [])

    result = world.client.apply_status(cached, with_conditions(Ready=True, Full=False, now=2))
    times = {each["type"]: each["lastTransitionTime"] for each in result.object["status"]["conditions"]}
    assert times == {"Patched": LONG_AGO, "Ready": LONG_AGO, "Full": LATER}
    assert len(world.requests(since)) == 1


@pytest.mark.parametrize("kind", [REPORTED, APART], ids=["merged by type", "atomic"])
@pytest.mark.parametrize("when", ["before the cache", "after the cache"])
def test_a_condition_that_another_has_just_patched_in_stays(world, kind, when, caplog):
    def patch_theirs():
        world.user.patch(obj, {"status": with_conditions(Patched=True)}, subresource="status")

    obj = world.create(kind, "a", spec={})
    if when == "before the cache":
        patch_theirs()
    cached = hold_back_cache(world, kind).get("a", namespace=world.namespace)
    if when == "after the cache":
        patch_theirs()

    for ready in (False, True):
        world.client.apply_status(cached, with_conditions(Ready=ready))

    assert conditions(world, kind) == {"Patched": "True", "Ready": "True"}
    assert caplog.text.count("does not merge status.conditions by type") == (kind == APART)


def test_an_atomic_list_is_not_dropped_with_our_last_condition(world):
    obj = world.create(APART, "a", spec={})
    world.user.patch(obj, {"status": with_conditions(Patched=True)}, subresource="status")
    world.client.apply_status(obj, with_conditions(Ready=True))

    world.client.apply_status(obj, {"phase": "Up"})

    assert "Patched" in conditions(world, APART)


def test_others_keys_in_a_map_that_we_began_stay(world):
    obj = world.create(APART, "a", spec={})
    world.client.apply_status(obj, {"zones": {"ours": 1}})
    world.user.patch(obj, {"status": {"zones": {"theirs": 2}}}, subresource="status")
    cached = hold_back_cache(world, APART).get("a", namespace=world.namespace)

    world.client.apply_status(cached, {"phase": "Up"})

    assert world.find(APART, "a")["status"] == {"phase": "Up", "zones": {"theirs": 2}}


def test_a_built_in_kind_merges_conditions_too(world):
    labels = {"app": "a"}
    template = {"metadata": {"labels": labels}, "spec": {"containers": [{"name": "c", "image": "i"}]}}
    obj = world.create(DEPLOYMENT, "a", spec={"selector": {"matchLabels": labels}, "template": template})
    world.user.patch(obj, {"status": {"conditions": [{"type": "Available", "status": "True"}]}}, subresource="status")

    world.client.apply_status(obj, {"conditions": [{"type": "Scanned", "status": "False"}]})
    assert conditions(world, DEPLOYMENT) == {"Available": "True", "Scanned": "False"}
    world.client.apply_status(obj, {})

    assert conditions(world, DEPLOYMENT) == {"Available": "True"}


@pytest.mark.parametrize("replaced", [False, True], ids=["deleted", "replaced"])
def test_the_status_never_lands_on_another_object(world, replaced):
    world.create(THING, "a", spec={})
    cached = hold_back_cache(world, THING).get("a", namespace=world.namespace)
    world.delete(THING, "a")
    new = world.create(THING, "a", spec={}) if replaced else None

    with pytest.raises(NotFoundError, match=f"Thing {cached.key} no longer exists, so its status cannot be written"):
        world.client.apply_status(cached, {"phase": "Up"})

    assert world.find(THING, "a") == new


def test_a_struct_leaves_out_its_unset_fields(world):
    obj = world.create(THING, "a", spec={})

    assert world.client.apply_status(obj, ThingStatus(phase="Up")).object["status"] == {"phase": "Up"}


def test_the_objects_whole_status_is_refused(fake):
    obj = fake.create(THING, "a", spec={})

    with pytest.raises(ValueError, match="would claim other managers' fields too; build a new dict"):
        fake.client.apply_status(obj, obj.setdefault("status", {"phase": "Up"}))
    with pytest.raises(TypeError, match="must be a dict or a Struct, not a str"):
        fake.client.apply_status(obj, "Up")


def test_a_kind_without_the_subresource_says_so(world):
    obj = world.create(FREE, "a", spec={})

    with pytest.raises(NotFoundError, match="has no status subresource"):
        world.client.apply_status(obj, {"phase": "Up"})


@pytest.mark.parametrize("first_manager", ["controller-kit", "the-old-name"])
def test_a_condition_that_we_took_over_from_an_earlier_writer_can_be_withdrawn(world, first_manager):
    obj = world.create(REPORTED, "a", spec={})
    world.user.update_status(obj | {"status": with_conditions(Ready=True, Other=True)}, field_manager=first_manager)
    cache = hold_back_cache(world, REPORTED)
    world.client.apply_status(obj, with_conditions(Ready=False, now=2))

    result = world.client.apply_status(cache.get("a", namespace=world.namespace), {"phase": "Up"})

    assert (result.operation, result.object["status"]) == ("updated", with_conditions(Other=True) | {"phase": "Up"})


@pytest.mark.parametrize("conditions", [{"type": "Ready"}, ["Ready"], [{"status": "True"}]])
def test_conditions_of_another_shape_are_refused(fake, conditions):
    with pytest.raises(TypeError, match=r"Thing default/a: status\.conditions must be a list of dicts"):
        fake.client.apply_status(fake.create(THING, "a", spec={}), {"conditions": conditions})


def test_a_deletion_during_a_sync_is_not_logged_as_an_error(fake, caplog):
    class Reporter(ControllerHandler):
        agent_name, kind = "reporter", THING

        def sync(self, thing):
            fake.user.delete(thing)
            fake.client.apply_status(thing, {"phase": "Up"})

    caplog.set_level(logging.INFO)
    fake.create(THING, "a", spec={})

    fake.start(ControllerKit(Reporter(), fake.client, fake.informers.informer(THING)))

    assert [each.levelname for each in caplog.records if "no longer exists" in each.message] == ["INFO"]


@pytest.mark.parametrize("list_type", ["Atomic", "Keyed"])
def test_a_condition_that_the_crd_gives_by_default_stays(world, list_type):
    kind = Kind("test.example/v1", f"Defaulted{list_type}")
    crd = custom_resource_definition(kind, plural=f"{kind.name.lower()}s", spec=ThingSpec, status=ReportedStatus)
    schema = crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["status"]
    schema["default"] = with_conditions(Accepted=None)
    if list_type == "Atomic":
        for name in ("type", "map-keys"):
            del schema["properties"]["conditions"][f"x-kubernetes-list-{name}"]
    world.install(crd)
    obj = world.create(kind, "a", spec={})

    for ready in (False, True):
        world.client.apply_status(obj, with_conditions(Ready=ready))

    assert conditions(world, kind) == {"Accepted": "Unknown", "Ready": "True"}
