# Admission of envs and templates. The Pods wait for the TLS Secret sandbox-controller-webhook, and the webhooks need a
# caBundle: the cert-manager component gives both. To do without cert-manager, use webhook-own-certificate instead.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
components:
  - ../webhook-common
patches:
  - target: {kind: Deployment, name: sandbox-controller}
    patch: |
      - {op: add, path: /spec/template/spec/containers/0/args/-, value: --webhook-cert-path=/etc/webhook}
      - op: add
        path: /spec/template/spec/containers/0/volumeMounts/-
        value: {name: webhook, mountPath: /etc/webhook, readOnly: true}
      - op: add
        path: /spec/template/spec/volumes/-
        value: {name: webhook, secret: {secretName: sandbox-controller-webhook}}
