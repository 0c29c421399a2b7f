"""The envs that the benchmarks give the controller."""

from concurrent.futures import ThreadPoolExecutor

import yaml

from benchmarks.deployment import MANIFESTS
from controllers.sandbox import ENV
from kit import Client, Object


def new_env(number: int, members: int) -> Object:
    listed = [{"name": f"env-{number}-{each}", "spec": {"replicas": each + 1}} for each in range(members)]
    spec = {"templateRef": {"name": "notebook"}, "clusters": [{"clusterID": "local", "members": listed}]}
    return ENV.new(f"env-{number}", namespace="default", spec=spec)


def populate(client: Client, envs: int, members: int) -> None:
    client.apply(yaml.safe_load((MANIFESTS / "samples/template.yaml").read_bytes()))
    with ThreadPoolExecutor(4) as executor:
        list(executor.map(lambda number: client.create(new_env(number, members)), range(envs)))
