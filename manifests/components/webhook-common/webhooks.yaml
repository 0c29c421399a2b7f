apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: sandbox-controller
webhooks:
  - name: sandboxenvs.agents.navix.sh
    admissionReviewVersions: [v1]
    sideEffects: None
    failurePolicy: Fail
    clientConfig:
      service: {name: sandbox-controller-webhook, namespace: sandbox-system, path: /validate-sandboxenv}
    rules:
      - apiGroups: [agents.navix.sh]
        apiVersions: [v1alpha1]
        resources: [sandboxenvs]
        operations: [CREATE, UPDATE]
    # A deletion involves updates, of finalizers and of owner references. They must work even while no replica does.
    matchConditions:
      - name: not-being-deleted
        expression: "!has(object.metadata.deletionTimestamp)"
      - name: changes-the-render
        expression: >-
          oldObject == null || object.spec != oldObject.spec || object.metadata.?labels != oldObject.metadata.?labels
  # It only warns.
  - name: sandboxtemplates.agents.navix.sh
    admissionReviewVersions: [v1]
    sideEffects: None
    failurePolicy: Ignore
    timeoutSeconds: 5
    clientConfig:
      service: {name: sandbox-controller-webhook, namespace: sandbox-system, path: /validate-sandboxtemplate}
    rules:
      - apiGroups: [agents.navix.sh]
        apiVersions: [v1alpha1]
        resources: [sandboxtemplates]
        operations: [CREATE, UPDATE]
