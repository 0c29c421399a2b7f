"""The informer caches that rendering reads. The controller and the webhook share them."""

from controllers.sandbox.env.pull_secret import image_pull_secret_exists, pull_secret_name
from controllers.sandbox.env.spec import template_name
from controllers.sandbox.kinds import ENV, SECRET, TEMPLATE, Json
from kit import InformerFactory, Object


class RenderCaches:
    """The informers of envs, templates and Secrets.

    If `pull_secret` is false, Secrets are not watched, and each env is treated as having no image pull Secret.
    """

    def __init__(self, informers: InformerFactory, *, pull_secret: bool, sharded: bool = False) -> None:
        self.envs = informers.informer(ENV, sharded=sharded)
        self.templates = informers.informer(TEMPLATE)
        self.secrets = informers.informer(SECRET, metadata_only=True, transform=_name_only) if pull_secret else None
        self.envs.add_index("template", template_name)

    def has_secret(self, env: Object) -> bool:
        name = pull_secret_name(env.name)
        return self.secrets is not None and image_pull_secret_exists(self.secrets, env.namespace, name)


def _name_only(secret: Object) -> Json:
    """Cache only the Secret's identity. Even annotations are dropped, as `kubectl apply` copies the data into one."""
    return {}
