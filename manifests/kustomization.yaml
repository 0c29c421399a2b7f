# kubectl apply -k manifests/
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - base
# The image that you built from the Dockerfile and pushed.
images:
  - name: sandbox-controller
    newName: sandbox-controller
    newTag: 0.2.0
