# Objects as people write them. Each name is unique. The webhooks and policies match no kind that exists.
- {apiVersion: v1, kind: ConfigMap, metadata: {name: settings}, data: {cpu: 1000m, empty: ""}}
- {apiVersion: v1, kind: ConfigMap, metadata: {name: wrapped-binary}, data: {}, binaryData: {blob: "AAEC\nAwQF\n"}}
- {apiVersion: v1, kind: Secret, metadata: {name: password}, stringData: {password: example, note: ""}}
- {apiVersion: v1, kind: Secret, metadata: {name: wrapped-secret}, type: Opaque, data: {key: "ZXhh\nbXBsZQ==\n"}}
- {apiVersion: v1, kind: Namespace, metadata: {name: team, labels: {team: a}}, spec: {}}
- apiVersion: v1
  kind: ServiceAccount
  metadata: {name: robot}
  automountServiceAccountToken: false
  imagePullSecrets: [{name: registry}]
  secrets: [{name: password}]
- {apiVersion: v1, kind: ServiceAccount, metadata: {name: bare-robot}, imagePullSecrets: [], secrets: []}
- apiVersion: v1
  kind: Service
  metadata: {name: web-service}
  spec: {selector: {app: web}, ports: [{name: http, port: 80, targetPort: http}, {name: dns, port: 53, protocol: UDP}]}
- apiVersion: v1
  kind: Service
  metadata: {name: headless}
  spec: {clusterIP: None, selector: {}, publishNotReadyAddresses: false, ports: [{port: 5432, targetPort: 0}]}
- apiVersion: v1
  kind: Service
  metadata: {name: balanced}
  spec: {type: LoadBalancer, selector: {app: web}, externalIPs: [], ports: [{port: 80}]}
- apiVersion: v1
  kind: Endpoints
  metadata: {name: outside}
  subsets:
  - addresses: [{ip: 192.0.2.9}, {ip: 192.0.2.1, targetRef: {kind: Pod, name: a}}]
    notReadyAddresses: [{ip: 192.0.2.3}]
    ports: [{name: sql, port: 5432}, {name: admin, port: 80}]
- apiVersion: discovery.k8s.io/v1
  kind: EndpointSlice
  metadata: {name: outside-1, labels: {kubernetes.io/service-name: outside}}
  addressType: IPv4
  endpoints: [{addresses: [192.0.2.1]}, {addresses: [192.0.2.2], conditions: {ready: false}, targetRef: {kind: Pod, name: a}}]
  ports: [{port: 5432}]
- apiVersion: v1
  kind: PersistentVolumeClaim
  metadata: {name: claim}
  spec: {accessModes: [ReadWriteOnce], storageClassName: "", selector: {matchLabels: {}}, resources: {requests: {storage: 1.5Gi}}}
- apiVersion: v1
  kind: PersistentVolume
  metadata: {name: disk}
  spec:
    accessModes: [ReadWriteOnce]
    capacity: {storage: 1024Gi}
    local: {path: /mnt/disk}
    mountOptions: []
    nodeAffinity: {required: {nodeSelectorTerms: [{matchExpressions: [{key: disk, operator: Exists, values: []}]}]}}
- apiVersion: v1
  kind: Pod
  metadata: {name: tool}
  spec:
    restartPolicy: Never
    containers: [{name: tool, image: "tool:1", resources: {limits: {cpu: 0.5, memory: 0.5Gi}}}]
- apiVersion: v1
  kind: PodTemplate
  metadata: {name: template}
  template:
    spec:
      resources: {limits: {cpu: 2}}
      containers: [{name: app, image: "app:1", args: [], env: [], ports: [], volumeMounts: []}]
      volumes: []
- apiVersion: v1
  kind: ReplicationController
  metadata: {name: old}
  spec:
    selector: {app: web}
    template: &small
      metadata: {labels: {app: web}}
      spec: {containers: [{name: app, image: "app:1", resources: {requests: {cpu: 1}}}]}
- apiVersion: apps/v1
  kind: ReplicaSet
  metadata: {name: replicas}
  spec: {selector: &web {matchLabels: {app: web}}, template: *small}
- apiVersion: apps/v1
  kind: Deployment
  metadata: {name: plain}
  spec:
    replicas: 2
    selector: *web
    template:
      metadata: {labels: {app: web}}
      spec: {containers: [{name: app, image: "app:1", ports: [{containerPort: 80}]}]}
