apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: sandbox-controller
spec:
  maxUnavailable: 1
  # A replica that never gets ready does not block a node's drain.
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: sandbox-controller
