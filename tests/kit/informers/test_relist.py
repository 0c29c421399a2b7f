"""A list that replaces a running watch, as when a replica gains a Lease."""

import pytest

from kit.runtime.facade import core_of
from tests.support.kinds import THING
from tests.support.transports import about, intercept, status


class Relisting:
    def __init__(self, fake, mocker):
        self.fake, self._mocker, self.heard = fake, mocker, []
        self.things = {name: fake.create(THING, name, spec={"number": 0}) for name in "abc"}
        self.informer = fake.informers.informer(THING)
        fake.start()
        self.informer.subscribe(lambda change: change.initial or self.heard.append((change.type, change.object.name)))
        [self.old] = core_of(self.informer).reflectors

    def write(self, name, number):
        self.fake.user.patch(self.things[name], {"spec": {"number": number}})

    def relist(self, *answers):
        intercept(self._mocker, self.fake.client, about("things", "GET"), *answers)
        core_of(self.informer).relist(self.old)
        self.informer.step()

    def while_the_reply_travels(self, action):
        def slow(request, real):
            response = real(request)
            action()
            return response

        return slow

    def drain_old_watch(self):
        while self.old.step():
            pass

    @property
    def numbers(self):
        return {each.name: each["spec"]["number"] for each in self.informer.list()}


@pytest.fixture
def it(fake, mocker):
    return Relisting(fake, mocker)


def test_the_old_watch_delivers_during_the_list_and_the_older_list_undoes_none_of_that(it, fake):
    heard_in_time = []

    def change():
        it.write("a", 1)
        fake.user.delete(it.things["b"])
        fake.create(THING, "d", spec={"number": 0})
        it.drain_old_watch()
        heard_in_time.extend(it.heard)
        it.write("c", 1)

    it.relist(it.while_the_reply_travels(change))

    assert heard_in_time == [("updated", "a"), ("deleted", "b"), ("added", "d")]
    assert (it.numbers, it.old.ended) == ({"a": 1, "c": 0, "d": 0}, True)
    fake.settle()
    assert it.heard == [*heard_in_time, ("updated", "c")]


def test_a_list_that_is_ahead_of_a_lagging_watch_wins(it, fake):
    it.write("a", 1)
    it.write("a", 2)

    it.relist(it.while_the_reply_travels(it.old.step))

    assert (it.numbers["a"], it.old.step()) == (2, False)
    fake.settle()
    assert it.heard == [("updated", "a")] * 2


def test_the_old_watch_goes_on_while_the_list_fails(it, fake, clock):
    it.relist(status(403))
    it.write("a", 1)
    it.drain_old_watch()

    assert (it.numbers["a"], core_of(it.informer).is_current) == (1, False)
    clock.advance(2)
    fake.settle()
    assert (it.heard, core_of(it.informer).is_current, it.old.ended) == ([("updated", "a")], True, True)


def test_an_old_watch_that_expires_makes_no_list_of_its_own(it, fake, clock):
    it.relist(status(403))
    it.write("a", 1)
    fake.cluster.compact()
    lists = fake.requests().count("list things")

    for _ in range(3):
        clock.advance(60)
        it.drain_old_watch()

    assert (it.old.ended, fake.requests().count("list things")) == (True, lists)
    fake.settle()
    assert it.numbers["a"] == 1


def test_a_stop_during_the_list_ends_the_old_watch_too(it):
    it.relist(status(403))

    core_of(it.informer).stop()

    assert it.old.ended
