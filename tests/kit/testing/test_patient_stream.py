"""A real world lists as seldom as it can, and still misses no write."""

from collections import Counter

from kit import ControllerHandler, ControllerKit
from kit.controller import Watch
from kit.testing.patient_stream import PatientStream
from tests.support.kinds import CONFIG_MAP, SECRET, THING


def test_a_write_by_another_client_during_settle_is_delivered_in_that_settle(real_world, control_plane):
    other, counts = control_plane.client(), []

    class MakesSecrets(ControllerHandler):
        agent_name, kind = "makes-secrets", THING

        def watches(self):
            return [Watch(SECRET, lambda secret: f"{secret.namespace}/a")]

        def sync(self, thing):
            counts.append(count := len(real_world.informers.informer(SECRET).list()))
            if count < 3:
                other.create(SECRET.new(f"s{count}", namespace=thing.namespace))
            return False

    real_world.add(lambda informers: ControllerKit(MakesSecrets(), informers.client, informers.informer(THING)))
    real_world.create(THING, "a", spec={})
    real_world.settle()

    assert counts == [0, 1, 2, 3]


def test_a_stream_lists_again_only_if_the_cluster_has_changed_or_a_new_settle_has_begun(real_world, monkeypatch):
    for kind in (CONFIG_MAP, SECRET):
        real_world.informers.informer(kind)
    real_world.settle()
    versions, list_anew = {}, PatientStream._lists

    def noting(stream):
        [listed] = list_anew(stream)
        versions.setdefault(listed["kind"], Counter())[listed["metadata"]["resourceVersion"]] += 1
        return [listed]

    monkeypatch.setattr(PatientStream, "_lists", noting)
    real_world.settle()

    # The first informer's list is what tells the version. The server itself writes now and then.
    assert versions["ConfigMapList"].total() > 1
    assert set(versions["SecretList"].values()) == {1}
