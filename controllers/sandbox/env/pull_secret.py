"""Adds an env's image pull Secret to its pools. Only the Secret's existence matters, so its data is never fetched."""

import logging
from typing import TYPE_CHECKING

from controllers.sandbox.fields import dig, map_at
from controllers.sandbox.kinds import SECRET, Json

if TYPE_CHECKING:
    from kit import Client
    from kit.informers import Lister

log = logging.getLogger(__name__)

PREFIX = "ips-"


def pull_secret_name(env_name: str) -> str:
    return PREFIX + env_name


def is_stamped(spec: Json, env_name: str) -> bool:
    """Return whether the Pod template's `imagePullSecrets` lists the env's Secret."""
    listed = dig(spec, "template", "spec", "imagePullSecrets")
    return isinstance(listed, list) and any(dig(entry, "name") == pull_secret_name(env_name) for entry in listed)


def stamp(spec: Json, env_name: str, exists: bool) -> None:
    """Add the Secret to the Pod template's `imagePullSecrets` if the Secret exists, and remove it otherwise."""
    name = pull_secret_name(env_name)
    listed = dig(spec, "template", "spec", "imagePullSecrets") or []
    if spec.get("template") is None or not isinstance(listed, list):
        return
    if exists == is_stamped(spec, env_name) or (pod := map_at(spec, "template", "spec")) is None:
        return
    others = [entry for entry in listed if dig(entry, "name") != name]
    pod["imagePullSecrets"] = [*others, {"name": name}] if exists else others
    if not pod["imagePullSecrets"]:
        del pod["imagePullSecrets"]


def image_pull_secret_exists(reader: "Client | Lister", namespace: str, name: str) -> bool:
    """Return whether the Secret exists.

    If the lookup fails, log the error and return `False`, so that no pool refers to a Secret that may be missing.
    """
    # Imported here so that rendering does not load the client.
    from kit.informers import Lister

    if not name:
        return False
    try:
        if isinstance(reader, Lister):
            return reader.get(name, namespace=namespace) is not None
        # Listing only metadata keeps the Secret's data out of this process, and needs only the informer's RBAC rule.
        selector = {"metadata.name": name}
        return bool(reader.list(SECRET, namespace=namespace, field_selector=selector, metadata_only=True))
    except Exception as error:
        log.warning("cannot tell whether Secret %s/%s exists, so it is not used: %s", namespace, name, error)
        return False
