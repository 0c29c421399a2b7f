"""The checks that only `render`, `diff` and the webhook make.

The controller does not make them, because an env that is already stored must go on syncing.
"""

import itertools
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from controllers.sandbox.env.problems import some
from controllers.sandbox.env.schemaless_fields import schemaless_problems
from controllers.sandbox.env.spec_parts import FieldPath, Part, env_spec, members_of
from controllers.sandbox.env.unused_fields import UnusedField, unused_in_env, unused_in_template
from controllers.sandbox.fields import dig
from controllers.sandbox.kinds import TEMPLATE, Json
from controllers.sandbox.max_unavailable import pods_allowed
from controllers.sandbox.settings import Settings
from kit import Object
from kit.objects import path_text
from kit.runtime import shortened

# Once a request's warnings exceed 4,096 characters in all, the API server cuts each to 256 and drops the later ones.
_MOST_TYPOS = 5
_PATH_LENGTH = 100
_NAME_LENGTH = 40


class Finding(NamedTuple):
    """A message, and the path of the first field that it is about."""

    path: FieldPath
    message: str


def field_warnings(obj: Object, settings: Settings) -> list[Finding]:
    """Return the warnings for an env or a template: misspelt fields, and fields that are set but have no effect."""
    if obj["kind"] == TEMPLATE.name:
        return _grouped(unused_in_template(obj, settings))
    return _typos(obj, settings.cluster_id) + _grouped(unused_in_env(obj, settings))


def invalid_max_unavailable(env: Json, cluster_id: str) -> Iterator[Finding]:
    """Yield each invalid `maxUnavailable`. A message names the member and the value, so equal ones mean no change."""
    strategy = ("updateStrategy", "maxUnavailable")
    places: list[tuple[Part, tuple[str, ...]]] = [(env_spec(env), ("overrides", *strategy))]
    for member in members_of(env, cluster_id):
        places += [(member, ("config", *strategy)), (member, ("spec", "maxUnavailable"))]
    for part, steps in places:
        try:
            if (value := dig(part.value, *steps)) is not None:
                pods_allowed(value, 0)
        except ValueError as error:
            member_name = f'member "{part.name}": ' if part.noun == "member" else ""
            yield Finding((*part.path, *steps), f"{member_name}{path_text(steps)}: {error}")


def _typos(env: Json, cluster_id: str) -> list[Finding]:
    problems = schemaless_problems(env, cluster_id)
    found = [
        Finding(path, f"{shortened(path_text(path), _PATH_LENGTH)}: {cause}")
        for path, cause in itertools.islice(problems, _MOST_TYPOS)
    ]
    if rest := [path for path, _ in problems]:
        found.append(Finding(rest[0], f"{len(rest)} more fields are unknown or have a wrong type"))
    return found


def _grouped(fields: Iterable[UnusedField]) -> list[Finding]:
    """Return one warning for each reason and each kind of owner, however many members an env has."""
    groups: dict[tuple[str, str], list[UnusedField]] = {}
    for each in fields:
        groups.setdefault((each.reason, each.owner.noun), []).append(each)
    return [Finding((*group[0].part.path, *group[0].steps), _sentence(group)) for group in groups.values()]


def _sentence(group: list[UnusedField]) -> str:
    fields = list(dict.fromkeys(path_text(each.steps) for each in group))
    names = [f'"{shortened(name, _NAME_LENGTH)}"' for name in dict.fromkeys(each.owner.name for each in group)]
    owners = f"{group[0].owner.noun}{'s' * (len(names) > 1)} {some(names, ', ')}: " if group[0].owner.name else ""
    return f"{owners}{', '.join(fields)} {'have' if len(fields) > 1 else 'has'} no effect: {group[0].reason}"
