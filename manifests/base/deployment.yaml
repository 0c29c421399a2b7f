apiVersion: apps/v1
kind: Deployment
metadata:
  name: sandbox-controller
spec:
  replicas: 2
  strategy:
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  selector:
    matchLabels:
      app.kubernetes.io/name: sandbox-controller
  template:
    metadata:
      labels:
        app.kubernetes.io/name: sandbox-controller
    spec:
      serviceAccountName: sandbox-controller
      enableServiceLinks: false
      # Longer than --graceful-shutdown-timeout, with time to flush Events and release the Lease.
      terminationGracePeriodSeconds: 45
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          matchLabelKeys: [pod-template-hash]
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: sandbox-controller
        - topologyKey: topology.kubernetes.io/zone
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          matchLabelKeys: [pod-template-hash]
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: sandbox-controller
      containers:
        - name: controller
          image: sandbox-controller
          args:
            - --leader-elect
            - --log-format=json
            - --metrics-bind-address=:8080
            - --health-probe-bind-address=:8081
            # Only loopback, so `why` needs `kubectl exec` or `kubectl port-forward`.
            - --debug-bind-address=127.0.0.1:8082
          ports:
            - {name: metrics, containerPort: 8080}
            - {name: probes, containerPort: 8081}
          startupProbe:
            httpGet: {path: /healthz, port: probes}
            periodSeconds: 2
            timeoutSeconds: 5
            failureThreshold: 60
          livenessProbe:
            httpGet: {path: /healthz, port: probes}
            periodSeconds: 20
            timeoutSeconds: 10
          readinessProbe:
            httpGet: {path: /readyz, port: probes}
            periodSeconds: 5
            timeoutSeconds: 5
          # No CPU limit: a throttled leader can miss its renew deadline.
          resources:
            requests: {cpu: 100m, memory: 192Mi}
            limits: {memory: 512Mi}
          terminationMessagePolicy: FallbackToLogsOnError
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          # For a kubeconfig with a client certificate; the service account needs none.
          volumeMounts:
            - {name: tmp, mountPath: /tmp}
      volumes:
        - name: tmp
          emptyDir: {medium: Memory, sizeLimit: 1Mi}
