"""Compression, redirects, warnings and forks, against the real API server."""

import gzip
import json
import multiprocessing

import pytest

from benchmarks.fault_proxy import FaultProxy
from kit import Client
from tests.support.kinds import CONFIG_MAP


@pytest.fixture
def proxy(control_plane):
    with FaultProxy(control_plane.kubeconfig) as proxy:
        yield proxy


@pytest.mark.parametrize("disabled", [False, True])
def test_a_large_list_is_gzipped_unless_the_kubeconfig_disables_compression(real, proxy, disabled):
    for name in "abc":
        real.create(CONFIG_MAP, name, data={"k": name * 100_000})
    config, bodies = json.loads(proxy.kubeconfig.read_bytes()), []
    config["clusters"][0]["cluster"]["disable-compression"] = disabled
    proxy.kubeconfig.write_text(json.dumps(config))

    def record(exchange):
        with exchange.forward() as reply:
            bodies.append(reply.read())
        exchange.begin(reply.status, dict(reply.headers))
        exchange.send(bodies[0])
        exchange.send(b"")

    proxy.inject(record, lambda seen: "/configmaps" in seen.path)

    listed = Client.from_kubeconfig(proxy.kubeconfig).list(CONFIG_MAP, namespace=real.namespace)

    assert [each["data"]["k"] for each in listed] == [name * 100_000 for name in "abc"]
    assert json.loads(bodies[0] if disabled else gzip.decompress(bodies[0]))["kind"] == "ConfigMapList"


def test_each_watch_event_arrives_before_the_next_is_written(real):
    version = real.client.list(CONFIG_MAP, namespace=real.namespace).resource_version

    with real.client.watch(CONFIG_MAP, namespace=real.namespace, resource_version=version) as watch:
        for name, size in {"small": 1, "large": 300_000, "small-again": 1}.items():
            real.create(CONFIG_MAP, name, data={"k": "x" * size})
            assert next(each for each in watch if each.type != "BOOKMARK").object.name == name


def test_a_get_follows_the_api_servers_own_redirect(proxy):
    page = Client.from_kubeconfig(proxy.kubeconfig).request("GET", "/debug/pprof")

    assert b"goroutine" in page
    assert [each.path.partition("?")[0] for each in proxy.seen] == ["/debug/pprof", "/debug/pprof/"]


def test_a_write_that_earns_a_hundred_warnings_succeeds(real, caplog):
    unknown = {f"x{number}": 1 for number in range(100)}

    assert real.client.create(real.new(CONFIG_MAP, "a") | unknown).uid

    assert caplog.text.count("unknown field") == 100


def get_names(client, namespace, name, results):
    results.put((name, {client.get(CONFIG_MAP, name, namespace=namespace).name for _ in range(20)}))


@pytest.mark.filterwarnings("ignore:.*use of fork:DeprecationWarning")
def test_forked_children_each_get_the_object_that_they_asked_for(real, control_plane):
    client, context = Client.from_kubeconfig(control_plane.kubeconfig, timeout=10), multiprocessing.get_context("fork")
    for name in "abcd":
        client.create(real.new(CONFIG_MAP, name))
    results = context.Queue()
    children = [context.Process(target=get_names, args=(client, real.namespace, name, results)) for name in "abcd"]

    for child in children:
        child.start()
    for child in children:
        child.join()

    assert [child.exitcode for child in children] == [0] * 4
    assert dict(results.get() for _ in children) == {name: {name} for name in "abcd"}
    assert client.get(CONFIG_MAP, "a", namespace=real.namespace).name == "a"
