"""A hand-written scenario for each known bug, which shows that the bug does harm and that its twin does not."""

import pytest

from kit.kinds import CONFIG_MAP, INGRESS, POD, POD_DISRUPTION_BUDGET, SECRET, SERVICE, STATEFUL_SET
from kit.kinds import PERSISTENT_VOLUME_CLAIM as CLAIM
from kit.objects import find_condition
from kit.runtime import ApiError
from kit.testing import FakeWorld
from tests.known_bugs.catalogue import BUGS
from tests.known_bugs.lost_updates import DNS_NAME
from tests.known_bugs.storage_changes import size_of

SCENARIOS = {}


def scenario(name, *, buggy, fixed):
    """The function starts with the sample running. It must return `buggy` for the bug, and `fixed` for the twin."""

    def register(function):
        SCENARIOS[name] = function, {"buggy": buggy, "fixed": fixed}
        return function

    return register


class SampleWorld(FakeWorld):
    def __init__(self, bug, build):
        super().__init__()
        self.sample, self.kind = bug.sample, bug.sample.kind
        self.install(bug.crd)
        self.add(build, outside=bug.outside and bug.outside())
        self.workloads = self.run_workloads()
        self.start_sample()

    def start_sample(self):
        self.load(self.sample)
        self.rest()

    def delete_sample(self):
        self.delete(self.kind, "demo")
        self.rest()

    def rest(self):
        self.advance(20)

    def edit(self, **spec):
        self.patch(self.kind, "demo", spec=spec)

    def change(self, **spec):
        self.edit(**spec)
        self.rest()

    def crash_at(self, call):
        """The next sync ends just before this call. The controller comes back once the workloads are at rest."""
        self.fail(call, 403)
        with pytest.raises(ApiError):
            self.sync(self.kind, "demo")
        self.kits.clear()
        self.rest()
        self.restart()
        self.rest()

    def is_ready(self):
        return find_condition(self.find(self.kind, "demo")["status"], "Ready")["status"] == "True"

    def names(self, kind):
        return sorted(each.name for each in self.list(kind))

    def live_uids(self, kind):
        return {each.uid for each in self.list(kind) if not each.deleting}

    def warnings(self):
        return [event.message for event in self.events(self.sample) if event.type == "Warning"]

    def pod_template(self):
        return self.find(STATEFUL_SET, "demo")["spec"]["template"]

    def outcome_of(self, **spec):
        try:
            self.change(**spec)
        except (IndexError, AttributeError) as error:
            return type(error)
        return "turned down" if self.warnings() and not self.is_ready() else "accepted"


@pytest.mark.parametrize("twin", ["buggy", "fixed"])
@pytest.mark.parametrize("bug", BUGS, ids=lambda bug: bug.name)
def test_the_bug_does_harm_and_its_twin_does_not(bug, twin):
    play, expected = SCENARIOS[bug.name]
    with SampleWorld(bug, getattr(bug, twin)) as world:
        assert world.is_ready()
        assert not world.warnings()

        assert play(world) == expected[twin]


def test_each_bug_has_its_own_name_issue_and_scenario():
    assert sorted(bug.name for bug in BUGS) == sorted(SCENARIOS)
    assert len({bug.issue for bug in BUGS}) == len(BUGS)


@scenario("missed-pod-deletion", buggy=["data-demo-0", "data-demo-1"], fixed=["data-demo-0"])
def claims_after_a_scale_down_that_was_not_watched(world):
    world.hold(POD)
    world.change(replicas=1)
    world.restart()
    world.rest()
    return world.names(CLAIM)


@scenario("claims-deleted-by-name", buggy=True, fixed=False)
def whether_a_claim_of_the_second_cluster_is_deleted(world):
    world.hold(CLAIM)
    world.delete_sample()
    before = len(world.calls())
    world.start_sample()
    return any(str(call).startswith("delete persistentvolumeclaims") for call in world.calls()[before:])


@scenario("stale-member-count", buggy=2, fixed=3)
def claims_that_survive_a_scale_up(world):
    world.hold(POD)
    world.change(replicas=3)
    return len(world.live_uids(CLAIM))


@scenario("children-after-the-finalizer", buggy=["patch statefulsets demo"], fixed=[])
def children_written_during_the_deletion(world):
    before = len(world.calls())
    world.delete_sample()
    return [str(call) for call in world.calls()[before:] if (call.verb, call.resource) == ("patch", "statefulsets")]


@scenario("half-done-resize", buggy=["10Gi", "10Gi"], fixed=["15Gi", "15Gi"])
def sizes_after_a_crash_in_a_resize(world):
    world.edit(persistence={"storage": "15Gi"})
    world.crash_at("patch persistentvolumeclaims")
    return [size_of(claim) for claim in world.list(CLAIM)]


@scenario("resize-to-a-smaller-size", buggy=False, fixed=True)
def whether_the_stateful_set_survives_a_smaller_size(world):
    before = world.live_uids(STATEFUL_SET)
    world.change(persistence={"storage": "5Gi"})
    return world.live_uids(STATEFUL_SET) == before


