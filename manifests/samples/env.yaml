apiVersion: agents.navix.sh/v1alpha1
kind: SandboxEnv
metadata:
  name: research
  labels:
    scheduling.navix.sh/team: research
spec:
  templateRef:
    name: notebook
  overrides:
    # Claimed Pods count as unavailable, so a rollout pauses while two Pods of a pool are claimed.
    updateStrategy: {maxUnavailable: 2}
  clusters:
    - clusterID: local
      members:
        - name: research-small
          spec:
            replicas: 3
        - name: research-large
          spec:
            replicas: 1
          config:
            scalingGroup: large
            inlineResources:
              requests: {cpu: "2", memory: 8Gi}
              limits: {memory: 8Gi}
