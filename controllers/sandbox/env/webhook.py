"""The admission webhooks. They deny an env that cannot be rendered, and warn if a template would break envs."""

import logging

from controllers.sandbox.env.caches import RenderCaches
from controllers.sandbox.env.cluster_id_check import cluster_problem
from controllers.sandbox.env.field_checks import field_warnings, invalid_max_unavailable
from controllers.sandbox.env.limits import limit_problem
from controllers.sandbox.env.planning import plan_member
from controllers.sandbox.env.problems import WHOLE_ENV, Problem, override_of, some, summarise
from controllers.sandbox.env.spec import segments, template_name
from controllers.sandbox.fields import dig
from controllers.sandbox.kinds import TEMPLATE
from controllers.sandbox.settings import Settings
from kit import Client, InformerFactory, Object, PermanentError
from kit.manager import AdmissionRequest
from kit.runtime import ApiError, TransportError

log = logging.getLogger(__name__)

# Seconds allowed for one API request, or for checking all the envs of a template. The limit is short because the API
# server is waiting for the webhook's response.
PATIENCE = 2
_MOST_WARNINGS = 3
# This template is used when the env's own is missing. A member that fails with it would fail with any template.
_STAND_IN = TEMPLATE.new("any", spec={"idleImage": " ", "template": {"spec": {"containers": [{"name": "main"}]}}})

_Failures = list[tuple[str, Problem]]


class Admission:
    def __init__(self, informers: InformerFactory, settings: Settings) -> None:
        self._client = Client(informers.client.transport, clock=informers.client.clock, timeout=PATIENCE)
        self._settings = settings
        self._caches = RenderCaches(informers, pull_secret=settings.pull_secret)

    def judge_env(self, request: AdmissionRequest) -> None:
        """Deny an env that has a member that cannot be rendered, and warn of fields that have no effect.

        A member that already failed before this update only causes a warning, so that the env can still be scaled, or
        fixed one step at a time.
        """
        env, old = request.object, request.old_object
        if env is None or env.deleting or request.subresource:
            return
        if problem := cluster_problem(env, self._settings.cluster_id, owns_pools=lambda: False):
            request.warn(problem.message)
        template = self._caches.templates.get(template_name(env))
        failures = self._failures(env, template)
        if failures and _version(newest := self._newest(template_name(env), template)) != _version(template):
            template, failures = newest, self._failures(env, newest)
        faults = self._failures(env, _STAND_IN) if template is None else failures
        if faults and old is not None:
            before = dict(self._failures(old, self._template_of(old, env, template) or _STAND_IN))
            faults = [(name, problem) for name, problem in faults if name not in before or _is_new(problem, old, env)]
        if faults:
            raise PermanentError(summarise(faults)[0].message)
        for problem in summarise(failures):
            request.warn(problem.message)
        self._judge_max_unavailable(request, env, old)
        for warning in field_warnings(env, self._settings):
            request.warn(warning.message)

    def judge_template(self, request: AdmissionRequest) -> None:
        """Warn about the envs that the template would break, and of its fields that have no effect.

        A template is never denied, because the same `kubectl apply` may go on to fix those envs.
        """
        template, old = request.object, request.old_object
        if template is None or template.deleting or request.subresource:
            return
        keys = self._caches.envs.keys_by_index("template", template.name)
        broken, give_up_at = [], self._client.clock.monotonic() + PATIENCE
        for number, (namespace, _, name) in enumerate(key.partition("/") for key in keys):
            if self._client.clock.monotonic() > give_up_at:
                request.warn(f"only {number} of its {len(keys)} envs were checked; sandbox-controller diff checks all")
                break
            env = self._caches.envs.get(name, namespace=namespace)
            if env is not None and not env.deleting and (failures := self._failures(env, template)):
                before = set(self._failures(env, old or _STAND_IN))
                if caused := [each for each in failures if each not in before]:
                    broken.append(f"{env} cannot be rendered: {summarise(caused)[0].message}")
        for text in broken[:_MOST_WARNINGS]:
            request.warn(text)
        if len(broken) > _MOST_WARNINGS:
            request.warn(f"nor can {len(broken) - _MOST_WARNINGS} more; sandbox-controller diff lists all")
        for warning in field_warnings(template, self._settings):
            request.warn(warning.message)

    def _judge_max_unavailable(self, request: AdmissionRequest, env: Object, old: Object | None) -> None:
        """Deny an invalid value that is new. One that is already stored only causes a warning."""
        invalid = [each.message for each in invalid_max_unavailable(env, self._settings.cluster_id)]
        stored = {each.message for each in invalid_max_unavailable(old or {}, self._settings.cluster_id)}
        if new := [message for message in invalid if message not in stored]:
            raise PermanentError(some(new, "; "))
        if invalid:
            request.warn(some(invalid, "; "))

    def _failures(self, env: Object, template: Object | None) -> _Failures:
        has_secret = self._caches.has_secret(env)
        members = segments(env).get(self._settings.cluster_id, [])
        if problem := limit_problem(env, template, members):
            return [(WHOLE_ENV, problem)]
        refresh = self._settings.refresh_snapshots
        plans = (plan_member(env, template, each, has_secret, refresh_snapshots=refresh) for each in members)
        return [(member["name"], plan.problem) for member, plan in zip(members, plans, strict=True) if plan.problem]

    def _template_of(self, old: Object, env: Object, template: Object | None) -> Object | None:
        name = template_name(old)
        return template if name == template_name(env) else self._caches.templates.get(name)

    def _newest(self, name: str, cached: Object | None) -> Object | None:
        """Read the template from the API server, because the same `kubectl apply` may have just written it."""
        try:
            return next(iter(self._client.list(TEMPLATE, field_selector={"metadata.name": name})), None)
        except (ApiError, TransportError) as error:
            log.warning("cannot read SandboxTemplate %s, so the cached one is used: %s", name, error)
            return cached


def _version(template: Object | None) -> str | None:
    return None if template is None else template.resource_version


def _is_new(problem: Problem, old: Object, env: Object) -> bool:
    """Return whether this update caused the problem of a member that was already failing.

    Rendering reports only a member's first problem, so a different problem may have been there all along. It counts as
    new only if the update changed the override that it is about.
    """
    name = override_of(problem)
    return name is not None and dig(old, "spec", "overrides", name) != dig(env, "spec", "overrides", name)
