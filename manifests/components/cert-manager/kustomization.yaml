# The webhook's certificate and caBundle, from cert-manager. List it after the webhook component.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources:
  - certificates.yaml
patches:
  - patch: |
      apiVersion: admissionregistration.k8s.io/v1
      kind: ValidatingWebhookConfiguration
      metadata:
        name: sandbox-controller
        annotations:
          cert-manager.io/inject-ca-from: sandbox-system/sandbox-controller-webhook
replacements:
  - source: {kind: ServiceAccount, name: sandbox-controller, fieldPath: metadata.namespace}
    targets:
      - select: {group: cert-manager.io}
        fieldPaths: [metadata.namespace]
      - select: {kind: Certificate, name: sandbox-controller-webhook}
        fieldPaths: [spec.dnsNames.0]
        options: {delimiter: ".", index: 1}
      - select: {kind: ValidatingWebhookConfiguration, name: sandbox-controller}
        fieldPaths: ["metadata.annotations.[cert-manager.io/inject-ca-from]"]
        options: {delimiter: /, index: 0}
