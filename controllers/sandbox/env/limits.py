"""Limits the size of an env, so that one env cannot use up the memory and the time of the controller."""

import math
from contextlib import suppress
from typing import Any

import msgspec

from controllers.sandbox.env.problems import RENDER_FAILED, Problem
from controllers.sandbox.env.render import Inputs, render_sandbox_pool
from controllers.sandbox.env.spec import is_snapshot, snapshot_hash
from controllers.sandbox.env.validation import RenderError
from controllers.sandbox.fields import dig
from controllers.sandbox.kinds import ENV, Json
from kit import Object

MOST_MEMBERS = 1000
_MEBIBYTE = 2**20
MOST_RENDERED_BYTES = 16 * _MEBIBYTE
_POOL_OVERHEAD_BYTES = 1024  # more than the field names, labels and owner reference that every pool has


def limit_problem(env: Object, template: Object | None, members: list[Json]) -> Problem | None:
    """Return the problem of an env that exceeds a limit. `members` are its local members, which are not rendered."""
    if len(members) > MOST_MEMBERS:
        cause = f"the env has {len(members)} members in this cluster and the limit is {MOST_MEMBERS}"
        advice = "split the env"
    elif _size_bound(env, template, members) <= MOST_RENDERED_BYTES:
        return None
    elif (size := _rendered_size(env, template, members)) > MOST_RENDERED_BYTES:
        cause = (
            f"the env's {len(members)} pools would total {math.ceil(size / _MEBIBYTE)} MiB "
            f"and the limit is {MOST_RENDERED_BYTES // _MEBIBYTE} MiB"
        )
        advice = "use fewer members, smaller overrides or a smaller template"
    else:
        return None
    return Problem(RENDER_FAILED, f"{cause}, so no pool is changed; {advice}")


def _size_bound(env: Object, template: Object | None, members: list[Json]) -> float:
    """Return a size that `_rendered_size` cannot exceed, so that an env far below the limit needs no extra render."""
    try:
        # A pool has the names of its env and its template twice, and every other part of them at most once.
        shared = 2 * _size([env.name, dig(env, "spec", "overrides"), template]) + _POOL_OVERHEAD_BYTES
    except TypeError:  # the template is nested too deeply to be read, which rendering reports
        return math.inf
    return _size(members) + shared * len(members)


def _rendered_size(env: Object, template: Object | None, members: list[Json]) -> int:
    """Estimate the pools' size as JSON: the members, plus the template and the overrides once for each rendered member.

    A snapshot with a hash label counts as rendered, because it is compared with its render.
    """
    shared = _size(dig(env, "spec", "overrides"))
    if template is not None:
        # A pool gets only some parts of a template, so one plain member is rendered to measure them.
        with suppress(RenderError):
            shared += _size(render_sandbox_pool(Inputs(ENV.new(env.name), template, {"name": "any"})))
    return _size(members) + shared * sum(not is_snapshot(each) or bool(snapshot_hash(each)) for each in members)


def _size(value: Any) -> int:
    return len(msgspec.json.encode(value))
