apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: sandboxtemplates.agents.navix.sh
spec:
  group: agents.navix.sh
  names:
    kind: SandboxTemplate
    listKind: SandboxTemplateList
    plural: sandboxtemplates
    singular: sandboxtemplate
    shortNames:
    - sbt
  scope: Cluster
  versions:
  - name: v1alpha1
    served: true
    storage: true
    subresources:
      status: {}
    additionalPrinterColumns:
    - name: Version
      type: string
      jsonPath: .spec.version
    - name: Age
      type: date
      jsonPath: .metadata.creationTimestamp
    schema:
      openAPIV3Schema:
        description: What the sandboxes of a pool look like.
        type: object
        required:
        - spec
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          spec:
            description: What the sandboxes of a pool look like.
            type: object
            properties:
              template:
                type: object
                x-kubernetes-preserve-unknown-fields: true
                description: A Pod template. Its first container is the main one.
              idleImage:
                type: string
                description: What the main container runs until it is claimed.
              runtimes:
                type: array
                items:
                  description: Describes a server inside each sandbox. sandbox-controller copies it to the pool, and does not probe it.
                  type: object
                  properties:
                    name:
                      type: string
                    port:
                      type: integer
                      format: int32
                    protocol:
                      type: string
                      default: TCP
                    description:
                      type: string
                    logDir:
                      type: string
                    readinessProbe:
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                      x-kubernetes-map-type: atomic
                    config:
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                      x-kubernetes-map-type: atomic
                  required:
                  - name
                x-kubernetes-list-type: map
                x-kubernetes-list-map-keys:
                - name
              version:
                type: string
              description:
                type: string
              visibility:
                description: Stored for other programs. sandbox-controller lets any env use any template.
                type: object
                properties:
                  rules:
                    type: array
                    items:
                      type: object
                      properties:
                        team:
                          type: string
                        users:
                          type: array
                          items:
                            type: string
          status:
            type: object
            properties:
              conditions:
                type: array
                items:
                  description: One aspect of an object's state.
                  type: object
                  properties:
                    type:
                      type: string
                    status:
                      type: string
                      enum:
                      - "False"
                      - "True"
                      - Unknown
                    reason:
                      type: string
                    message:
                      type: string
                      maxLength: 32768
                    lastTransitionTime:
                      type: string
                      format: date-time
                    observedGeneration:
                      type: integer
                  required:
                  - type
                  - status
                  - reason
                  - message
                  - lastTransitionTime
                x-kubernetes-list-type: map
                x-kubernetes-list-map-keys:
                - type
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: sandboxenvs.agents.navix.sh
spec:
  group: agents.navix.sh
  names:
    kind: SandboxEnv
    listKind: SandboxEnvList
    plural: sandboxenvs
    singular: sandboxenv
    shortNames:
    - sbe
  scope: Namespaced
  versions:
  - name: v1alpha1
    served: true
    storage: true
    subresources:
      status: {}
    additionalPrinterColumns:
    - name: Mode
      type: string
      jsonPath: .spec.mode
    - name: Template
      type: string
      jsonPath: .spec.templateRef.name
    - name: Members
      type: integer
      jsonPath: .status.memberCount
    - name: Running
      type: integer
      jsonPath: .status.runningReplicas
    - name: Idle
      type: integer
      jsonPath: .status.idleReplicas
    - name: Ready
      type: string
      jsonPath: .status.conditions[?(@.type=="Ready")].status
    - name: Age
      type: date
      jsonPath: .metadata.creationTimestamp
    schema:
      openAPIV3Schema:
        description: Binds a template to member pools. Members become pools in either mode.
        type: object
        required:
        - spec
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          spec:
            description: Binds a template to member pools. Members become pools in either mode.
            type: object
            properties:
              templateRef:
                description: Names a SandboxTemplate. The version pins nothing.
                type: object
                properties:
                  name:
                    type: string
                  version:
                    type: string
                required:
                - name
              mode:
                type: string
                enum:
                - OnDemandJob
                - WarmPool
                default: WarmPool
              clusters:
                type: array
                items:
                  description: The members of one cluster. A controller acts only on the segment with its own cluster id.
                  type: object
                  properties:
                    clusterID:
                      type: string
                    members:
                      type: array
                      items:
                        description: Becomes the SandboxPool of this name.
                        type: object
                        properties:
                          name:
                            type: string
                          metadata:
                            type: object
                            properties:
                              labels:
                                type: object
                                additionalProperties:
                                  type: string
                              annotations:
                                type: object
                                additionalProperties:
                                  type: string
                          spec:
                            description: With containers in its template, a frozen snapshot of the pool. Otherwise only replicas is used.
                            type: object
                            properties:
                              template:
                                type: object
                                x-kubernetes-preserve-unknown-fields: true
                                x-kubernetes-map-type: atomic
                              idleImage:
                                type: string
                                description: What the main container runs until it is claimed.
                              runtimes:
                                type: array
                                items:
                                  description: Describes a server inside each sandbox. sandbox-controller copies it to the pool, and does not probe it.
                                  type: object
                                  properties:
                                    name:
                                      type: string
                                    port:
                                      type: integer
                                      format: int32
                                    protocol:
                                      type: string
                                      default: TCP
                                    description:
                                      type: string
                                    logDir:
                                      type: string
                                    readinessProbe:
                                      type: object
                                      x-kubernetes-preserve-unknown-fields: true
                                      x-kubernetes-map-type: atomic
                                    config:
                                      type: object
                                      x-kubernetes-preserve-unknown-fields: true
                                      x-kubernetes-map-type: atomic
                                  required:
                                  - name
                                x-kubernetes-list-type: map
                                x-kubernetes-list-map-keys:
                                - name
                              replicas:
                                type: integer
                                minimum: 0
                                format: int32
                              templateName:
                                type: string
                              podCreationImagePolicy:
                                type: string
                                enum:
                                - IdleImage
                                - PoolDefaultImage
                                default: IdleImage
                              defaultStartupTimeout:
                                type: string
                                description: A Go duration, such as 90s or 1h30m.
                              defaultIdleTimeout:
                                type: string
                                description: A Go duration, such as 90s or 1h30m.
                              maxUnavailable:
                                anyOf:
                                - type: integer
                                - type: string
                                x-kubernetes-int-or-string: true
                              networkPolicy:
                                type: object
                                x-kubernetes-preserve-unknown-fields: true
                                x-kubernetes-map-type: atomic
                                description: Stored in the pool for another pool controller. --run-pools does not enforce it.
                              gateway:
                                type: object
                                x-kubernetes-preserve-unknown-fields: true
                                x-kubernetes-map-type: atomic
                                description: Stored in the pool for another pool controller. --run-pools does not enforce it.
                          config:
                            description: |-
                              minReplicas and maxReplicas bound the autoscaling of this member's pool, and 0 means no bound.

                              instanceType, multiplier and the priorities are stored for other programs.
                            type: object
                            properties:
                              labels:
                                type: object
                                additionalProperties:
                                  type: string
                              annotations:
                                type: object
                                additionalProperties:
                                  type: string
                              inlineResources:
                                description: Replaces the main container's resources whole.
                                type: object
                                properties:
                                  limits:
                                    type: object
                                    additionalProperties:
                                      anyOf:
                                      - type: integer
                                      - type: string
                                      x-kubernetes-int-or-string: true
                                      pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                                  requests:
                                    type: object
                                    additionalProperties:
                                      anyOf:
                                      - type: integer
                                      - type: string
                                      x-kubernetes-int-or-string: true
                                      pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                                  claims:
                                    type: array
                                    items:
                                      type: object
                                      properties:
                                        name:
                                          type: string
                                        request:
                                          type: string
                                      required:
                                      - name
                                    x-kubernetes-list-type: map
                                    x-kubernetes-list-map-keys:
                                    - name
                              scalingGroup:
                                type: string
                                default: default
                              updateStrategy:
                                description: A member's values win over the env's. The defaults are autoUpdate true and maxUnavailable 20%.
                                type: object
                                properties:
                                  autoUpdate:
                                    type: boolean
                                  maxUnavailable:
                                    anyOf:
                                    - type: integer
                                    - type: string
                                    x-kubernetes-int-or-string: true
                              instanceType:
                                type: string
                              multiplier:
                                type: integer
                                minimum: 0
                                format: int32
                              minReplicas:
                                type: integer
                                minimum: 0
                                format: int32
                              maxReplicas:
                                type: integer
                                minimum: 0
                                format: int32
                              priority:
                                type: integer
                                format: int32
                              scaleUpPriority:
                                type: integer
                                format: int32
                              scaleDownPriority:
                                type: integer
                                format: int32
                        required:
                        - name
                      x-kubernetes-list-type: map
                      x-kubernetes-list-map-keys:
                      - name
                  required:
                  - clusterID
                x-kubernetes-list-type: map
                x-kubernetes-list-map-keys:
                - clusterID
              overrides:
                description: Applied to each member that is rendered from the template.
                type: object
                properties:
                  image:
                    type: string
                  podCreationImagePolicy:
                    type: string
                    enum:
                    - IdleImage
                    - PoolDefaultImage
                  defaultStartupTimeout:
                    type: string
                    description: A Go duration, such as 90s or 1h30m.
                  defaultIdleTimeout:
                    type: string
                    description: A Go duration, such as 90s or 1h30m.
                  networkPolicy:
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                    description: Stored in the pool for another pool controller. --run-pools does not enforce it.
                  gateway:
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                    description: Stored in the pool for another pool controller. --run-pools does not enforce it.
                  updateStrategy:
                    description: A member's values win over the env's. The defaults are autoUpdate true and maxUnavailable 20%.
                    type: object
                    properties:
                      autoUpdate:
                        type: boolean
                      maxUnavailable:
                        anyOf:
                        - type: integer
                        - type: string
                        x-kubernetes-int-or-string: true
                  volumes:
                    type: array
                    items:
                      description: Mounts an existing PersistentVolumeClaim of the env's namespace in the main container.
                      type: object
                      properties:
                        claimName:
                          type: string
                        mountPath:
                          type: string
                        subPath:
                          type: string
                        readOnly:
                          type: boolean
                          default: true
                      required:
                      - claimName
                      - mountPath
                    maxItems: 8
                  envd:
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                    description: verbose sets the variable AGENTBOX_ENVD_VERBOSE.
              defaults:
                description: Stored for other programs.
                type: object
                properties:
                  instanceType:
                    type: string
                  multiplier:
                    type: integer
                    minimum: 1
                    format: int32
              autoscaling:
                description: With --run-pools, sandbox-controller scales the pools of each enabled group. Otherwise this is only stored.
                type: object
                properties:
                  groups:
                    type: array
                    items:
                      description: |-
                        Scales the pools of the members whose config.scalingGroup is this name, unless the member sets spec.replicas.

                        Nothing is scaled unless enabled is true. minReplicas and maxReplicas bound the sum of the group's replicas.
                        minReplicas only stops a scale-down, and maxReplicas only stops a scale-up.
                      type: object
                      properties:
                        name:
                          type: string
                        enabled:
                          type: boolean
                          default: false
                        minReplicas:
                          type: integer
                          minimum: 0
                          format: int32
                          default: 0
                        maxReplicas:
                          type: integer
                          minimum: 0
                          format: int32
                        scaleUpPolicy:
                          description: |-
                            When a pool grows. The times are whole seconds.

                            A pool grows if no Pod has been idle for idleThresholdSeconds, cooldownSeconds have passed since it last grew, and
                            a claim was tried within idleZeroQuietWindowSeconds. mode and saturationCooldownSeconds are stored for other
                            programs.
                          type: object
                          properties:
                            mode:
                              x-kubernetes-preserve-unknown-fields: true
                              enum:
                              - Conservative
                              - Default
                              - Aggressive
                              default: Default
                            cooldownSeconds:
                              anyOf:
                              - type: integer
                              - type: string
                              x-kubernetes-int-or-string: true
                              minimum: 0
                              maximum: 2147483647
                              pattern: an integer without quotes^
                              default: 30
                            idleThresholdSeconds:
                              anyOf:
                              - type: integer
                              - type: string
                              x-kubernetes-int-or-string: true
                              minimum: 0
                              maximum: 2147483647
                              pattern: an integer without quotes^
                              default: 30
                            idleZeroQuietWindowSeconds:
                              anyOf:
                              - type: integer
                              - type: string
                              x-kubernetes-int-or-string: true
                              minimum: 0
                              maximum: 2147483647
                              pattern: an integer without quotes^
                              default: 300
                            saturationCooldownSeconds:
                              anyOf:
                              - type: integer
                              - type: string
                              x-kubernetes-int-or-string: true
                              minimum: 0
                              maximum: 2147483647
                              pattern: an integer without quotes^
                              default: 60
                          default: {}
                          x-kubernetes-preserve-unknown-fields: true
                        scaleDownPolicy:
                          description: |-
                            When a pool shrinks. The times are whole seconds.

                            A pool shrinks at most once in stabilizationSeconds, and by no more than the Pods that have been idle for
                            idleTimeoutSeconds. protectionWindowSeconds is stored for other programs.
                          type: object
                          properties:
                            idleTimeoutSeconds:
                              anyOf:
                              - type: integer
                              - type: string
                              x-kubernetes-int-or-string: true
                              minimum: 0
                              maximum: 2147483647
                              pattern: an integer without quotes^
                              default: 300
                            stabilizationSeconds:
                              anyOf:
                              - type: integer
                              - type: string
                              x-kubernetes-int-or-string: true
                              minimum: 0
                              maximum: 2147483647
                              pattern: an integer without quotes^
                              default: 60
                            protectionWindowSeconds:
                              anyOf:
                              - type: integer
                              - type: string
                              x-kubernetes-int-or-string: true
                              minimum: 0
                              maximum: 2147483647
                              pattern: an integer without quotes^
                              default: 10
                          default: {}
                          x-kubernetes-preserve-unknown-fields: true
                      required:
                      - name
                    x-kubernetes-list-type: map
                    x-kubernetes-list-map-keys:
                    - name
            required:
            - templateRef
          status:
            description: The totals cover the pools of this cluster's members.
            type: object
            properties:
              memberCount:
                type: integer
                format: int32
              desiredReplicas:
                type: integer
                format: int32
              runningReplicas:
                type: integer
                format: int32
              idleReplicas:
                type: integer
                format: int32
              scalingGroups:
                type: array
                items:
                  type: object
                  properties:
                    name:
                      type: string
                    totalDesired:
                      type: integer
                      format: int32
                    totalRunning:
                      type: integer
                      format: int32
                    totalIdle:
                      type: integer
                      format: int32
                  required:
                  - name
                x-kubernetes-list-type: map
                x-kubernetes-list-map-keys:
                - name
              clusters:
                type: array
                items:
                  type: object
                  properties:
                    clusterID:
                      type: string
                    isLocal:
                      type: boolean
                    observedMembers:
                      type: array
                      items:
                        type: object
                        properties:
                          name:
                            type: string
                          state:
                            type: string
                            enum:
                            - Active
                            - Inconsistent
                            - Missing
                            - Saturated
                          instanceType:
                            type: string
                          multiplier:
                            type: integer
                            format: int32
                          scalingGroup:
                            type: string
                          desiredReplicas:
                            type: integer
                            format: int32
                          currentReplicas:
                            type: integer
                            format: int32
                          idleCount:
                            type: integer
                            format: int32
                          runningCount:
                            type: integer
                            format: int32
                          pendingRequests:
                            type: integer
                            format: int32
                          updateRevision:
                            type: string
                          updatedReplicas:
                            type: integer
                            format: int32
                          templateVersion:
                            type: string
                          effectiveResources:
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                          saturatedUntil:
                            type: string
                            format: date-time
                          autoscalingEnabled:
                            type: boolean
                          scaleUpHeadroom:
                            type: integer
                            format: int32
                        required:
                        - name
                      x-kubernetes-list-type: map
                      x-kubernetes-list-map-keys:
                      - name
                    lastSnapshotTime:
                      type: string
                      format: date-time
                  required:
                  - clusterID
                x-kubernetes-list-type: map
                x-kubernetes-list-map-keys:
                - clusterID
              conditions:
                type: array
                items:
                  description: One aspect of an object's state.
                  type: object
                  properties:
                    type:
                      type: string
                    status:
                      type: string
                      enum:
                      - "False"
                      - "True"
                      - Unknown
                    reason:
                      type: string
                    message:
                      type: string
                      maxLength: 32768
                    lastTransitionTime:
                      type: string
                      format: date-time
                    observedGeneration:
                      type: integer
                  required:
                  - type
                  - status
                  - reason
                  - message
                  - lastTransitionTime
                x-kubernetes-list-type: map
                x-kubernetes-list-map-keys:
                - type
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: sandboxpools.agents.navix.sh
spec:
  group: agents.navix.sh
  names:
    kind: SandboxPool
    listKind: SandboxPoolList
    plural: sandboxpools
    singular: sandboxpool
    shortNames:
    - sbp
  scope: Namespaced
  versions:
  - name: v1alpha1
    served: true
    storage: true
    subresources:
      status: {}
      scale:
        specReplicasPath: .spec.replicas
        statusReplicasPath: .status.runningReplicas
        labelSelectorPath: .status.selector
    additionalPrinterColumns:
    - name: Phase
      type: string
      jsonPath: .status.phase
    - name: Replicas
      type: integer
      jsonPath: .spec.replicas
    - name: Idle
      type: integer
      jsonPath: .status.idleReplicas
    - name: Unavail
      type: integer
      jsonPath: .status.unavailableIdleReplicas
    - name: Running
      type: integer
      jsonPath: .status.runningReplicas
    - name: Starting
      type: integer
      jsonPath: .status.startingReplicas
    - name: Stopping
      type: integer
      jsonPath: .status.stoppingReplicas
    - name: Failed
      type: integer
      jsonPath: .status.failedReplicas
    - name: Age
      type: date
      jsonPath: .metadata.creationTimestamp
    schema:
      openAPIV3Schema:
        description: A set of warm sandboxes.
        type: object
        required:
        - spec
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          spec:
            description: A set of warm sandboxes.
            type: object
            properties:
              template:
                type: object
                x-kubernetes-preserve-unknown-fields: true
                x-kubernetes-map-type: atomic
              idleImage:
                type: string
                description: What the main container runs until it is claimed.
              runtimes:
                type: array
                items:
                  description: Describes a server inside each sandbox. sandbox-controller copies it to the pool, and does not probe it.
                  type: object
                  properties:
                    name:
                      type: string
                    port:
                      type: integer
                      format: int32
                    protocol:
                      type: string
                      default: TCP
                    description:
                      type: string
                    logDir:
                      type: string
                    readinessProbe:
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                      x-kubernetes-map-type: atomic
                    config:
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                      x-kubernetes-map-type: atomic
                  required:
                  - name
                x-kubernetes-list-type: map
                x-kubernetes-list-map-keys:
                - name
              replicas:
                type: integer
                minimum: 0
                format: int32
              templateName:
                type: string
              podCreationImagePolicy:
                type: string
                enum:
                - IdleImage
                - PoolDefaultImage
                default: IdleImage
              defaultStartupTimeout:
                type: string
                description: A Go duration, such as 90s or 1h30m.
              defaultIdleTimeout:
                type: string
                description: A Go duration, such as 90s or 1h30m.
              maxUnavailable:
                anyOf:
                - type: integer
                - type: string
                x-kubernetes-int-or-string: true
              networkPolicy:
                type: object
                x-kubernetes-preserve-unknown-fields: true
                x-kubernetes-map-type: atomic
                description: Stored in the pool for another pool controller. --run-pools does not enforce it.
              gateway:
                type: object
                x-kubernetes-preserve-unknown-fields: true
                x-kubernetes-map-type: atomic
                description: Stored in the pool for another pool controller. --run-pools does not enforce it.
            required:
            - replicas
          status:
            description: Written by the controller that runs the pool's Pods. sandbox-controller does that with --run-pools.
            type: object
            properties:
              phase:
                type: string
                enum:
                - Degraded
                - Pending
                - Ready
                - ScalingDown
                - ScalingUp
                - Terminating
              idleReplicas:
                type: integer
                format: int32
              unavailableIdleReplicas:
                type: integer
                format: int32
              runningReplicas:
                type: integer
                format: int32
              startingReplicas:
                type: integer
                format: int32
              stoppingReplicas:
                type: integer
                format: int32
              failedReplicas:
                type: integer
                format: int32
              updatedReplicas:
                type: integer
                format: int32
              currentRevision:
                type: string
              updateRevision:
                type: string
              selector:
                type: string
              labelSelector:
                type: object
                x-kubernetes-preserve-unknown-fields: true
              phaseSelectors:
                type: object
                additionalProperties:
                  type: string
              autoscaling:
                type: object
                x-kubernetes-preserve-unknown-fields: true
              pendingRequests:
                type: integer
                format: int32
              conditions:
                type: array
                items:
                  description: One aspect of an object's state.
                  type: object
                  properties:
                    type:
                      type: string
                    status:
                      type: string
                      enum:
                      - "False"
                      - "True"
                      - Unknown
                    reason:
                      type: string
                    message:
                      type: string
                      maxLength: 32768
                    lastTransitionTime:
                      type: string
                      format: date-time
                    observedGeneration:
                      type: integer
                  required:
                  - type
                  - status
                  - reason
                  - message
                  - lastTransitionTime
                x-kubernetes-list-type: map
                x-kubernetes-list-map-keys:
                - type
