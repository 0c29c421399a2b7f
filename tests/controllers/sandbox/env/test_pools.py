import pytest

from controllers.sandbox import POOL, TEMPLATE
from controllers.sandbox.handler import sandbox_kit
from tests.support.kinds import SECRET
from tests.support.sandbox import HASH, member, pod, segment

HOLD = {"updateStrategy": {"autoUpdate": False}}


@pytest.fixture
def ready(boxes):
    def ready(*members, template=None, **fields):
        boxes.add_template(**template or {})
        boxes.add_env(*members, **fields)
        boxes.until()
        return boxes.pool()

    return ready


def image(spec):
    return spec["template"]["spec"]["containers"][0]["image"]


def pull_secrets(spec):
    return [each["name"] for each in spec["template"]["spec"].get("imagePullSecrets", ())]


def test_an_env_gets_the_pools_of_its_local_segment(world, boxes, ready):
    pool = ready(clusters=[segment(member("far"), cluster="other"), segment(member())])

    assert (pool["spec"]["replicas"], pool.labels[HASH], pool.owner_references[0]["uid"]) == (
        2,
        "130a29de",
        boxes.env().uid,
    )
    assert (boxes.pool("far"), boxes.env().generation) == (None, 1)
    world.until(
        lambda: ("Synced", "created pool m") in [(each.reason, each.message) for each in world.events(boxes.env())]
    )


def test_an_edit_is_undone_and_what_others_added_stays(world, boxes, ready):
    pool = ready()
    theirs = {"labels": {"mine": "1", HASH: "x"}, "annotations": {"note": "n"}, "finalizers": ["test.example/hold"]}
    spec = {"replicas": 9, "idleImage": None, "template": {"spec": {"hostNetwork": True}}}

    world.user.patch(pool, {"metadata": theirs, "spec": spec})

    world.until(lambda: boxes.spec() == pool["spec"])
    repaired = boxes.pool()
    assert (repaired.labels, repaired.annotations) == (pool.labels | {"mine": "1"}, pool.annotations | {"note": "n"})
    assert repaired.metadata["finalizers"] == ["test.example/hold"]


def test_a_deleted_pool_comes_back_once_it_is_gone(world, boxes, ready):
    pool = ready()
    world.user.patch(pool, {"metadata": {"finalizers": ["test.example/hold"]}})
    world.user.delete(pool)
    boxes.until("Missing")

    world.user.patch(pool, {"metadata": {"finalizers": None}})

    boxes.until()
    assert boxes.pool().uid != pool.uid


def test_without_replicas_a_pool_starts_at_zero_and_its_count_is_others(world, boxes, ready):
    pool = ready(member(replicas=None))
    assert pool["spec"]["replicas"] == 0

    world.user.patch(pool, {"spec": {"replicas": 9}})
    boxes.edit_template(idleImage="idle:2")

    world.until(lambda: boxes.spec()["idleImage"] == "idle:2")
    assert boxes.spec()["replicas"] == 9


def test_taking_replicas_out_of_a_member_keeps_the_count(boxes, ready):
    ready()

    boxes.set_members(member(replicas=None, config={"labels": {"k": "v"}}))

    boxes.until()
    assert (boxes.spec()["replicas"], boxes.pool().labels["k"]) == (2, "v")


def test_a_removed_member_loses_its_pool(boxes, ready):
    ready(member(), member("n"))

    boxes.set_members(member("n"))
    boxes.until()
    assert (boxes.pool(), bool(boxes.pool("n"))) == (None, True)

    boxes.set_members()
    boxes.until("NoMembers")
    assert boxes.pool("n") is None


def test_a_deleted_envs_pools_are_collected(world, boxes, ready):
    ready()

    world.user.delete(boxes.env())

    assert world.until(lambda: boxes.pool() is None)


