# Three replicas that all work, each on four of twelve shards.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
  - target: {kind: Deployment}
    patch: |
      - {op: replace, path: /spec/replicas, value: 3}
      - {op: add, path: /spec/template/spec/containers/0/args/-, value: --shards=12}
  # Each replica's own Lease has a new name, so these rights cannot be limited to names.
  - target: {kind: Role, name: sandbox-controller-lease}
    patch: |
      - op: add
        path: /rules/-
        value: {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [get, list, watch, update, patch, delete]}