- apiVersion: apps/v1
  kind: Deployment
  metadata: {name: from-kubectl, creationTimestamp: null}
  spec:
    selector: *web
    strategy: {}
    template:
      metadata: {creationTimestamp: null, labels: {app: web}}
      spec: {containers: [{name: app, image: "app:1", resources: {}}]}
  status: {}
- apiVersion: apps/v1
  kind: Deployment
  metadata: {name: from-a-chart}
  spec:
    selector: {matchLabels: {app: web}, matchExpressions: []}
    strategy: {type: RollingUpdate, rollingUpdate: {}}
    template:
      metadata: {labels: {app: web}, annotations: {}}
      spec:
        affinity: {}
        hostNetwork: false
        imagePullSecrets: []
        nodeSelector: {}
        priorityClassName: ""
        securityContext: {}
        tolerations: []
        containers:
        - name: app
          image: app:1
          envFrom: [{prefix: "", configMapRef: {name: settings, optional: false}}]
          securityContext: {runAsUser: 0, capabilities: {add: [], drop: [ALL]}}
          resources: {limits: {}, requests: {}}
- apiVersion: apps/v1
  kind: Deployment
  metadata: {name: sized}
  spec:
    selector: *web
    template:
      metadata: {labels: {app: web}}
      spec:
        initContainers: [{name: setup, image: "app:1", resources: {requests: {cpu: 0.1, memory: 0.1Gi}}}]
        containers:
        - name: app
          image: app:1
          env: [{name: CPU, value: 1000m}, {name: EMPTY, value: ""}]
          resources: {requests: {cpu: 1000m, memory: 1024Mi}, limits: {cpu: 2, memory: 2000M, example.com/gpu: 1}}
        volumes: [{name: scratch, emptyDir: {medium: Memory, sizeLimit: 2048Mi}}]
- apiVersion: apps/v1
  kind: Deployment
  metadata: {name: downward}
  spec:
    selector: *web
    template:
      metadata: {labels: {app: web}}
      spec:
        containers:
        - name: app
          image: app:1
          env:
          - {name: POD, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
          - {name: GOMAXPROCS, valueFrom: {resourceFieldRef: {resource: limits.cpu}}}
          - {name: MEMORY, valueFrom: {resourceFieldRef: {resource: limits.memory, divisor: 1024Ki}}}
          - {name: PASSWORD, valueFrom: {secretKeyRef: {name: password, key: password}}}
          volumeMounts: [{name: info, mountPath: /info, readOnly: false}]
          livenessProbe: {httpGet: {port: 80, httpHeaders: [{name: X-Probe}]}, initialDelaySeconds: 0}
          lifecycle: {preStop: {httpGet: {port: 80, path: /quit}}}
          ports: [{containerPort: 80}]
        volumes:
        - {name: info, downwardAPI: {items: [{path: labels, fieldRef: {fieldPath: metadata.labels}}]}}
        - {name: data, persistentVolumeClaim: {claimName: claim}}
        - name: token
          projected:
            sources:
            - serviceAccountToken: {path: token}
            - configMap: {name: settings, items: [{key: cpu, path: cpu}]}
            - downwardAPI: {items: [{path: namespace, fieldRef: {fieldPath: metadata.namespace}}]}
        - name: cache
          ephemeral:
            volumeClaimTemplate: {spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 0.5Gi}}}}
- apiVersion: apps/v1
  kind: Deployment
  metadata: {name: spread}
  spec:
    selector: *web
    template:
      metadata: {labels: {app: web}}
      spec:
        containers: [{name: app, image: "app:1"}]
        topologySpreadConstraints: [{maxSkew: 1, topologyKey: zone, whenUnsatisfiable: DoNotSchedule, labelSelector: *web}]
        affinity:
          podAffinity:
            requiredDuringSchedulingIgnoredDuringExecution: [{topologyKey: zone, labelSelector: *web, namespaces: []}]
          podAntiAffinity:
            preferredDuringSchedulingIgnoredDuringExecution:
            - {weight: 1, podAffinityTerm: {topologyKey: host, labelSelector: *web, namespaceSelector: {}}}
- apiVersion: apps/v1
  kind: DaemonSet
  metadata: {name: agent}
  spec:
    selector: *web
    updateStrategy: {}
    template:
      metadata: {labels: {app: web}}
      spec:
        hostNetwork: true
        tolerations: [{key: "", operator: Exists, effect: ""}, {key: gpu, value: "", effect: NoExecute, tolerationSeconds: 0}]
        containers: [{name: agent, image: "agent:1", ports: [{containerPort: 9100}]}]
        volumes: [{name: logs, hostPath: {path: /var/log}}]
