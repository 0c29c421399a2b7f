"""Admission: refuses an env that cannot render, and tells what a template would break."""

import logging

from controllers.sandbox.env.caches import RenderCaches
from controllers.sandbox.env.cluster_id_check import cluster_problem
from controllers.sandbox.env.planning import plan_member
from controllers.sandbox.env.problems import Problem, override_of, summarise
from controllers.sandbox.env.spec import DEFAULT_CLUSTER_ID, segments, template_name
from controllers.sandbox.fields import dig
from controllers.sandbox.kinds import TEMPLATE
from kit import Client, InformerFactory, Object, PermanentError
from kit.manager import AdmissionRequest
from kit.runtime import ApiError, TransportError

log = logging.getLogger(__name__)

# In seconds, for a request of our own or for a template's envs. The API server is waiting for the answer.
PATIENCE = 2
_MOST_WARNINGS = 3
# With this in a missing template's place, what fails would fail with any.
_STAND_IN = TEMPLATE.new("any", spec={"idleImage": " ", "template": {"spec": {"containers": [{"name": "main"}]}}})

_Failures = list[tuple[str, Problem]]


class Admission:
    def __init__(
        self, informers: InformerFactory, *, local_cluster_id: str = DEFAULT_CLUSTER_ID, pull_secret: bool = True
    ) -> None:
        self._client = Client(informers.client.transport, clock=informers.client.clock, timeout=PATIENCE)
        self._caches = RenderCaches(informers, pull_secret=pull_secret)
        self._cluster_id = local_cluster_id

    def judge_env(self, request: AdmissionRequest) -> None:
        """A member that failed before is only a warning, so that the env can still be scaled, or mended by steps."""
        env, old = request.object, request.old_object
        if env is None or env.deleting or request.subresource:
            return
        if problem := cluster_problem(env, self._cluster_id, owns_pools=False):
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

    def judge_template(self, request: AdmissionRequest) -> None:
        """It refuses nothing: the envs that would mend the fault may be next in the same `kubectl apply`."""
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

    def _failures(self, env: Object, template: Object | None) -> _Failures:
        has_secret = self._caches.has_secret(env)
        members = segments(env).get(self._cluster_id, [])
        problems = ((member["name"], plan_member(env, template, member, has_secret).problem) for member in members)
        return [(name, problem) for name, problem in problems if problem]

    def _template_of(self, old: Object, env: Object, template: Object | None) -> Object | None:
        name = template_name(old)
        return template if name == template_name(env) else self._caches.templates.get(name)

    def _newest(self, name: str, cached: Object | None) -> Object | None:
        """The same `kubectl apply` may have written it a moment ago."""
        try:
            return next(iter(self._client.list(TEMPLATE, field_selector={"metadata.name": name})), None)
        except (ApiError, TransportError) as error:
            log.warning("cannot read SandboxTemplate %s, so the cached one is used: %s", name, error)
            return cached


def _version(template: Object | None) -> str | None:
    return None if template is None else template.resource_version


def _is_new(problem: Problem, old: Object, env: Object) -> bool:
    """Only a member's first fault is known. A later one may have been there all along, unless its field is new."""
    name = override_of(problem)
    return name is not None and dig(old, "spec", "overrides", name) != dig(env, "spec", "overrides", name)
