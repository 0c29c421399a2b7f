"""The kinds that the tests use."""

import functools
import subprocess
import sys
from pathlib import Path
from typing import Annotated, Literal

import yaml
from msgspec import Meta, Struct

from controllers.sandbox import crds
from examples.database import DATABASE
from examples.replicator import REPLICATION
from kit import Kind, Object
from kit.objects import ATOMIC, Condition, Schemaless, custom_resource_definition, list_by
from tests.support import stuck
from tests.support.operators import FLEET, SITE
from tests.support.pipelines import free_crds
from tests.support.rich import DEFAULTED_CRD, RICH_CRD

ROOT = Path(__file__).parent.parent.parent
CONFIG_MAP = Kind("v1", "ConfigMap")
SECRET = Kind("v1", "Secret")
EVENT = Kind("v1", "Event")
THING = Kind("test.example/v1", "Thing")
REPORTED = Kind("test.example/v1", "Reported")  # its status has conditions
GLOBAL_THING = Kind("test.example/v1", "GlobalThing")
GADGET = Kind("example.com/v1", "Gadget")


class GadgetSpec(Struct, rename="camel"):
    colour: Literal["red", "green", "blue"]
    part_count: Annotated[int, Meta(ge=1)] = 1


class Part(Struct):
    name: str
    size: int | None = None
    protocol: str = "TCP"


class ThingSpec(Struct):
    text: str | None = None
    number: int | None = None
    parts: Annotated[list[Part], list_by("name")] | None = None
    order: list[str] | None = None
    free: Schemaless | None = None
    whole: Annotated[Schemaless, ATOMIC] | None = None


class ThingStatus(Struct):
    phase: str | None = None
    note: str | None = None


class ReportedStatus(ThingStatus):
    conditions: Annotated[list[Condition], list_by("type")] | None = None


THING_CRD = custom_resource_definition(THING, plural="things", spec=ThingSpec, status=ThingStatus)


def load(path):
    return Object(yaml.safe_load((ROOT / path).read_bytes()))


def printed_role(*program):
    """The ClusterRole that this program's `rbac` prints."""
    printed = subprocess.check_output([sys.executable, *program, "rbac"], cwd=ROOT)
    return next(Object(each) for each in yaml.safe_load_all(printed) if each["kind"] == "ClusterRole")


@functools.cache
def all_crds():
    return [
        THING_CRD,
        custom_resource_definition(GLOBAL_THING, plural="globalthings", spec=ThingSpec, namespaced=False),
        custom_resource_definition(REPORTED, plural="reporteds", spec=ThingSpec, status=ReportedStatus),
        load("examples/widget-crd.yaml"),
        RICH_CRD,
        DEFAULTED_CRD,
        *free_crds(),
        *crds(),
        # The API server needs up to 30 s to accept an owner reference to a kind that was installed later.
        *(each.crd for each in (SITE, FLEET, DATABASE, REPLICATION, stuck.SITE)),
    ]
