"""Installs one CRD on the fake cluster and on the real one, so that both can be sent the same calls."""

import itertools

from kit import Kind
from kit.testing import FakeCluster
from tests.support.twins import Side, Twins

_numbers = itertools.count()


def record(*rules, **fields):
    return ruled({"type": "object", "properties": fields}, *rules)


def ruled(schema, *rules):
    listed = [{"rule": each} if isinstance(each, str) else each for each in rules]
    return schema | ({"x-kubernetes-validations": listed} if listed else {})


def version(name, schema, *, storage=False, served=True):
    fields = {"schema": {"openAPIV3Schema": schema}, "subresources": {"status": {}}}
    return {"name": name, "served": served, "storage": storage, **fields}


def crd_of(group, *versions, **fields):
    spec = {"group": group, "scope": "Namespaced", "names": {"kind": "Case", "plural": "cases"}, **fields}
    kind = Kind("apiextensions.k8s.io/v1", "CustomResourceDefinition")
    return kind.new(f"cases.{group}", spec=spec | {"versions": list(versions)})


class CrdTwins(Twins):
    def __init__(self, control_plane, *versions):
        name = f"crd-twins-{next(_numbers)}"
        self.group, self._plane, self._cluster = f"{name}.test.example", control_plane, FakeCluster()
        self.install(*versions)
        self.fake, self.real = Side(self._cluster.client(), name), Side(control_plane.client(), name)

    def install(self, *versions):
        for each in (self._cluster, self._plane):
            each.install(crd_of(self.group, *versions))

    def kind(self, name="v1"):
        return Kind(f"{self.group}/{name}", "Case")
