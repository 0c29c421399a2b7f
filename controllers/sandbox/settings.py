"""The flags that decide what becomes of an env. The controller, the webhook, `render` and `diff` share them."""

from dataclasses import dataclass

DEFAULT_CLUSTER_ID = "local"


@dataclass(frozen=True)
class Settings:
    cluster_id: str = DEFAULT_CLUSTER_ID
    pull_secret: bool = True
    refresh_snapshots: bool = False
    run_pools: bool = False
