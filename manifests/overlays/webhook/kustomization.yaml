# The default installation with its admission webhook. It needs cert-manager.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../../base
components:
  - ../../components/webhook
  - ../../components/cert-manager
images:
  - name: sandbox-controller
    newName: sandbox-controller
    newTag: 0.2.0
