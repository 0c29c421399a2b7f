# What the operator needs, apart from a Lease.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: postgres-operator
rules:
  - apiGroups: [postgres.example.com]
    resources: [postgresroles, postgresdatabases]
    verbs: [get, list, watch, patch]
  - apiGroups: [postgres.example.com]
    resources: [postgresroles/status, postgresdatabases/status, postgresdatabases/finalizers]
    verbs: [update]
  # Setting an owner reference needs delete.
  - apiGroups: [""]
    resources: [secrets]
    verbs: [get, create, patch, delete]
  - apiGroups: [""]
    resources: [events]
    verbs: [create, patch]
