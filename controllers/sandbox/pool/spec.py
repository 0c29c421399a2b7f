"""The fields of a SandboxPool's spec that decide what its Pods look like."""

from typing import Any

from msgspec import Struct

from controllers.sandbox.fields import dig
from controllers.sandbox.kinds import HASH_LABEL, Json


class PodRecipe(Struct, rename="camel"):
    """It leaves out the fields that are not acted on, so that no value of those can stop a pool."""

    replicas: int
    template: Json = {}
    idle_image: str = ""
    pod_creation_image_policy: str = "IdleImage"
    default_startup_timeout: str = ""
    default_idle_timeout: str = ""
    max_unavailable: Any = None

    @property
    def uses_idle_image(self) -> bool:
        return self.pod_creation_image_policy == "IdleImage" and bool(self.idle_image)


def revision_of(template: object) -> str | None:
    """Return the hash that new Pods get. Without one, no Pod is ever out of date."""
    revision = dig(template, "metadata", "labels", HASH_LABEL)
    return revision if isinstance(revision, str) and revision else None
