# The default installation, with its envs split among three replicas.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../../base
components:
  - ../../components/shards
images:
  - name: sandbox-controller
    newName: sandbox-controller
    newTag: 0.2.0
