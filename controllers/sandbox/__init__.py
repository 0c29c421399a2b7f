"""Keeps warm Pods for each SandboxEnv, in one SandboxPool for each of its members.

This package exports the kinds, the functions that claim a sandbox, and the functions that render a pool.
`controllers.sandbox.handler` exports the controller.
"""

from controllers.sandbox.env.pull_secret import image_pull_secret_exists
from controllers.sandbox.env.render import (
    Inputs,
    materialize_from_member,
    merge_owned_map_keys,
    owner_reference_for_env,
    render_sandbox_pool,
)
from controllers.sandbox.env.validation import RenderError, validate
from controllers.sandbox.kinds import ENV, POOL, TEMPLATE, crds
from controllers.sandbox.pool.claiming import claim
from controllers.sandbox.pool.sandbox import ClaimError, Sandbox, keep_alive, release

__all__ = [
    "ENV",
    "POOL",
    "TEMPLATE",
    "ClaimError",
    "Inputs",
    "RenderError",
    "Sandbox",
    "claim",
    "crds",
    "image_pull_secret_exists",
    "keep_alive",
    "materialize_from_member",
    "merge_owned_map_keys",
    "owner_reference_for_env",
    "release",
    "render_sandbox_pool",
    "validate",
]