- apiVersion: apps/v1
  kind: StatefulSet
  metadata: {name: database}
  spec:
    serviceName: headless
    selector: *web
    template: *small
    persistentVolumeClaimRetentionPolicy: {}
    volumeClaimTemplates:
    - metadata: {name: data}
      spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 10Gi}}}
    - apiVersion: v1
      kind: PersistentVolumeClaim
      metadata: {name: log, labels: {}}
      spec: {accessModes: [ReadWriteOnce], volumeMode: Block, resources: {requests: {storage: 1024Mi}}}
      status: {}
- apiVersion: batch/v1
  kind: Job
  metadata: {name: migrate}
  spec:
    backoffLimit: 0
    podFailurePolicy: &retries {rules: [{action: Ignore, onPodConditions: [{type: DisruptionTarget}]}]}
    template: &once
      metadata: {creationTimestamp: null}
      spec: {restartPolicy: Never, containers: [{name: app, image: "app:1", resources: {limits: {cpu: "0.25"}}}]}
- apiVersion: batch/v1
  kind: CronJob
  metadata: {name: nightly}
  spec: {schedule: 0 3 * * *, suspend: false, jobTemplate: {metadata: {}, spec: {podFailurePolicy: *retries, template: *once}}}
- apiVersion: autoscaling/v2
  kind: HorizontalPodAutoscaler
  metadata: {name: by-cpu}
  spec:
    scaleTargetRef: &target {apiVersion: apps/v1, kind: Deployment, name: plain}
    maxReplicas: 5
    metrics: [{type: Resource, resource: {name: cpu, target: {type: Utilization, averageUtilization: 70}}}]
- apiVersion: autoscaling/v2
  kind: HorizontalPodAutoscaler
  metadata: {name: by-load}
  spec:
    scaleTargetRef: *target
    maxReplicas: 5
    behavior: {scaleUp: {}, scaleDown: {stabilizationWindowSeconds: 0, policies: [{type: Pods, value: 1, periodSeconds: 60}]}}
    metrics:
    - {type: Pods, pods: {metric: {name: requests}, target: {type: AverageValue, averageValue: 1000}}}
    - {type: External, external: {metric: {name: queue, selector: *web}, target: {type: Value, value: 30}}}
    - {type: Object, object: {describedObject: *target, metric: {name: hits}, target: {type: Value, value: 0.5}}}
    - {type: Resource, resource: {name: memory, target: {type: AverageValue, averageValue: 0.5Gi}}}
- apiVersion: policy/v1
  kind: PodDisruptionBudget
  metadata: {name: budget}
  spec: {maxUnavailable: 0, selector: {matchLabels: {}}}
- apiVersion: networking.k8s.io/v1
  kind: Ingress
  metadata: {name: site}
  spec:
    defaultBackend: {service: {name: web-service, port: {name: http}}}
    tls: [{hosts: [example.com], secretName: ""}]
    rules: [{host: "", http: {paths: [{path: /, pathType: Prefix, backend: {service: {name: web-service, port: {number: 80}}}}]}}]
- apiVersion: networking.k8s.io/v1
  kind: IngressClass
  metadata: {name: proxy}
  spec: {controller: example.com/proxy, parameters: {kind: Settings, name: proxy}}
- apiVersion: networking.k8s.io/v1
  kind: NetworkPolicy
  metadata: {name: deny-all}
  spec: {podSelector: {}, policyTypes: [Ingress, Egress], ingress: [], egress: []}
- apiVersion: networking.k8s.io/v1
  kind: NetworkPolicy
  metadata: {name: allow-web}
  spec:
    podSelector: *web
    ingress: [{from: [{namespaceSelector: {}, podSelector: *web}], ports: [{port: 80}]}]
    egress: [{to: [{ipBlock: {cidr: 192.0.2.0/24, except: []}}], ports: [{port: 53, protocol: UDP}, {port: 53}]}, {}]
- apiVersion: rbac.authorization.k8s.io/v1
  kind: Role
  metadata: {name: reader}
  rules: [{apiGroups: [""], resources: [pods], resourceNames: [], verbs: [get]}]
- {apiVersion: rbac.authorization.k8s.io/v1, kind: Role, metadata: {name: nothing}, rules: []}
- apiVersion: rbac.authorization.k8s.io/v1
  kind: ClusterRole
  metadata: {name: gathered}
  aggregationRule: {clusterRoleSelectors: [*web]}
