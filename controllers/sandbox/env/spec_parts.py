"""Walks the parts of an env or a template together with their paths, so that a message can say where a field is."""

from collections.abc import Iterator
from typing import NamedTuple

from controllers.sandbox.fields import dig
from controllers.sandbox.kinds import Json

FieldPath = tuple[str | int, ...]


class Part(NamedTuple):
    """A map within an object. `noun` says what it is, such as "member" or "group"."""

    value: Json
    path: FieldPath
    noun: str = ""

    @property
    def name(self) -> str:
        return str(self.value.get("name", ""))

    def items(self, noun: str, *steps: str) -> Iterator["Part"]:
        """Yield each item of the list at `steps`."""
        for index, item in enumerate(dig(self.value, *steps) or ()):
            yield Part(item, (*self.path, *steps, index), noun)


def env_spec(env: Json) -> Part:
    return Part(env.get("spec") or {}, ("spec",), "spec")


def members_of(env: Json, cluster_id: str) -> Iterator[Part]:
    for segment in env_spec(env).items("segment", "clusters"):
        if segment.value["clusterID"] == cluster_id:
            yield from segment.items("member", "members")


def groups_of(env: Json) -> Iterator[Part]:
    return env_spec(env).items("group", "autoscaling", "groups")
