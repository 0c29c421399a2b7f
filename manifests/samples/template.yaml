apiVersion: agents.navix.sh/v1alpha1
kind: SandboxTemplate
metadata:
  name: notebook
spec:
  version: 1.0.0
  description: A Python workspace that serves its files over HTTP.
  idleImage: busybox:1.37
  runtimes:
    - name: files
      port: 8000
  template:
    metadata:
      labels:
        app.kubernetes.io/name: notebook
    spec:
      automountServiceAccountToken: false
      # A claim has to wait until the idle container has stopped.
      terminationGracePeriodSeconds: 1
      securityContext:
        runAsNonRoot: true
        runAsUser: 1000
        seccompProfile: {type: RuntimeDefault}
      initContainers:
        - name: prepare
          image: busybox:1.37
          command: [sh, -c, "mkdir -p /workspace/notes && echo 'Welcome to your sandbox.' > /workspace/README"]
          volumeMounts:
            - {name: workspace, mountPath: /workspace}
      containers:
        - name: python
          image: python:3.13-slim
          # An idle Pod runs this command too, in the idle image, which has no Python.
          command: [sh, -c, "command -v python && exec python -m http.server 8000; exec sleep 2147483647"]
          workingDir: /workspace
          env:
            - {name: HOME, value: /workspace}
            - {name: PYTHONUNBUFFERED, value: "1"}
          ports:
            - {name: files, containerPort: 8000}
          resources:
            requests: {cpu: 250m, memory: 256Mi}
            limits: {memory: 512Mi}
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: workspace, mountPath: /workspace}
      volumes:
        - name: workspace
          emptyDir: {sizeLimit: 1Gi}
