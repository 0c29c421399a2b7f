"""The public names of the SandboxEnv controller and the pool controller.

`controllers.sandbox` does not export them, so that rendering a pool does not load the client.
"""

from controllers.sandbox.env.controller import env_kit
from controllers.sandbox.pool.controller import pool_operator
from controllers.sandbox.settings import DEFAULT_CLUSTER_ID, Settings
from kit import ControllerKit, InformerFactory

__all__ = ["pool_operator", "sandbox_kit"]


def sandbox_kit(
    informers: InformerFactory,
    *,
    local_cluster_id: str = DEFAULT_CLUSTER_ID,
    pull_secret: bool = True,
    refresh_snapshots: bool = False,
    report_availability: bool = False,
) -> ControllerKit:
    """Build the SandboxEnv controller, ready to `run`. The options mean what the command's flags mean.

    `report_availability` gives each env the condition `SandboxAvailable`. `--run-pools` sets it, and also runs
    `pool_operator()`.
    """
    # The caches stay whole, because a program may read them through the kit's handler.
    return env_kit(
        informers,
        Settings(local_cluster_id, pull_secret, refresh_snapshots, run_pools=report_availability),
        sharded=False,
    )
