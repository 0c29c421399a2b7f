# For the Prometheus Operator. Apply it in the controller's namespace.
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: sandbox-controller
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: sandbox-controller
  endpoints:
    - port: metrics
