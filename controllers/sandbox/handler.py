"""The public name of the SandboxEnv controller.

`controllers.sandbox` does not export it, so that rendering a pool does not load the client.
"""

from controllers.sandbox.env.controller import env_kit
from controllers.sandbox.settings import DEFAULT_CLUSTER_ID, Settings
from kit import ControllerKit, InformerFactory

__all__ = ["sandbox_kit"]


def sandbox_kit(
    informers: InformerFactory,
    *,
    local_cluster_id: str = DEFAULT_CLUSTER_ID,
    pull_secret: bool = True,
    refresh_snapshots: bool = False,
) -> ControllerKit:
    """Build the SandboxEnv controller, ready to `run`. The options mean what the command's flags mean."""
    return env_kit(informers, Settings(local_cluster_id, pull_secret, refresh_snapshots))
