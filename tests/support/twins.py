"""Sends each call to the fake cluster and to the real one, and compares the answers."""

import itertools
import json
import re

from kit import Kind, Object
from kit.files import difference
from kit.runtime import ApiError
from kit.testing import FakeCluster, wait_for
from tests.support.kinds import all_crds

_numbers = itertools.count()
_UID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")
NO_UID = "99999999-9999-4999-8999-999999999999"


def assert_same(fake, real):
    if fake != real:
        raise AssertionError(f"the fake differs from the real server\n{difference(real, fake, 'real', 'fake')}")


class Side:
    """One cluster, in a namespace of its own. It numbers UIDs in the order in which it sees them."""

    def __init__(self, client, namespace):
        self.client, self.namespace = client, namespace
        self._uids = {}
        client.create(Kind("v1", "Namespace").new(namespace))

    def new(self, kind, name, **fields):
        return kind.new(name, namespace=self.namespace, **fields)

    def get(self, kind, name, **options):
        return self.client.get(kind, name, namespace=self.namespace, **options)

    def list(self, kind, **options):
        return self.client.list(kind, namespace=self.namespace, **options)

    def answer(self, call):
        try:
            return self.plain(call(self))
        except ApiError as error:
            return {"refused": error.status, "class": type(error).__name__, "permanent": error.permanent}

    def plain(self, value):
        """Without what must differ between two clusters."""
        if isinstance(value, list | tuple):
            return [self.plain(each) for each in value]
        if not isinstance(value, dict) or "metadata" not in value:
            return value
        text = _UID.sub(
            lambda uid: self._uids.setdefault(uid[0], f"uid-{len(self._uids)}"), json.dumps(value, sort_keys=True)
        )
        obj = Object(json.loads(text))
        obj.metadata.pop("resourceVersion", None)
        for name in ("creationTimestamp", "deletionTimestamp"):
            obj.metadata[name] = name in obj.metadata
        entries = obj.metadata.get("managedFields", ())
        obj.metadata["managedFields"] = {
            f"{each['manager']} {each['operation']} {each.get('subresource', '')}": each["fieldsV1"] for each in entries
        }
        return dict(obj)


class Twins:
    def __init__(self, real_client):
        namespace = f"twins-{next(_numbers)}"
        self.fake, self.real = Side(FakeCluster(*all_crds()).client(), namespace), Side(real_client, namespace)

    def same(self, call):
        """Both sides' answer to `call(side)`."""
        fake, real = self.fake.answer(call), self.real.answer(call)
        assert_same(fake, real)
        return real

    def same_soon(self, call):
        """For what the real garbage collector does in its own time."""
        fake = self.fake.answer(call)
        try:
            wait_for(lambda: self.real.answer(call) == fake, timeout=30)
        except TimeoutError:
            assert_same(fake, self.real.answer(call))
        return fake
