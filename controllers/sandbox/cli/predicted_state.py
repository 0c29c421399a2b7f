"""Predicts the state of the cluster after the files are applied and before the controller reacts."""

import json
from typing import Any

from controllers.sandbox.cli.files import Files
from controllers.sandbox.env.preview import State, secret_key, settable, with_settable
from controllers.sandbox.env.spec import template_name
from controllers.sandbox.fields import dig
from controllers.sandbox.kinds import AGENT_NAME, ENV, LAST_APPLIED_ANNOTATION, POOL, SECRET, TEMPLATE, Json, schemas
from kit import Client, Kind, Object
from kit.runtime import ForbiddenError

# With more namespaces than this, one list across all namespaces costs less than one list for each.
_FEW = 20


def after_applying(files: Files, client: Client, *, pull_secret: bool) -> tuple[list[Object], State]:
    """Return the envs that the files affect, and the objects that their syncs would read."""
    namespaces = {key.partition("/")[0] for key in (*files.envs, *files.secrets)}
    live_envs = _listed(client, ENV, None if files.templates else namespaces)
    envs = [_applied(client, files, live_envs.pop(key, None), env) for key, env in files.envs.items()]
    envs += [
        env for env in live_envs.values() if template_name(env) in files.templates or secret_key(env) in files.secrets
    ]
    # Skip envs whose template in the files is unreadable. A diff against the live template would be misleading.
    envs = [env for env in envs if not files.has_unreadable_template(env)]

    templates = _listed(client, TEMPLATE, None) if envs else {}
    templates |= {name: _applied(client, files, templates.get(name), each) for name, each in files.templates.items()}
    namespaces = {env.namespace for env in envs}
    pools = _listed(client, POOL, None if files.templates and len(namespaces) > _FEW else namespaces)
    state = State(templates, set(), pools, lambda pool: client.extract(pool, field_manager=AGENT_NAME))
    if pull_secret:
        state.secrets = files.secrets | _live_secrets(files, client, namespaces, state)
    return envs, state


def _listed(client: Client, kind: Kind, namespaces: set[str] | None) -> dict[str, Object]:
    scopes = [None] if namespaces is None else sorted(namespaces)
    return {each.key: each for namespace in scopes for each in client.list(kind, namespace=namespace)}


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


def _applied(client: Client, files: Files, live: Object | None, given: Object) -> Object:
    """Return the object as `kubectl apply` would leave it.

    The apply is server-side or client-side, whichever was last used for the live object.
    """
    if live is None:
        return with_settable(given.kind.new(given.name, namespace=given.namespace), settable(given))
    schema, stored, now = schemas()[given.kind.name], settable(live), settable(files.as_written(given))
    last, owned = _last_applied(live), settable(client.extract(live, field_manager="kubectl"))
    if owned["spec"]:
        return with_settable(live, schema.after_apply(stored, owned, now))
    writers = {
        each.get("manager", "")
        for each in live.metadata.get("managedFields", ())
        if "f:spec" in each.get("fieldsV1", ())
    }
    if last is None and not all(each.startswith("kubectl") for each in writers):
        # Another tool applies this object, so assume that its manifest held the whole spec.
        last = {"spec": live.get("spec")}
    earlier = settable(last or {})
    # kubectl always sets an annotation, so the map is always present.
    now["metadata"].setdefault("annotations", {})
    return with_settable(live, schema.with_defaults(_patched(stored, earlier, now)))


def _patched(live: Json, earlier: Any, now: Json) -> Json:
    """Return the result of a client-side apply.

    A field is removed whole if it is in `earlier` and not in `now`, or if it is null in `now`. Lists are replaced.
    """
    earlier = earlier if isinstance(earlier, dict) else {}
    result = {name: value for name, value in live.items() if name not in earlier and name not in now}
    for name, value in now.items():
        if isinstance(value, dict):
            result[name] = _patched(live[name] if isinstance(live.get(name), dict) else {}, earlier.get(name), value)
        elif value is not None:
            result[name] = value
    return result


def _last_applied(live: Object) -> Json | None:
    try:
        parsed = json.loads(live.annotations.get(LAST_APPLIED_ANNOTATION, ""))
    except (ValueError, RecursionError):
        return None
    return parsed if isinstance(parsed, dict) else None
