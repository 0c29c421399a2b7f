# Runs in one namespace and serves only that one. Outside it, it can read SandboxTemplates and nothing else.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: sandboxes
resources:
  - ../../base
  - rights.yaml
images:
  - name: sandbox-controller
    newName: sandbox-controller
    newTag: 0.2.0
patches:
  - target: {kind: ClusterRoleBinding, name: sandbox-controller}
    patch: |
      $patch: delete
      apiVersion: rbac.authorization.k8s.io/v1
      kind: ClusterRoleBinding
      metadata: {name: sandbox-controller}
  # The sandboxes' own Pods run here too, so the namespace's security level is not ours to set.
  - target: {kind: Namespace}
    patch: |
      - {op: remove, path: /metadata/labels}
  - target: {kind: Deployment}
    patch: |
      - {op: add, path: /spec/template/spec/containers/0/args/-, value: "--namespace=$(POD_NAMESPACE)"}
      - op: add
        path: /spec/template/spec/containers/0/env
        value: [{name: POD_NAMESPACE, valueFrom: {fieldRef: {fieldPath: metadata.namespace}}}]
# The one cluster-wide binding is named after the namespace, so that several of these can be installed.
replacements:
  - source: {kind: ServiceAccount, fieldPath: metadata.namespace}
    targets:
      - select: {kind: ClusterRoleBinding}
        fieldPaths: [metadata.name]
        options: {delimiter: ".", index: 1}