def test_a_pool_that_is_not_ours_is_left_alone_until_it_goes(world, boxes):
    theirs = world.create(POOL, "m", spec={"replicas": 7}, metadata={"labels": {"agentbox.navix.sh/env": "e"}})
    boxes.add_template()
    boxes.add_env(member(), member("n"))

    boxes.until("PoolNotOwned")
    status = boxes.env()["status"]
    assert [each["state"] for each in status["clusters"][0]["observedMembers"]] == ["Inconsistent", "Active"]
    assert (boxes.pool(), status["desiredReplicas"]) == (theirs, 2)
    world.until(lambda: "PoolNotOwned" in dict(boxes.warnings()))

    world.user.delete(theirs)
    boxes.until()


def test_two_envs_that_name_one_pool_take_turns(world, boxes, ready):
    ready()
    second = boxes.add_env(name="second")
    boxes.until("PoolNotOwned", name="second")

    boxes.set_members()

    boxes.until(name="second")
    assert boxes.pool().owner_references[0]["uid"] == second.uid


def test_the_pull_secret_reference_comes_and_goes_with_the_secret(world, boxes, ready):
    ready(template={"template": pod(imagePullSecrets=[{"name": "x"}])})

    secret = world.create(SECRET, "ips-e")
    world.until(lambda: pull_secrets(boxes.spec()) == ["x", "ips-e"])

    world.user.delete(secret)
    assert world.until(lambda: pull_secrets(boxes.spec()) == ["x"])


@pytest.mark.parametrize(("cluster_id", "reason"), [("typo", "LocalClusterNotFound"), ("other", "ClusterIDChanged")])
def test_a_wrong_cluster_id_changes_nothing_but_ready(world, boxes, ready, cluster_id, reason):
    pool = ready(clusters=[segment(member()), segment(member("far"), cluster="other")])
    before = boxes.env()["status"]

    world.restart()
    world.start(sandbox_kit(world.informers, local_cluster_id=cluster_id))

    boxes.until(reason)
    after = boxes.env()["status"]
    assert (boxes.pool(), boxes.pool("far")) == (pool, None)
    assert after | {"conditions": after["conditions"][1:]} == before | {"conditions": before["conditions"][1:]}
    world.until(lambda: "--local-cluster-id" in dict(boxes.warnings()).get(reason, ""))


def test_removing_every_segment_deletes_nothing(boxes, ready):
    pool = ready()

    boxes.edit_env(clusters=None)

    boxes.until("LocalClusterNotFound")
    assert boxes.pool() == pool


def test_a_missing_template_stops_no_snapshot_and_heals_when_it_comes(world, boxes):
    spec = {"replicas": 1, "idleImage": "idle:0", "template": pod("old:1"), "templateName": boxes.template_name}
    boxes.add_env(member(), member("frozen", spec=spec), overrides={"image": "app:2"})

    boxes.until("TemplateNotFound")
    assert (boxes.pool(), image(boxes.spec("frozen"))) == (None, "old:1")
    message = f'member "m": SandboxTemplate "{boxes.template_name}" does not exist'
    world.until(lambda: boxes.warnings() == [("TemplateNotFound", message)])

    boxes.add_template()
    boxes.until()
    assert (image(boxes.spec()), image(boxes.spec("frozen"))) == ("app:2", "old:1")


@pytest.mark.parametrize("wrong", ["Bad Image", "idle:1"])
def test_a_member_that_cannot_render_keeps_its_pool_but_still_scales(world, boxes, ready, wrong):
    pool = ready()

    boxes.edit_env(overrides={"image": wrong}, clusters=[segment(member(replicas=3))])

    boxes.until("RenderFailed")
    assert (boxes.spec(), boxes.pool().labels) == (pool["spec"] | {"replicas": 3}, pool.labels)
    world.until(lambda: f'"{wrong}"' in dict(boxes.warnings()).get("RenderFailed", ""))
    boxes.edit_env(overrides=None)
    boxes.until()


def test_a_template_change_reaches_the_pool_removals_too(world, boxes, ready):
    pool = ready(template={"runtimes": [{"name": "shell"}]}, overrides={"gateway": {"a": 1}})

    boxes.edit_template(idleImage="idle:2", runtimes=None, version=None)
    boxes.edit_env(overrides=None)

    world.until(lambda: not {"runtimes", "gateway"} & boxes.spec().keys())
    assert (boxes.spec()["idleImage"], list(boxes.pool().annotations)) == (
        "idle:2",
        ["agentbox.navix.sh/template-name"],
    )
    assert boxes.pool().labels[HASH] != pool.labels[HASH]
    world.until(lambda: "TemplateRollout" in [each.reason for each in world.events(boxes.env())])


