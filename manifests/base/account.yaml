apiVersion: v1
kind: ServiceAccount
metadata:
  name: sandbox-controller
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: sandbox-controller
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: sandbox-controller}
subjects:
  - {kind: ServiceAccount, name: sandbox-controller}
