"""What a controller does with each kind, and the RBAC rules that allow just that."""

from collections.abc import Iterable, Mapping
from typing import Any, Literal, NamedTuple, Self

from kit.objects.codec import Json
from kit.objects.models import is_model_class, kind_of
from kit.objects.names import plural_of
from kit.objects.object import Kind, Object
from kit.runtime.facade import core_of

RBAC = "rbac.authorization.k8s.io"
CLUSTER_ROLE = Kind(f"{RBAC}/v1", "ClusterRole")
_VERBS = (
    *("get", "list", "watch", "create", "update", "patch", "delete", "deletecollection"),
    *("approve", "attest", "bind", "escalate", "impersonate", "sign", "use"),  # only the authorizer knows these
)
# A WebSocket's handshake is a GET. Since Kubernetes 1.35, the API server checks `create` as well.
WEBSOCKET_VERBS = ("get", "create")
_POD = Kind("v1", "Pod")


class _Need(NamedTuple):
    kind: Kind
    plural: str | None
    subresource: str | None
    verbs: tuple[str, ...]


class Access:
    """RBAC's `verbs` on a kind. The class methods know which verbs an informer and the client's calls need.

    The plural comes from the controller's own CRDs, or else by English rules. Where that is wrong, give `plural`.
    """

    def __init__(
        self, kind: Kind | type, *verbs: str, subresource: str | None = None, plural: str | None = None
    ) -> None:
        kind = kind_of(kind) if is_model_class(kind) else kind
        if not isinstance(kind, Kind):
            raise TypeError(f"Access takes a Kind, such as Kind('v1', 'ConfigMap'), not {kind!r}")
        if not verbs or any(verb not in _VERBS for verb in verbs):
            raise ValueError(f"Access to {kind} takes one or more of {', '.join(_VERBS)}, not {verbs!r}")
        self._kit_core = [_Need(kind, plural, subresource, verbs)]

    @classmethod
    def informer(cls, kind: Kind | type, *, plural: str | None = None) -> Self:
        """For an informer of the kind, as each kit has of its primary, controlled and watched kinds."""
        return cls(kind, "list", "watch", plural=plural)

    @classmethod
    def apply(
        cls,
        kind: Kind | type,
        *,
        owner: Kind | type | None = None,
        subresource: Literal["status"] | None = None,
        plural: str | None = None,
    ) -> Self:
        """For `Client.apply` with these arguments."""
        access, kind = cls(kind, "get", plural=plural), kind_of(kind)
        core_of(access).append(_Need(kind, plural, subresource, ("patch",) if subresource else ("create", "patch")))
        if owner is not None:
            # The OwnerReferencesPermissionEnforcement plugin asks for these two.
            core_of(access).extend(
                [_Need(kind, None, None, ("delete",)), _Need(kind_of(owner), None, "finalizers", ("update",))]
            )
        return access

    @classmethod
    def exec(cls) -> Self:
        """For `Client.exec`."""
        return cls(_POD, *WEBSOCKET_VERBS, subresource="exec")

    @classmethod
    def logs(cls) -> Self:
        """For `Client.logs` and `Client.follow_logs`."""
        return cls(_POD, "get", subresource="log")

    @classmethod
    def port_forward(cls) -> Self:
        """For `Client.port_forward`."""
        return cls(_POD, *WEBSOCKET_VERBS, subresource="portforward")


def cluster_role(name: str, access: Iterable[Access], *, crds: Iterable[Mapping[str, Any]] = ()) -> Object:
    """With one rule for each resource, and one for the Events that any kit records."""
    needs = [need for each in (*access, Access(Kind("v1", "Event"), "create", "patch")) for need in core_of(each)]
    plurals = {(spec["group"], spec["names"]["kind"]): spec["names"]["plural"] for spec in (it["spec"] for it in crds)}
    plurals |= {(need.kind.group, need.kind.name): need.plural for need in needs if need.plural}
    verbs: dict[tuple[str, str], set[str]] = {}
    for kind, _, subresource, wanted in needs:
        plural = plurals.get((kind.group, kind.name)) or plural_of(kind.name)
        verbs.setdefault((kind.group, f"{plural}/{subresource}" if subresource else plural), set()).update(wanted)
    return CLUSTER_ROLE.new(name, rules=[rule(*place, *verbs[place]) for place in sorted(verbs)])


def rule(group: str, resource: str, *verbs: str) -> Json:
    return {"apiGroups": [group], "resources": [resource], "verbs": sorted(verbs, key=_VERBS.index)}


def binding(role: Object, account: Object) -> Object:
    """Gives a ServiceAccount the rights of a Role or a ClusterRole."""
    return Kind(f"{RBAC}/v1", f"{role.kind.name}Binding").new(
        role.name,
        namespace=role.namespace,
        roleRef={"apiGroup": RBAC, "kind": role.kind.name, "name": role.name},
        subjects=[{"kind": "ServiceAccount", "name": account.name, "namespace": account.namespace}],
    )


def allows(role: Mapping[str, Any], group: str, resource: str, verb: str, name: str = "") -> bool:
    """As the RBAC authorizer reads a Role or a ClusterRole."""
    _, slash, subresource = resource.partition("/")
    asked = {"apiGroups": {group}, "resources": {resource, f"*{slash}{subresource}"}, "verbs": {verb}}
    return any(
        all((values | {"*"}).intersection(each.get(field) or ()) for field, values in asked.items())
        and name in (each.get("resourceNames") or [name])
        for each in role.get("rules") or ()
    )