def test_without_auto_update_the_body_is_held_and_the_rest_follows(world, boxes, ready):
    pool = ready(overrides=HOLD)

    boxes.edit_template(idleImage="idle:2", template=pod("app:2"), version="2")
    world.until(lambda: world.informers.informer(TEMPLATE).get(boxes.template_name)["spec"]["version"] == "2")
    world.create(SECRET, "ips-e")
    boxes.edit_env(
        overrides={"defaultIdleTimeout": "1h", "gateway": {}},
        clusters=[segment(member(replicas=3, config={"labels": {"k": "v"}}), member("new"))],
    )

    world.until(lambda: boxes.spec("new").get("idleImage") == "idle:2" and pull_secrets(boxes.spec()))
    boxes.until()
    pool["spec"]["template"]["spec"]["imagePullSecrets"] = [{"name": "ips-e"}]
    held = boxes.pool()
    assert held["spec"] == pool["spec"] | {"replicas": 3, "defaultIdleTimeout": "1h"}
    assert (held.labels["k"], held.labels[HASH], held.annotations) == ("v", pool.labels[HASH], pool.annotations)


def test_pool_status_is_summed_and_a_rollout_shows(world, boxes, ready):
    sized = {"scalingGroup": "big", "instanceType": "c5", "multiplier": 2, "inlineResources": {"limits": {"cpu": "1"}}}
    pool = ready(member(config=sized), member("n", replicas=5))
    theirs = {"idleReplicas": 1, "runningReplicas": 1, "updateRevision": "b", "currentRevision": "a"}

    world.user.patch(pool, {"status": theirs}, subresource="status")

    world.until(lambda: boxes.condition("TemplateConsistent") == "RolloutInProgress")
    status = boxes.env()["status"]
    assert [status[name] for name in ("memberCount", "desiredReplicas", "runningReplicas", "idleReplicas")] == [
        2,
        7,
        1,
        1,
    ]
    assert status["scalingGroups"] == [{"name": "big", "totalDesired": 2, "totalRunning": 1, "totalIdle": 1}]
    assert boxes.condition() == "AllMembersActive"
    assert status["clusters"][0]["observedMembers"][0] == {
        "name": "m",
        "state": "Active",
        "instanceType": "c5",
        "multiplier": 2,
        "scalingGroup": "big",
        "desiredReplicas": 2,
        "currentReplicas": 2,
        "idleCount": 1,
        "runningCount": 1,
        "pendingRequests": 0,
        "updateRevision": "b",
        "updatedReplicas": 0,
        "templateVersion": "1.0.0",
        "effectiveResources": {"limits": {"cpu": "1"}},
    }


def test_a_snapshot_of_another_template_is_inconsistent(boxes):
    boxes.add_env(member(spec={"idleImage": "idle:0", "template": pod(), "templateName": "another"}))

    boxes.until("Inconsistent")

    assert boxes.condition("TemplateConsistent") == "TemplateMismatch"


def test_other_clusters_status_stays_but_not_their_claim_to_be_local(world, boxes, ready):
    ready()
    entries = [{"clusterID": "far"}, {"clusterID": "former", "isLocal": True}]
    world.user.patch(boxes.env(), {"status": {"clusters": entries}}, subresource="status")

    boxes.set_members(member(replicas=3))

    boxes.until()
    assert [each["clusterID"] for each in boxes.env()["status"]["clusters"]] == ["far", "local"]


def test_an_emptied_map_is_copied_as_it_is_and_a_key_added_by_hand_is_undone(world, boxes, ready):
    full = {"gateway": {"a": 1}, "networkPolicy": {"egress": {"a": 1}}}
    pool = ready(overrides=full, template={"runtimes": [{"name": "r", "config": {"a": 1}}]})
    world.user.patch(pool, {"spec": {"networkPolicy": {"allowAll": True}}})

    boxes.edit_env(overrides={"gateway": {"a": None}, "networkPolicy": {"egress": {"a": None}}})
    boxes.edit_template(runtimes=[{"name": "r", "config": {}}])

    emptied = {
        "gateway": {},
        "networkPolicy": {"egress": {}},
        "runtimes": [{"name": "r", "config": {}, "protocol": "TCP"}],
    }
    assert world.until(lambda: {name: boxes.spec()[name] for name in emptied} == emptied)


