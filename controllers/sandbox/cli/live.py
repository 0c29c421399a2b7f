"""The cluster as it would be once the files are applied, before the controller has acted."""

import json

from controllers.sandbox.cli.files import Files
from controllers.sandbox.fields import AGENT_NAME, dig, template_name
from controllers.sandbox.kinds import ENV, LAST_APPLIED_ANNOTATION, POOL, SECRET, TEMPLATE, Json
from controllers.sandbox.preview import State, overlaid
from controllers.sandbox.pull_secret import pull_secret_name
from kit import Client, Kind, Object
from kit.runtime import ForbiddenError

# Beyond this many namespaces, one list of all costs less than a list of each.
_FEW = 20


def after_applying(files: Files, client: Client, *, pull_secret: bool) -> tuple[list[Object], State]:
    """The envs that the files concern, and what their syncs would read."""
    namespaces = {key.partition("/")[0] for key in (*files.envs, *files.secrets)}
    live_envs = _listed(client, ENV, None if files.templates else namespaces)
    envs = [_applied(client, live_envs.pop(key, None), env) for key, env in files.envs.items()]
    envs += [
        env for env in live_envs.values() if template_name(env) in files.templates or _secret(env) in files.secrets
    ]
    # Shown against the live template instead, they would be a wrong answer to what was asked.
    envs = [env for env in envs if not files.has_unreadable_template(env)]

    templates = _listed(client, TEMPLATE, None) if envs else {}
    templates |= {name: _applied(client, templates.get(name), each) for name, each in files.templates.items()}
    namespaces = {env.namespace for env in envs}
    pools = _listed(client, POOL, None if files.templates and len(namespaces) > _FEW else namespaces)
    state = State(templates, set(), pools, lambda pool: client.extract(pool, field_manager=AGENT_NAME))
    if pull_secret:
        state.secrets = files.secrets | _live_secrets(files, client, namespaces, state)
    return envs, state


def _listed(client: Client, kind: Kind, namespaces: set[str] | None) -> dict[str, Object]:
    scopes = [None] if namespaces is None else sorted(namespaces)
    return {each.key: each for namespace in scopes for each in client.list(kind, namespace=namespace)}


def _secret(env: Object) -> str:
    return f"{env.namespace}/{pull_secret_name(env.name)}"


def _live_secrets(files: Files, client: Client, namespaces: set[str], state: State) -> set[str]:
    found: set[str] = set()
    refused = []
    for namespace in sorted(namespaces):
        try:
            found.update(client.list(SECRET, namespace=namespace, metadata_only=True, convert=lambda each: each.key))
        except ForbiddenError:
            refused.append(namespace)
    if refused:
        files.warn(f"Secrets cannot be listed in {', '.join(refused)}; one counts as existing if a pool refers to it")
    for pool in state.pools.values():
        listed = dig(pool, "spec", "template", "spec", "imagePullSecrets")
        if pool.namespace in refused and isinstance(listed, list):
            found.update(f"{pool.namespace}/{dig(each, 'name')}" for each in listed)
    return found


def _applied(client: Client, live: Object | None, given: Object) -> Object:
    """As `kubectl apply` would leave it: what others have added, such as a label from Flux, stays."""
    settable = {name: dict(getattr(given, name)) for name in ("labels", "annotations")}
    if live is None:
        return given.kind.new(given.name, namespace=given.namespace, metadata=settable, spec=given["spec"])
    earlier = _last_applied(live) or client.extract(live, field_manager="kubectl")
    # Where another tool applies it, its manifest is taken to be the whole spec.
    spec = overlaid(live.get("spec") or {}, earlier.get("spec") or live.get("spec"), given["spec"])
    maps = {
        name: overlaid(getattr(live, name), dig(earlier, "metadata", name), each) for name, each in settable.items()
    }
    return live | {"metadata": live.metadata | maps, "spec": spec}


def _last_applied(live: Object) -> Json | None:
    try:
        parsed = json.loads(live.annotations.get(LAST_APPLIED_ANNOTATION, ""))
    except (ValueError, RecursionError):
        return None
    return parsed if isinstance(parsed, dict) else None
