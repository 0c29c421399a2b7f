"""The stand-in for the StatefulSet controller."""

from kit.objects import Object
from kit.objects.codec import Json
from kit.objects.owners import owner_reference
from kit.testing.workloads.changes import Change, Creation, Edit, Removal, status_change, without_zeros
from kit.testing.workloads.pod_states import has_ended, is_available, is_ready
from kit.testing.workloads.templates import (
    adopt_or_release,
    new_pod,
    replicas_of,
    spec_of,
    status_of,
    template_hash,
    template_of,
)
from kit.testing.workloads.view import ClusterView

REVISION_LABEL = "controller-revision-hash"
_CLAIM = "PersistentVolumeClaim"


def sync_stateful_set(view: ClusterView, stateful_set: Object) -> Change | None:
    if adoption := adopt_or_release(view, stateful_set, "Pod", prefix=f"{stateful_set.name}-"):
        return adoption
    sync = _StatefulSetSync(view, stateful_set)
    return (None if stateful_set.deleting else sync.next_change()) or status_change(stateful_set, sync.status())


def ordinals_of(stateful_set: Object) -> range:
    start = (spec_of(stateful_set).get("ordinals") or {}).get("start", 0)
    return range(start, start + replicas_of(stateful_set))


def claim_templates(stateful_set: Object, ordinal: int) -> dict[str, Json]:
    """By the names of the claims of the Pod with this ordinal."""
    templates, suffix = spec_of(stateful_set).get("volumeClaimTemplates") or (), f"{stateful_set.name}-{ordinal}"
    return {f"{(each.get('metadata') or {}).get('name')}-{suffix}": each for each in templates}


