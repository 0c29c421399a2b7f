apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: sandbox-controller-webhook, namespace: sandbox-system}
rules:
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [sandbox-controller-webhook-cert]
    verbs: [get, list, watch, create, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: sandbox-controller-webhook, namespace: sandbox-system}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: sandbox-controller-webhook}
subjects:
  - {kind: ServiceAccount, name: sandbox-controller, namespace: sandbox-system}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: sandbox-controller-webhook}
rules:
  - apiGroups: [admissionregistration.k8s.io]
    resources: [validatingwebhookconfigurations]
    resourceNames: [sandbox-controller]
    verbs: [get, list, watch, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: sandbox-controller-webhook}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: sandbox-controller-webhook}
subjects:
  - {kind: ServiceAccount, name: sandbox-controller, namespace: sandbox-system}
