# The default installation with its admission webhook. The replicas make and renew their own certificate.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../../base
components:
  - ../../components/webhook-own-certificate
images:
  - name: sandbox-controller
    newName: sandbox-controller
    newTag: 0.2.0