@scenario("storage-class-ignored", buggy=("accepted", False), fixed=("turned down", False))
def the_answer_to_a_new_storage_class_and_whether_it_is_used(world):
    outcome = world.outcome_of(persistence={"storageClassName": "ssd"})
    return outcome, any(claim["spec"].get("storageClassName") == "ssd" for claim in world.list(CLAIM))


@scenario("scale-down-phase-not-saved", buggy=(False, 2), fixed=(True, 1))
def readiness_and_claims_after_a_crash_in_a_scale_down(world):
    world.edit(replicas=1)
    world.sync(world.kind, "demo")
    world.crash_at("patch cassandraclusters/status")
    return world.is_ready(), len(world.list(CLAIM))


@scenario("scale-down-undone-halfway", buggy=["Normal", "Left"], fixed=["Normal", "Normal"])
def nodes_after_a_scale_down_is_undone(world):
    world.edit(replicas=1)
    world.sync(world.kind, "demo")
    world.change(replicas=2)
    return list(world.outside.nodes("default/demo").values())


@scenario("wrong-node-decommissioned", buggy={"demo-0": "Left", "demo-1": "Normal"}, fixed={"demo-0": "Normal"})
def nodes_after_a_restart_of_the_first_pod_and_a_scale_down(world):
    world.delete(POD, "demo-0")
    world.rest()
    world.change(replicas=1)
    return world.outside.nodes("default/demo")


@scenario("second-secret-never-made", buggy=["demo-ssl"], fixed=["demo-ssl", "demo-ssl-internal"])
def secrets_after_a_crash_in_the_first_sync(world):
    world.delete_sample()
    world.load(world.sample)
    world.crash_at("patch secrets demo-ssl-internal")
    return world.names(SECRET)


@scenario("stale-tls-setting", buggy=[], fixed=["demo-tls"])
def secrets_after_tls_is_turned_on(world):
    world.hold(POD)
    world.change(tls={"enabled": True})
    return world.names(SECRET)


@scenario("restart-forgotten-in-a-crash", buggy=2, fixed=0)
def pods_that_keep_the_old_configuration_after_a_crash(world):
    before = world.live_uids(POD)
    world.edit(nifiProperties="nifi.ui.banner.text=New")
    world.crash_at("patch nificlusters/status")
    return len(world.live_uids(POD) & before)


@scenario("config-without-a-restart", buggy=2, fixed=0)
def pods_that_keep_the_old_configuration(world):
    before = world.live_uids(POD)
    world.change(config={"commitLogCount": 100})
    assert "commitLogCount=100" in world.find(CONFIG_MAP, "demo")["data"]["zoo.cfg"]
    return len(world.live_uids(POD) & before)


@scenario("bad-value-outlives-its-removal", buggy="4.2.4", fixed="4.4")
def the_stored_version_after_a_bad_one_is_removed(world):
    world.change(featureCompatibilityVersion="4.2.4")
    world.change(featureCompatibilityVersion=None)
    return world.find(CONFIG_MAP, "demo")["data"]["compatibility"]


@scenario("service-annotation-stays", buggy=["new", "old"], fixed=["new"])
def service_annotations_after_one_replaces_another(world):
    world.change(service={"annotations": {"old": "1"}})
    world.change(service={"annotations": {"old": None, "new": "1"}})
    return sorted(world.find(SERVICE, "demo").annotations)


@scenario("pod-annotation-stays", buggy={"old": "1"}, fixed={})
def pod_annotations_after_their_removal(world):
    world.change(annotations={"old": "1"})
    world.change(annotations=None)
    return world.pod_template()["metadata"].get("annotations", {})


@scenario("domain-only-at-creation", buggy=None, fixed="demo.example.com.")
def the_dns_name_after_a_domain_is_set(world):
    world.change(domainName="example.com")
    return world.find(SERVICE, "demo").annotations.get(DNS_NAME)


@scenario("ingress-keeps-its-first-secret", buggy="first", fixed="second")
def the_secret_of_the_ingress_after_a_change(world):
    for name in ("first", "second"):
        world.change(ingress={"host": "sql.example.com", "tls": {"secretName": name}})
    return world.find(INGRESS, "demo")["spec"]["tls"][0]["secretName"]


@scenario("no-update-while-unhealthy", buggy="cassandra:typo", fixed="cassandra:4.0")
def the_image_after_a_bad_one_is_undone(world):
    world.workloads.never_ready(image="cassandra:typo")
    world.change(image="cassandra:typo")
    world.change(image="cassandra:4.0")
    return world.pod_template()["spec"]["containers"][0]["image"]


@scenario("image-without-a-tag", buggy=IndexError, fixed="turned down")
def the_answer_to_an_image_without_a_tag(world):
    return world.outcome_of(image="cockroach")


@scenario("tls-without-an-authority", buggy=AttributeError, fixed="turned down")
def the_answer_to_tls_alone(world):
    return world.outcome_of(tls={"enabled": True})


@scenario("empty-list-of-modes", buggy=IndexError, fixed="turned down")
def the_answer_to_no_modes(world):
    return world.outcome_of(authentication={"modes": []})


@scenario("follower-budget-ignored", buggy=[], fixed=["demo-follower"])
def budgets_after_the_followers_ask_for_one(world):
    world.change(redisFollower={"pdb": {"enabled": True}})
    return world.names(POD_DISRUPTION_BUDGET)
