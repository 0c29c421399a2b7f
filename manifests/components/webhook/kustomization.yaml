# Admission of envs and templates. The Pods wait for the TLS Secret sandbox-controller-webhook, and the webhooks need a
# caBundle: the cert-manager component gives both.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources:
  - service.yaml
  - webhooks.yaml
patches:
  - target: {kind: Deployment, name: sandbox-controller}
    patch: |
      - {op: add, path: /spec/template/spec/containers/0/args/-, value: --webhook-cert-path=/etc/webhook}
      - {op: add, path: /spec/template/spec/containers/0/ports/-, value: {name: webhook, containerPort: 9443}}
      - op: add
        path: /spec/template/spec/containers/0/volumeMounts/-
        value: {name: webhook, mountPath: /etc/webhook, readOnly: true}
      - op: add
        path: /spec/template/spec/volumes/-
        value: {name: webhook, secret: {secretName: sandbox-controller-webhook}}
      # The API server goes on calling a Pod for a moment after it is told to stop.
      - {op: add, path: /spec/template/spec/containers/0/lifecycle, value: {preStop: {sleep: {seconds: 5}}}}
      - {op: replace, path: /spec/template/spec/terminationGracePeriodSeconds, value: 50}
replacements:
  - source: {kind: ServiceAccount, name: sandbox-controller, fieldPath: metadata.namespace}
    targets:
      - select: {kind: Service, name: sandbox-controller-webhook}
        fieldPaths: [metadata.namespace]
      - select: {kind: ValidatingWebhookConfiguration, name: sandbox-controller}
        fieldPaths: [webhooks.*.clientConfig.service.namespace]
