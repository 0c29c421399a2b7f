import json

from tests.support.kinds import CONFIG_MAP


def test_a_path_may_have_a_query(world):
    for name in "ab":
        world.create(CONFIG_MAP, name)
    path = f"/api/v1/namespaces/{world.namespace}/configmaps?fieldSelector=metadata.name%3Db"

    listed = json.loads(world.client.request("GET", path))

    assert [each["metadata"]["name"] for each in listed["items"]] == ["b"]
