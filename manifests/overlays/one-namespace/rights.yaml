apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: sandbox-controller
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: sandbox-controller}
subjects:
  - {kind: ServiceAccount, name: sandbox-controller}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: sandbox-controller-templates
rules:
  - apiGroups: [agents.navix.sh]
    resources: [sandboxtemplates]
    verbs: [list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: sandbox-controller-templates.namespace
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: sandbox-controller-templates}
subjects:
  - {kind: ServiceAccount, name: sandbox-controller}
