# The default installation, for a cluster that already has the CRDs, such as one that ran Agent-Sandbox.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../../base
components:
  - ../../components/without-crds
images:
  - name: sandbox-controller
    newName: sandbox-controller
    newTag: 0.2.0
