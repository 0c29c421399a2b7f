# Admission of envs and templates, without cert-manager. The replicas keep their certificate in the Secret
# sandbox-controller-webhook-cert, renew it, and write the caBundle. Use it in place of the webhook component.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources:
  - rights.yaml
components:
  - ../webhook-common
patches:
  - target: {kind: Deployment, name: sandbox-controller}
    patch: |
      - op: add
        path: /spec/template/spec/containers/0/args/-
        value: --webhook-cert-secret=sandbox-controller-webhook-cert
replacements:
  - source: {kind: ServiceAccount, name: sandbox-controller, fieldPath: metadata.namespace}
    targets:
      - select: {kind: Role, name: sandbox-controller-webhook}
        fieldPaths: [metadata.namespace]
      - select: {kind: RoleBinding, name: sandbox-controller-webhook}
        fieldPaths: [metadata.namespace, subjects.0.namespace]
      - select: {kind: ClusterRoleBinding, name: sandbox-controller-webhook}
        fieldPaths: [subjects.0.namespace]
