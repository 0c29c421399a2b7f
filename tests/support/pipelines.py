"""One way to use a native kind and a view, so that a test can run on both."""

from kit import Kind
from kit.objects import custom_resource_definition
from kit.pipeline import Pipeline, ViewStore
from kit.runtime import NotFoundError

FREE = Kind("test.example/v1", "Free")  # no status subresource
APART = Kind("test.example/v1", "Apart")  # has one


def free_crds():
    crds = []
    for kind in (FREE, APART):
        crd = custom_resource_definition(kind, plural=f"{kind.name.lower()}s", spec=dict[str, str])
        (version,) = crd["spec"]["versions"]
        version["schema"] = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
        version["schema"]["openAPIV3Schema"]["properties"] = {"colour": {"type": "string"}}
        version["selectableFields"] = [{"jsonPath": ".colour"}]
        version["subresources"] = {"status": {}} if kind == APART else {}
        crds.append(crd)
    return crds


class Shelf:
    """The objects of one kind, as a user sees them."""

    def __init__(self, world, kind, views=None):
        self.world, self.kind, self.views = world, kind, views
        self.store = views or world.user

    def new(self, name, **fields):
        return self.kind.new(name, namespace=self.world.namespace, **fields)

    def create(self, name, **fields):
        return self.store.create(self.new(name, **fields))

    def patch(self, name, **fields):
        return self.views.patch(self.new(name), fields) if self.views else self.world.patch(self.kind, name, **fields)

    def delete(self, name):
        return self.store.delete(self.new(name))

    def find(self, name):
        try:
            return self.store.get(self.kind, name, namespace=self.world.namespace)
        except NotFoundError:
            return None

    def content(self, name):
        found = self.find(name)
        return found and {key: value for key, value in found.items() if key not in ("apiVersion", "kind", "metadata")}

    def contents(self):
        return {
            each.name: self.content(each.name) for each in self.store.list(self.kind, namespace=self.world.namespace)
        }


class Rig:
    """`one` and `other` are two native kinds, or two views."""

    def __init__(self, world, *, of_views):
        self.world, self.views = world, ViewStore()
        if of_views:
            self.one, self.other = self.view("Free"), self.view("Apart")
        else:
            self.one, self.other = Shelf(world, FREE), Shelf(world, APART)

    def view(self, name):
        return Shelf(self.world, self.views.kind("test", name), self.views)

    def add(self, name, *arguments, kit=Pipeline, **options):
        self.world.add(lambda informers: kit(name, *arguments, informers=informers, views=self.views, **options))
        return self.world.kits[-1]

    def settle(self):
        self.world.settle()


def named(obj, name=None, **fields):
    metadata = {"name": name or obj.name, "namespace": obj.namespace} | fields.pop("metadata", {})
    return {"metadata": metadata, **fields}
