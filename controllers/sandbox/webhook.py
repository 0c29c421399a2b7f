"""Admission: refuses an env that cannot render, and tells what a template would break."""

import logging

from controllers.sandbox.fields import DEFAULT_CLUSTER_ID, segments, template_name
from controllers.sandbox.guard import cluster_problem
from controllers.sandbox.kinds import TEMPLATE
from controllers.sandbox.members import plan_member
from controllers.sandbox.problems import Problem, summarise
from controllers.sandbox.sources import Sources
from kit import InformerFactory, Object, PermanentError
from kit.manager import AdmissionRequest
from kit.runtime import ApiError, TransportError

log = logging.getLogger(__name__)

# The API server waits for the answer, and a template may have thousands of envs.
MOST_ENVS = 500
_MOST_WARNINGS = 3
# With this in a missing template's place, what fails would fail with any.
_STAND_IN = TEMPLATE.new("any", spec={"idleImage": " ", "template": {"spec": {"containers": [{"name": "main"}]}}})

_Failures = list[tuple[str, Problem]]


class Admission:
    def __init__(
        self, informers: InformerFactory, *, local_cluster_id: str = DEFAULT_CLUSTER_ID, pull_secret: bool = True
    ) -> None:
        self._client = informers.client
        self._sources = Sources(informers, pull_secret=pull_secret)
        self._cluster_id = local_cluster_id

    def judge_env(self, request: AdmissionRequest) -> None:
        """A fault that the env had before is only a warning, so that it can still be scaled, or mended by steps."""
        env, old = request.object, request.old_object
        if env is None or env.deleting or request.subresource:
            return
        if problem := cluster_problem(env, self._cluster_id, owns_pools=False):
            request.warn(problem.message)
        template = self._sources.templates.get(template_name(env))
        if failures := self._failures(env, template):
            template = self._newest(template_name(env), template)
            failures = self._failures(env, template)
        faults = self._failures(env, _STAND_IN) if template is None else failures
        if faults and old is not None:
            before = set(self._failures(old, self._template_of(old, env, template) or _STAND_IN))
            faults = [each for each in faults if each not in before]
        if faults:
            raise PermanentError(summarise(faults)[0].message)
        for problem in summarise(failures):
            request.warn(problem.message)

    def judge_template(self, request: AdmissionRequest) -> None:
        """It refuses nothing: the envs that would mend the fault may be next in the same `kubectl apply`."""
        template = request.object
        if template is None or template.deleting or request.subresource:
            return
        keys = self._sources.envs.keys_by_index("template", template.name)
        broken = []
        for namespace, _, name in (key.partition("/") for key in keys[:MOST_ENVS]):
            env = self._sources.envs.get(name, namespace=namespace)
            if env is not None and not env.deleting and (failures := self._failures(env, template)):
                broken.append(f"{env} cannot be rendered: {summarise(failures)[0].message}")
        for text in broken[:_MOST_WARNINGS]:
            request.warn(text)
        if len(broken) > _MOST_WARNINGS:
            among = f", among the first {MOST_ENVS} of {len(keys)}" if len(keys) > MOST_ENVS else ""
            request.warn(f"nor can {len(broken) - _MOST_WARNINGS} more{among}; sandbox-controller diff lists all")

    def _failures(self, env: Object, template: Object | None) -> _Failures:
        has_secret = self._sources.has_secret(env)
        members = segments(env).get(self._cluster_id, [])
        problems = ((member["name"], plan_member(env, template, member, has_secret).problem) for member in members)
        return [(name, problem) for name, problem in problems if problem]

    def _template_of(self, old: Object, env: Object, template: Object | None) -> Object | None:
        name = template_name(old)
        return template if name == template_name(env) else self._sources.templates.get(name)

    def _newest(self, name: str, cached: Object | None) -> Object | None:
        """The same `kubectl apply` may have written it a moment ago."""
        try:
            return next(iter(self._client.list(TEMPLATE, field_selector={"metadata.name": name})), None)
        except (ApiError, TransportError) as error:
            log.warning("cannot read SandboxTemplate %s, so the cached one is used: %s", name, error)
            return cached
