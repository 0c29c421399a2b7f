apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: sandbox-controller-lease
rules:
  # RBAC cannot limit create to a name.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
  # The name is --leader-election-id.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [sandbox-controller]
    verbs: [get, list, watch, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: sandbox-controller-lease
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: sandbox-controller-lease}
subjects:
  - {kind: ServiceAccount, name: sandbox-controller}
