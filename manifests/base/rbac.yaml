apiVersion: v1
kind: ServiceAccount
metadata:
  name: sandbox-controller
  namespace: sandbox-system
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: sandbox-controller
rules:
- apiGroups:
  - ""
  resources:
  - events
  verbs:
  - create
  - patch
- apiGroups:
  - ""
  resources:
  - secrets
  verbs:
  - list
  - watch
- apiGroups:
  - agents.navix.sh
  resources:
  - sandboxenvs
  verbs:
  - list
  - watch
- apiGroups:
  - agents.navix.sh
  resources:
  - sandboxenvs/finalizers
  verbs:
  - update
- apiGroups:
  - agents.navix.sh
  resources:
  - sandboxenvs/status
  verbs:
  - patch
- apiGroups:
  - agents.navix.sh
  resources:
  - sandboxpools
  verbs:
  - get
  - list
  - watch
  - create
  - patch
  - delete
- apiGroups:
  - agents.navix.sh
  resources:
  - sandboxtemplates
  verbs:
  - list
  - watch
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: sandbox-controller
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: sandbox-controller
subjects:
- kind: ServiceAccount
  name: sandbox-controller
  namespace: sandbox-system
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: sandbox-controller-lease
  namespace: sandbox-system
rules:
- apiGroups:
  - coordination.k8s.io
  resources:
  - leases
  verbs:
  - create
- apiGroups:
  - coordination.k8s.io
  resources:
  - leases
  verbs:
  - get
  - list
  - watch
  - update
  resourceNames:
  - sandbox-controller
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: sandbox-controller-lease
  namespace: sandbox-system
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: sandbox-controller-lease
subjects:
- kind: ServiceAccount
  name: sandbox-controller
  namespace: sandbox-system
