apiVersion: v1
kind: Service
metadata:
  name: sandbox-controller-webhook
  namespace: sandbox-system
spec:
  selector:
    app.kubernetes.io/name: sandbox-controller
  ports:
    - {name: webhook, port: 443, targetPort: webhook}
