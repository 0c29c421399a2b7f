"""Kinds for the tests of `Operator`, and a short way to run one function as a controller."""

from msgspec import Struct

from kit import CustomResource, Operator
from kit.objects import find_condition
from kit.runtime import current_sync
from kit.testing import RealWorld

NAME = "site-controller"


class SiteSpec(Struct, rename="camel"):
    text: str = "hello"
    pages: list[str] = []
    paused: bool = False


class SiteStatus(Struct, rename="camel"):
    page_count: int = 0
    note: str | None = None
    by_region: dict[str, str] | None = None


SITE = CustomResource("operator.test/v1", "Site", spec=SiteSpec, status=SiteStatus)
FLEET = CustomResource("operator.test/v1", "Fleet", spec=SiteSpec, namespaced=False)


def run(world, function, kind=SITE, *, finalizer=None, outside=None, **declared):
    """Add an operator that has only its derived rights. Returns a list that gets the key of each call."""
    calls = []

    def counted(ctx):
        calls.append(current_sync().key)
        return function(ctx)

    operator = Operator(NAME)
    controller = operator.controller(kind, **declared)(counted)
    if finalizer:
        controller.finalizer(finalizer)
    add(world, operator, outside=outside)
    return calls


def add(world, operator, **options):
    if isinstance(world, RealWorld):
        world.restrict_to(operator.role)
    world.add(operator, **options)


def conditions(world, kind=SITE, name="a"):
    """Each condition's status, by its type."""
    return {each["type"]: each["status"] for each in world.find(kind, name)["status"]["conditions"]}


def ready(world, kind=SITE, name="a"):
    found = find_condition(world.find(kind, name).get("status"), "Ready")
    return found and (found["status"], found["reason"], found["message"])


def names(world, kind, namespace=None):
    return [each.name for each in world.list(kind, namespace=namespace) if each.name != "kube-root-ca.crt"]


def requests(world, since=0):
    """The controller's requests for single objects and its writes, apart from Events."""
    calls = world.calls()[since:]
    return [str(each) for each in calls if each.verb not in ("list", "watch") and each.resource not in ("", "events")]


def forget_writes(world):
    """Make the next `assert_writes` begin here."""
    try:
        world.assert_writes()
    except AssertionError:
        return
