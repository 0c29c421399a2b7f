import pytest
import yaml
from click.testing import CliRunner

from kit import Client, ControllerHandler, ControllerKit, Kind
from kit.manager import manifest_commands
from kit.objects import Access, cluster_role, custom_resource_definition, owner_reference
from kit.objects.names import plural_of
from kit.runtime import ForbiddenError
from tests.support.kinds import CONFIG_MAP, THING, ThingSpec, ThingStatus

MOUSE = Kind("zoo.example/v1", "Mouse")


def rules(*access, **options):
    role = cluster_role("r", access, **options)
    return {(*each["apiGroups"], *each["resources"]): " ".join(each["verbs"]) for each in role["rules"]}


def test_each_resource_has_one_rule_and_events_are_always_allowed():
    found = rules(Access.informer(CONFIG_MAP), Access.apply(CONFIG_MAP, owner=THING), Access(CONFIG_MAP, "list"))

    assert found == {
        ("", "configmaps"): "get list watch create patch delete",
        ("", "events"): "create patch",
        ("test.example", "things/finalizers"): "update",
    }


def test_an_odd_plural_comes_from_the_crd_or_from_any_access_to_the_kind():
    owned, crd = Access.apply(CONFIG_MAP, owner=MOUSE), custom_resource_definition(MOUSE, plural="mice", spec=ThingSpec)

    assert ("zoo.example", "mice/finalizers") in rules(owned, crds=[crd])
    assert ("zoo.example", "mice/finalizers") in rules(owned, Access.informer(MOUSE, plural="mice"))


@pytest.mark.parametrize("arguments", [(CONFIG_MAP,), (CONFIG_MAP, "read"), (CONFIG_MAP, ["get"]), ("Pod", "get")])
def test_wrong_access_is_refused(arguments):
    with pytest.raises((TypeError, ValueError), match=r"Access .*takes"):
        Access(*arguments)


def test_the_english_plural_is_right_for_each_built_in_kind(control_plane):
    rows = [line.split() for line in control_plane.kubectl("api-resources", "--no-headers").splitlines()]
    built_in = {row[-1]: row[0] for row in rows if "." not in row[-3] or ".k8s.io/" in row[-3]}

    assert len(built_in) > 50
    assert {kind: plural_of(kind) for kind in built_in} == built_in


def test_the_rights_to_apply_are_enough_and_the_server_asks_for_each(control_plane, real):
    role = cluster_role("r", [Access.apply(CONFIG_MAP, owner=THING), Access.apply(THING, subresource="status")])
    rights = [rule | {"verbs": [verb]} for rule in role["rules"] for verb in rule["verbs"]]
    rights = [each for each in rights if each["resources"] != ["events"]]

    def work(number, granted):
        name = f"{real.namespace}-{number}"
        account = control_plane.service_account(name, role=role.kind.new(name, rules=granted))
        client, thing = Client.from_kubeconfig(account), real.create(THING, name, spec={})
        real.callback(client.close)
        client.apply(real.new(CONFIG_MAP, name), owner=thing)
        # Changing an object's owner references is what needs `delete`.
        real.patch(CONFIG_MAP, name, metadata={"ownerReferences": [owner_reference(thing) | {"controller": False}]})
        client.apply(real.new(CONFIG_MAP, name), owner=thing)
        client.apply(thing | {"status": {"phase": "Done"}}, subresource="status")

    work("all", rights)
    for number, lacking in enumerate(rights):
        with pytest.raises(ForbiddenError):
            work(number, [each for each in rights if each is not lacking])


def test_a_world_names_the_rights_that_a_role_lacks(any_world):
    class Handler(ControllerHandler):
        agent_name, kind = "things", THING

        def sync(self, thing):
            return any_world.client.apply(CONFIG_MAP.new(thing.name), owner=thing).changed

    any_world.install(custom_resource_definition(THING, plural="things", spec=ThingSpec, status=ThingStatus))
    any_world.add(lambda informers: ControllerKit(Handler(), informers.client, informers.informer(THING)))
    any_world.create(THING, "a", spec={})
    any_world.settle()

    any_world.assert_allowed(cluster_role("r", [Access.informer(THING), Access.apply(CONFIG_MAP, owner=THING)]))
    with pytest.raises(AssertionError, match=r"lacks: watch things\.test\.example, create configmaps$"):
        any_world.assert_allowed(cluster_role("r", [Access(THING, "list"), Access(CONFIG_MAP, "get", "patch")]))


@pytest.mark.parametrize(
    ("flags", "names"), [([], [None, ["zoo"]]), (["--leader-election-id=b"], [None, ["b"]]), (["--shards=2"], [None])]
)
def test_rbac_limits_the_leases_to_the_elections_own_unless_there_are_shards(flags, names):
    [rbac] = manifest_commands("zoo", access=[Access.informer(MOUSE)])

    printed = {each["kind"]: each for each in yaml.safe_load_all(CliRunner().invoke(rbac, ["-n", "x", *flags]).stdout)}

    assert [rule.get("resourceNames") for rule in printed["Role"]["rules"]] == names
    assert printed["ClusterRoleBinding"]["subjects"] == [{"kind": "ServiceAccount", "name": "zoo", "namespace": "x"}]
