# Every right that sandbox-controller uses, apart from those on its Lease.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: sandbox-controller
rules:
  - apiGroups: [agents.navix.sh]
    resources: [sandboxtemplates, sandboxenvs, sandboxpools]
    verbs: [list, watch]
  - apiGroups: [agents.navix.sh]
    resources: [sandboxpools]
    verbs: [get, create, patch, delete]
  - apiGroups: [agents.navix.sh]
    resources: [sandboxenvs/status]
    verbs: [patch]
  # An owner reference with blockOwnerDeletion needs this.
  - apiGroups: [agents.navix.sh]
    resources: [sandboxenvs/finalizers]
    verbs: [update]
  - apiGroups: [""]
    resources: [events]
    verbs: [create, patch]
  # The controller asks only for metadata, but this right can read every Secret. With --no-pull-secret, remove it.
  - apiGroups: [""]
    resources: [secrets]
    verbs: [list, watch]
