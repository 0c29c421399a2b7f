apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: sandbox-system
labels:
  - pairs:
      app.kubernetes.io/name: sandbox-controller
resources:
  - crds.yaml
  - namespace.yaml
  - rbac.yaml
  - deployment.yaml
  - disruption-budget.yaml
  - metrics-service.yaml
