import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from kit.runtime import ApiError
from kit.testing import FakeCluster
from tests.support.kinds import CONFIG_MAP, THING
from tests.support.transports import about, intercept
from tests.support.worlds import SteppedWorld


@pytest.fixture
def informer(world):
    """Filled, with its watch held back."""
    world.create(THING, "old", spec={}, metadata={"labels": {"in": "1"}})
    informer = world.informers.informer(THING, label_selector="in")
    informer.add_index("text", lambda obj: obj["spec"].get("text"))
    informer.step()
    informer.subscribe(lambda change: change.initial or pytest.fail("only the watch notifies"))
    return informer


def test_a_write_shows_at_once_in_every_kind_of_read(world, informer):
    made = world.client.create(world.new(THING, "new", spec={"text": "x"}, metadata={"labels": {"in": "1"}}))
    world.client.patch(made, {"spec": {"text": "y"}})

    assert informer.get("new", namespace=world.namespace)["spec"] == {"text": "y"}
    assert [each.name for each in informer.list(namespace=world.namespace)] == ["new", "old"]
    assert [informer.keys_by_index("text", text) for text in "xy"] == [[], [made.key]]


@pytest.mark.parametrize(
    "how", ["deleted", "already gone", "its successor deleted", "out of the selector", "finalized"]
)
def test_what_we_know_to_be_gone_is_not_read(world, informer, how):
    old = world.new(THING, "old")
    if how in ("already gone", "its successor deleted"):
        world.user.delete(old)
    if how == "its successor deleted":
        world.create(THING, "old", spec={})

    if how == "out of the selector":
        world.client.patch(old, {"metadata": {"labels": None}})
    elif how == "finalized":
        world.client.patch(old, {"metadata": {"finalizers": ["test.example/hold"]}})
        world.client.delete(old)
        assert informer.list()[0].deleting
        world.client.patch(old, {"metadata": {"finalizers": None}})
    else:
        world.client.delete(old)

    assert informer.list() == []


def test_an_object_that_we_made_and_that_vanished_during_a_gap_is_reported(fake, clock):
    informer, heard = fake.informers.informer(THING), []
    informer.subscribe(lambda change: heard.append((change.type, change.key)))
    fake.start()

    fake.user.delete(fake.client.create(fake.new(THING, "a", spec={})))
    fake.cluster.compact()
    fake.settle()
    clock.advance(2)
    fake.settle()

    assert (heard, informer.list()) == ([("deleted", "default/a")], [])


def test_a_list_does_not_undo_writes_made_while_it_was_on_its_way(fake, mocker):
    informer, doomed = fake.informers.informer(THING), fake.create(THING, "doomed", spec={})

    def slow_list(request, real):
        response = real(request)
        fake.client.create(fake.new(THING, "new", spec={}))
        fake.client.delete(doomed)
        return response

    intercept(mocker, fake.client, about("things", "GET"), slow_list)
    informer.step()

    assert [each.name for each in informer.list()] == ["new"]


@settings(max_examples=300)
@given(st.lists(st.tuples(st.sampled_from(["write", "delete", "step", "step", "compact"]), st.booleans()), max_size=25))
def test_no_read_is_older_than_our_last_write_and_the_overlay_empties(steps):
    fake = SteppedWorld(FakeCluster())
    informer = fake.informers.informer(CONFIG_MAP)
    fake.start()
    history, floor = [None], 0  # each state of the object, and the first that a read may still show
    for number, (action, ours) in enumerate(steps):
        client = fake.client if ours else fake.user
        if action == "write":
            obj = fake.new(CONFIG_MAP, "a", data={"n": str(number)})
            try:
                client.create(obj)
            except ApiError:
                client.update(obj)
            history.append(str(number))
        elif action == "delete":
            client.delete(fake.new(CONFIG_MAP, "a"))
            history.append(None)
        elif action == "compact":
            fake.cluster.compact()
        else:
            fake.cluster.clock.advance(60 * ours)
            informer.step()
        if ours and action in ("write", "delete"):
            floor = len(history) - 1
        seen = informer.get("a", namespace="default")
        assert (seen and seen["data"]["n"]) in history[floor:]

    for _ in range(3):
        fake.cluster.clock.advance(60)
        fake.settle()
    assert [each["data"]["n"] for each in informer.list()] == list(filter(None, history[-1:]))
    assert not informer._store.parts[0]._overlay._replies


def test_a_deleted_object_stays_gone_while_the_watch_shows_it_leave_and_enter_the_selector(fake):
    obj = fake.create(THING, "a", spec={}, metadata={"labels": {"in": "1"}})
    informer = fake.informers.informer(THING, label_selector="in")
    fake.start()
    for value in (None, "1"):
        fake.user.patch(obj, {"metadata": {"labels": {"in": value}}})

    fake.client.delete(obj)

    assert [informer.step() and informer.list() for _ in range(3)] == [[], [], []]
