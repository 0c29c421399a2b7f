"""A mutation changes what the function has changed, and nothing else."""

from dataclasses import dataclass, field, replace
from datetime import datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st
from kubernetes.client import V1Container, V1Pod, V1ResourceRequirements
from msgspec import Struct
from pydantic import BaseModel

from kit.objects.codec import convert, deep_copy
from kit.objects.models import as_model
from kit.operator.typed_edits import TypedEdits


class Port(Struct):
    number: int
    protocol: str = "TCP"


class Limits(Struct):
    low: int = 1
    high: int = 2


class Spec(Struct, rename="camel"):
    replicas: int = 1
    note: str | None = None
    start_at: datetime | None = None
    resources: V1ResourceRequirements | None = None
    ports: list[Port] = []
    zones: set[int] = set()
    limits: Limits | None = None


@dataclass(frozen=True)
class Mount:
    name: str
    path: str = "/"


@dataclass
class Host:
    mounts: list[Mount] = field(default_factory=list)
    usual: Limits = field(default_factory=Limits)
    wide: Limits = field(default_factory=lambda: Limits(0, 9))


class Rule(BaseModel):
    verb: str
    weight: float = 1.0


class Policy(BaseModel):
    rules: list[Rule]


def edited(raw, cls, edit, read=convert):
    typed, untouched = read(deep_copy(raw), cls), deep_copy(raw)
    edits = TypedEdits(typed)
    edit(typed)
    result = edits.applied_to(raw, typed, lambda value: read(value, cls))
    assert raw == untouched
    return result


def test_unknown_fields_and_spellings_stay_and_no_default_is_added():
    raw = {"future": {"a": None}, "startAt": "2026-01-01T00:00:00.500+00:00", "resources": {"limits": {"cpu": 0.5}}}

    def edit(spec):
        spec.note = "seen"
        spec.resources.limits["memory"] = "1Gi"

    assert edited(raw, Spec, lambda spec: None) == raw
    assert edited(raw, Spec, edit) == raw | {"note": "seen", "resources": {"limits": {"cpu": 0.5, "memory": "1Gi"}}}


def test_none_removes_a_field():
    assert edited({"note": "a", "future": 1}, Spec, lambda spec: setattr(spec, "note", None)) == {"future": 1}


def test_an_edit_inside_a_default_keeps_the_meaning_of_the_rest():
    assert edited({}, Host, lambda host: setattr(host.usual, "low", 0)) == {"usual": {"low": 0}}
    assert edited({}, Host, lambda host: setattr(host.wide, "low", 5)) == {"wide": {"low": 5, "high": 9}}


def test_a_set_loses_the_right_item_whatever_its_order_was():
    assert sorted(edited({"zones": [3, 1, 2]}, Spec, lambda spec: spec.zones.remove(1))["zones"]) == [2, 3]


@given(st.data(), st.lists(st.integers(0, 50), unique=True, max_size=5))
def test_each_item_keeps_its_own_unknown_fields_however_a_list_is_rearranged(data, numbers):
    raw = [{"number": each, "future": each} for each in numbers]
    kept = data.draw(st.permutations(range(len(raw))))[: data.draw(st.integers(0, len(raw)))]
    changed = data.draw(st.sets(st.integers(0, 4)))
    # The list never gets its old length back, because a new item in the place of an old one counts as its copy.
    added = [{"number": 999, "protocol": "UDP"}] * data.draw(st.sampled_from([0, 6]))

    def edit(spec):
        for index in changed & set(kept):
            spec.ports[index].number += 100
        spec.ports = [Port(999, "UDP") for _ in added] + [spec.ports[index] for index in kept]

    expected = added + [raw[index] | {"number": numbers[index] + 100 * (index in changed)} for index in kept]
    assert edited({"ports": raw}, Spec, edit).get("ports", []) == expected


def test_a_copy_of_a_frozen_item_is_recognised_by_its_name():
    def edit(host):
        host.mounts = [Mount("new"), replace(host.mounts[1], path="/b")]

    raw = {"mounts": [{"name": "a", "future": 1}, {"name": "b", "future": 2}]}
    assert edited(raw, Host, edit)["mounts"] == [{"name": "new", "path": "/"}, {"name": "b", "future": 2, "path": "/b"}]


def test_a_pydantic_model_is_edited_alike():
    def edit(policy):
        policy.rules.reverse()
        policy.rules[0].verb = "put"

    raw = {"rules": [{"verb": "get", "weight": 2, "future": 1}, {"verb": "post", "future": 2}]}
    assert edited(raw, Policy, edit) == {"rules": [{"verb": "put", "future": 2}, raw["rules"][0]]}


@pytest.mark.parametrize("position", [0, 1])
def test_a_sidecar_leaves_the_other_container_as_it_was(position):
    main = {"name": "main", "future": True, "resources": {}}
    raw = {"metadata": {"creationTimestamp": "2026-01-01T00:00:00Z"}, "spec": {"containers": [main], "future": 1}}
    containers = [main]
    containers.insert(position, {"name": "proxy"})

    result = edited(raw, V1Pod, lambda pod: pod.spec.containers.insert(position, V1Container(name="proxy")), as_model)

    assert result == raw | {"spec": {"containers": containers, "future": 1}}
