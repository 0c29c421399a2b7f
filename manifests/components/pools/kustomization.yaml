# The controller also runs each pool's Pods, and scales pools by their use.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources:
  - claimer.yaml
patches:
  - target: {kind: Deployment}
    patch: |
      - {op: add, path: /spec/template/spec/containers/0/args/-, value: --run-pools}
  - target: {kind: ClusterRole, name: sandbox-controller}
    patch: |
      - op: add
        path: /rules/-
        value: {apiGroups: [""], resources: [pods], verbs: [get, list, watch, create, patch, delete]}
      - op: add
        path: /rules/-
        value: {apiGroups: [agents.navix.sh], resources: [sandboxpools/status], verbs: [patch]}
      - op: add
        path: /rules/-
        value: {apiGroups: [agents.navix.sh], resources: [sandboxpools/finalizers], verbs: [update]}
