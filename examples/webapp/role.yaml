apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: webapp-operator
rules:
  - apiGroups: [example.com]
    resources: [webapps]
    verbs: [get, list, watch]
  - apiGroups: [example.com]
    resources: [webapps/status]
    verbs: [patch]
  - apiGroups: [example.com]
    resources: [webapps/finalizers]
    verbs: [update]
  # Where owner references are enforced, setting one on an object that exists needs delete.
  - apiGroups: [""]
    resources: [configmaps, services]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [apps]
    resources: [deployments]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [""]
    resources: [events]
    verbs: [create, patch]