- apiVersion: rbac.authorization.k8s.io/v1
  kind: RoleBinding
  metadata: {name: readers}
  roleRef: {kind: Role, name: reader}
  subjects: [{kind: ServiceAccount, name: robot, apiGroup: ""}, {kind: User, name: ada}]
- apiVersion: rbac.authorization.k8s.io/v1
  kind: ClusterRoleBinding
  metadata: {name: gatherers}
  roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: gathered}
  subjects: [{kind: Group, name: staff}, {kind: ServiceAccount, name: robot, namespace: team}]
- apiVersion: coordination.k8s.io/v1
  kind: Lease
  metadata: {name: lock}
  spec: {holderIdentity: "", leaseTransitions: 0, renewTime: "2026-01-02T05:04:05.123456+02:00"}
- apiVersion: v1
  kind: Event
  metadata: {name: started}
  involvedObject: {kind: Pod, name: tool, namespace: ordinary, fieldPath: ""}
  reason: Started
  firstTimestamp: "2026-01-02T03:04:05.678Z"
  lastTimestamp: "2026-01-02T03:04:05+00:00"
- apiVersion: admissionregistration.k8s.io/v1
  kind: ValidatingWebhookConfiguration
  metadata: {name: checks}
  webhooks:
  - &webhook
    name: check.example.com
    admissionReviewVersions: [v1]
    sideEffects: None
    clientConfig: {service: {namespace: team, name: hooks}, caBundle: "ZXhh\nbXBsZQ==\n"}
    namespaceSelector: {matchLabels: {}}
    rules: &rules [{apiGroups: [absent.example.com], apiVersions: [v1], operations: [CREATE], resources: [things]}]
- {apiVersion: admissionregistration.k8s.io/v1, kind: MutatingWebhookConfiguration, metadata: {name: edits}, webhooks: [*webhook]}
- apiVersion: admissionregistration.k8s.io/v1
  kind: ValidatingAdmissionPolicy
  metadata: {name: policy}
  spec: {matchConstraints: {resourceRules: *rules}, validations: [{expression: "true"}]}
- apiVersion: admissionregistration.k8s.io/v1
  kind: ValidatingAdmissionPolicyBinding
  metadata: {name: policy-binding}
  spec:
    policyName: policy
    validationActions: [Deny]
    matchResources: {namespaceSelector: *web}
    paramRef: {name: settings, parameterNotFoundAction: Deny}
- apiVersion: apiextensions.k8s.io/v1
  kind: CustomResourceDefinition
  metadata: {name: kettles.ordinary.example.com}
  spec:
    group: ordinary.example.com
    scope: Namespaced
    names: {kind: Kettle, plural: kettles, shortNames: []}
    versions:
    - name: v1
      served: true
      storage: true
      deprecated: false
      subresources: {status: {}}
      additionalPrinterColumns: [{name: Litres, type: number, jsonPath: .spec.litres, priority: 0}]
      schema:
        openAPIV3Schema:
          type: object
          properties:
            status: {type: object, properties: {}}
            spec:
              type: object
              required: []
              properties:
                litres: {type: number, minimum: 0.0, nullable: false, description: ""}
                teas: {type: array, items: {type: string}, default: []}
- {apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: {name: low}, value: 0, globalDefault: false}
- {apiVersion: storage.k8s.io/v1, kind: StorageClass, metadata: {name: fast}, provisioner: example.com/disk, parameters: {}, mountOptions: []}
- apiVersion: node.k8s.io/v1
  kind: RuntimeClass
  metadata: {name: sandboxed}
  handler: sandboxed
  overhead: {podFixed: {cpu: 0.25}}
  scheduling: {tolerations: [{key: sandboxed, operator: Exists, value: ""}]}
- apiVersion: v1
  kind: Node
  metadata: {name: machine}
  spec:
    unschedulable: false
    taints:
    - {key: node.kubernetes.io/not-ready, effect: NoSchedule}
    - {key: gpu, value: "", effect: NoExecute, timeAdded: "2026-01-02T03:04:05.678Z"}
# These two come last, since they change what the server does with the Pods and claims of their namespace.
- apiVersion: v1
  kind: LimitRange
  metadata: {name: limits}
  spec:
    limits:
    - {type: Container, max: {cpu: 4, memory: 4Gi}, default: {cpu: 1}, min: {cpu: 0.1, ephemeral-storage: 1Mi}}
    - {type: PersistentVolumeClaim, max: {storage: 1024Gi}}
- apiVersion: v1
  kind: ResourceQuota
  metadata: {name: quota}
  spec: {hard: {services: 10, requests.example.com/gpu: 4, count/secrets: 1000}}
