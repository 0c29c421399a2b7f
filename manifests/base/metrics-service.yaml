apiVersion: v1
kind: Service
metadata:
  name: sandbox-controller-metrics
  annotations:
    prometheus.io/scrape: "true"
    prometheus.io/port: "8080"
spec:
  # Each replica is scraped by itself, and one that is not ready has the most to tell.
  clusterIP: None
  publishNotReadyAddresses: true
  selector:
    app.kubernetes.io/name: sandbox-controller
  ports:
    - {name: metrics, port: 8080, targetPort: metrics}
