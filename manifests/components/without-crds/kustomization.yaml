# Leaves the CRDs out, so that neither apply nor delete touches the ones that the cluster has, such as Agent-Sandbox's.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
  - target: {kind: CustomResourceDefinition, name: '.*\.agents\.navix\.sh'}
    patch: |
      $patch: delete
      apiVersion: apiextensions.k8s.io/v1
      kind: CustomResourceDefinition
      metadata: {name: any}