class _StatefulSetSync:
    def __init__(self, view: ClusterView, stateful_set: Object) -> None:
        self._view = view
        self._set = stateful_set
        self._spec = spec = spec_of(stateful_set)
        self._name, self._namespace = stateful_set.name, stateful_set.namespace
        self._ordinals = ordinals_of(stateful_set)
        strategy = spec.get("updateStrategy") or {}
        self._rolls = strategy.get("type") != "OnDelete"
        self._first_updated = self._ordinals.start + (strategy.get("rollingUpdate") or {}).get("partition", 0)
        self._is_ordered = spec.get("podManagementPolicy") != "Parallel"
        self._pods: dict[int, Object] = {}
        for pod in view.controlled("Pod", self._namespace, stateful_set.uid):
            if (ordinal := pod.name.rpartition("-")[2]).isdecimal():
                self._pods[int(ordinal)] = pod
        self._update = f"{self._name}-{template_hash(template_of(stateful_set))}"
        self._templates = view.memory()  # by revision, in place of ControllerRevisions
        self._templates[self._update] = template_of(stateful_set)
        current = status_of(stateful_set).get("currentRevision")
        self._current = current if current in self._templates else self._update

    def next_change(self) -> Change | None:
        change: Change | None
        if change := self._follow_retention_policy():
            return change
        for ordinal in self._ordinals:
            if change := self._keep(ordinal):
                return change
            # This wait is why a Pod that never becomes ready is not replaced when the template is restored.
            if self._is_ordered and not self._is_healthy(ordinal):
                return None
        condemned = sorted((each for each in self._pods if each not in self._ordinals), reverse=True)
        for ordinal in condemned:
            if self._is_ordered:
                first_unhealthy = min((each for each in condemned if not self._is_healthy(each)), default=None)
                may_go = self._is_healthy(ordinal) or ordinal == first_unhealthy
                return self._delete(ordinal) if may_go else None
            if change := self._delete(ordinal):
                return change
        return self._roll() if self._rolls else None

    def status(self) -> Json:
        pods, wanted = self._pods.values(), len(self._ordinals)
        revisions = [pod.labels.get(REVISION_LABEL) for pod in pods if not pod.deleting]
        ready, updated = sum(map(is_ready, pods)), revisions.count(self._update)
        current = self._update if self._rolls and min(ready, updated) >= wanted else self._current
        return {
            "observedGeneration": self._set.generation,
            "replicas": len(pods),
            "availableReplicas": sum(is_available(self._view, pod, self._set) for pod in pods),
            "currentRevision": current,
            "updateRevision": self._update,
            "collisionCount": 0,
        } | without_zeros(readyReplicas=ready, currentReplicas=revisions.count(current), updatedReplicas=updated)

    def _keep(self, ordinal: int) -> Change | None:
        """Make this Pod and its claims exist."""
        pod = self._pods.get(ordinal)
        if pod is not None and has_ended(pod):
            return self._delete(ordinal)
        if pod is not None and (pod.deleting or status_of(pod).get("phase") == "Running"):
            return None
        for name, template in claim_templates(self._set, ordinal).items():
            if (claim := self._view.find(_CLAIM, self._namespace, name)) is None:
                return Creation(self._new_claim(name, template, ordinal))
            if claim.deleting:
                return None
        if pod is None and self._view.find("Pod", self._namespace, f"{self._name}-{ordinal}") is None:
            return Creation(self._new_pod(ordinal))
        return None

    def _roll(self) -> Change | None:
        for ordinal in reversed(range(self._first_updated, self._ordinals.stop)):
            if ordinal in self._pods and self._pods[ordinal].labels.get(REVISION_LABEL) != self._update:
                return self._delete(ordinal)
            if not self._is_healthy(ordinal):
                break
        return None

    def _is_healthy(self, ordinal: int) -> bool:
        pod = self._pods.get(ordinal)
        return pod is not None and not pod.deleting and is_available(self._view, pod, self._set)

    def _delete(self, ordinal: int) -> Removal | None:
        return None if self._pods[ordinal].deleting else Removal(self._pods[ordinal])

    def _new_pod(self, ordinal: int) -> Object:
        revision = self._current if ordinal < self._first_updated else self._update
        name, template = f"{self._name}-{ordinal}", self._templates[revision]
        volumes = [
            {"name": Object(each).name, "persistentVolumeClaim": {"claimName": claim}}
            for claim, each in claim_templates(self._set, ordinal).items()
        ]
        taken = {each["name"] for each in volumes}
        volumes += [each for each in spec_of(template).get("volumes") or () if each["name"] not in taken]
        labels = {
            REVISION_LABEL: revision,
            "statefulset.kubernetes.io/pod-name": name,
            "apps.kubernetes.io/pod-index": str(ordinal),
        }
        spec = without_zeros(hostname=name, subdomain=self._spec.get("serviceName"), volumes=volumes)
        return new_pod(self._view, self._set, template, labels, name=name, **spec)

    def _new_claim(self, name: str, template: Json, ordinal: int) -> Object:
        given = Object(template)
        metadata = without_zeros(
            name=name,
            namespace=self._namespace,
            labels={**given.labels, **((self._spec.get("selector") or {}).get("matchLabels") or {})},
            annotations=dict(given.annotations),
            finalizers=given.metadata.get("finalizers"),
            ownerReferences=self._claim_owners(ordinal),
        )
        return Object(apiVersion="v1", kind=_CLAIM, metadata=metadata, spec=spec_of(template))

    def _claim_owners(self, ordinal: int) -> list[Json]:
        """The retention policy works through owner references: the garbage collector deletes the claim."""
        policy = self._spec.get("persistentVolumeClaimRetentionPolicy") or {}
        if policy.get("whenScaled") == "Delete" and ordinal not in self._ordinals:
            return [owner_reference(self._pods[ordinal])]
        return [owner_reference(self._set)] if policy.get("whenDeleted") == "Delete" else []

    def _follow_retention_policy(self) -> Edit | None:
        for ordinal, pod in self._pods.items():
            for name in claim_templates(self._set, ordinal):
                if (claim := self._view.find(_CLAIM, self._namespace, name)) is None:
                    continue
                references = claim.owner_references
                others = [each for each in references if each["uid"] not in (self._set.uid, pod.uid)]
                has_other_controller = any(each.get("controller") for each in others)
                wanted = others if has_other_controller else others + self._claim_owners(ordinal)
                if len(wanted) != len(references) or any(each not in references for each in wanted):
                    return Edit(claim, {"ownerReferences": wanted})
        return None