def test_an_envs_team_label_reaches_its_pool(world, boxes, ready):
    ready()

    world.user.patch(boxes.env(), {"metadata": {"labels": {"scheduling.navix.sh/team": "a"}}})

    assert world.until(lambda: boxes.pool().labels.get("scheduling.navix.sh/team")) == "a"


def test_the_template_env_and_member_labels_reach_the_pool_in_their_order(boxes, ready):
    team, own = "scheduling.navix.sh/team", "agentbox.navix.sh/env"
    annotations = {"agentbox.navix.sh/docs": "d", "k": "v", "agentbox.navix.sh/template-name": "x"}
    theirs = {"labels": {team: "b", "agentbox.io/sync-source": "s"}, "annotations": annotations}

    pool = ready(
        member(config={"labels": {team: "c", own: "x"}}),
        member("n"),
        template={"metadata": theirs},
        metadata={"labels": {team: "a"}},
    )

    assert boxes.pool("n").labels == {team: "b", own: "e", HASH: "130a29de"}
    assert (pool.labels[team], pool.labels[own], pool["spec"]["maxUnavailable"]) == ("c", "e", "20%")
    assert pool.annotations == {
        "k": "v",
        "agentbox.navix.sh/template-name": boxes.template_name,
        "agentbox.navix.sh/template-version": "1.0.0",
    }


def test_inline_resources_leave_nothing_of_the_templates(ready):
    body = pod()
    body["spec"]["containers"][0]["resources"] = {"limits": {"cpu": "1"}}

    pool = ready(member(config={"inlineResources": {"requests": {"cpu": "4"}}}), template={"template": body})

    assert pool["spec"]["template"]["spec"]["containers"][0]["resources"] == {"requests": {"cpu": "4"}}


@pytest.mark.parametrize(("policy", "same_hash"), [(None, True), ("PoolDefaultImage", False)])
def test_a_new_image_reaches_the_pool_whether_or_not_the_hash_changes(boxes, ready, policy, same_hash):
    pool = ready(overrides={"podCreationImagePolicy": policy})

    boxes.edit_env(overrides={"image": "app:2"})

    boxes.until()
    assert (image(boxes.spec()), boxes.pool().labels[HASH] == pool.labels[HASH]) == ("app:2", same_hash)


def test_a_frozen_member_needs_no_template_and_follows_none(world, boxes):
    spec = {"replicas": 1, "idleImage": "idle:0", "template": pod("old:1"), "templateName": boxes.template_name}
    boxes.add_env(member(spec=spec), overrides={"image": "app:2"})
    boxes.until()
    frozen = boxes.pool()

    boxes.add_template()
    boxes.set_members(member(spec=spec), member("n"))

    boxes.until()
    assert (image(frozen["spec"]), boxes.pool()) == ("old:1", frozen)


def test_the_event_of_a_sync_names_the_pools_and_their_fields_and_no_value(world, boxes, ready):
    ready(member(), member("n"), member("gone"))

    def last(start):
        return world.until(lambda: [each for each in world.events(boxes.env()) if each.message.startswith(start)])[-1]

    boxes.set_members(
        member(replicas=3, config={"labels": {"a.b/c": "d"}, "scalingGroup": ""}), member("n"), member("o")
    )
    assert last("updated pool m").message == (
        'updated pool m: spec.replicas, metadata.labels["a.b/c"]; created pool o; deleted pool gone'
    )

    boxes.edit_template(idleImage="idle:2", template=pod("app:2"))
    event, rollout = last("updated pools"), f"(revision 130a29de to {boxes.pool().labels[HASH]})"
    assert (event.reason, event.message) == (
        "TemplateRollout",
        f"updated pools m {rollout}, n {rollout}, o {rollout}: spec.idleImage, spec.template.spec.containers[0].image",
    )
