# What the components webhook and webhook-own-certificate share. Use one of those two, and not this one.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources:
  - service.yaml
  - webhooks.yaml
patches:
  - target: {kind: Deployment, name: sandbox-controller}
    patch: |
      - {op: add, path: /spec/template/spec/containers/0/ports/-, value: {name: webhook, containerPort: 9443}}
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
