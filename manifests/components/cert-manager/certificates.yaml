# A long-lived authority signs the serving certificate. Were that self-signed, each renewal would change the caBundle a
# minute before the Pods saw their new files, and every env would be refused meanwhile.
apiVersion: cert-manager.io/v1
kind: Issuer
metadata: {name: sandbox-controller-root, namespace: sandbox-system}
spec:
  selfSigned: {}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata: {name: sandbox-controller-ca, namespace: sandbox-system}
spec:
  isCA: true
  commonName: sandbox-controller-ca
  duration: 87600h
  secretName: sandbox-controller-ca
  issuerRef: {name: sandbox-controller-root}
---
apiVersion: cert-manager.io/v1
kind: Issuer
metadata: {name: sandbox-controller-ca, namespace: sandbox-system}
spec:
  ca: {secretName: sandbox-controller-ca}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata: {name: sandbox-controller-webhook, namespace: sandbox-system}
spec:
  dnsNames: [sandbox-controller-webhook.sandbox-system.svc]
  secretName: sandbox-controller-webhook
  issuerRef: {name: sandbox-controller-ca}
