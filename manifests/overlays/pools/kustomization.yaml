# The default installation, which also runs warm Pods that can be claimed.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../../base
components:
  - ../../components/pools
images:
  - name: sandbox-controller
    newName: sandbox-controller
    newTag: 0.2.0
