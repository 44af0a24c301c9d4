# Pods and the seven kinds of workload, under /v3/project/<id>.

# A pod, or a workload's template for one.
podTemplate:
  fields:
    labels: {type: "map[string]", at: metadata.labels, as: guarded}
    annotations: {type: "map[string]", at: metadata.annotations, as: guarded}
    containers: {type: "array[container]", at: "", as: containers, required: true}
  under:
    spec:
      scheduling: {type: scheduling, at: ""}
      volumes: array[volume]
      imagePullSecrets: array[localObjectReference]
      activeDeadlineSeconds: int
      automountServiceAccountToken: boolean
      dnsConfig: podDNSConfig
      dnsPolicy: string
      enableServiceLinks: boolean
      hostAliases: array[json]
      hostIPC: &off {type: boolean, default: false}
      hostNetwork: *off
      hostPID: *off
      hostUsers: boolean
      hostname: string
      os: json
      overhead: map[string]
      preemptionPolicy: string
      readinessGates: array[json]
      resourceClaims: array[json]
      resources: resourceRequirements
      restartPolicy: {options: [Always, OnFailure, Never]}
      runtimeClassName: string
      schedulingGates: array[json]
      serviceAccountName: {at: "", as: serviceAccount}
      setHostnameAsFQDN: boolean
      shareProcessNamespace: boolean
      subdomain: string
      terminationGracePeriodSeconds: int
      topologySpreadConstraints: array[json]
    spec.securityContext:
      uid: {type: int, at: runAsUser}
      runAsGroup: int
      runAsNonRoot: boolean
      fsgid: {type: int, at: fsGroup}
      fsGroupChangePolicy: string
      gids: {type: "array[int]", at: supplementalGroups}
      supplementalGroupsPolicy: string
      sysctls: array[json]
      appArmorProfile: json
      seccompProfile: json
      windowsOptions: json

podDNSConfig:
  fields:
    nameservers: array[string]
    searches: array[string]
    options: array[json]

scheduling:
  fields:
    node: {type: nodeScheduling, at: ""}
    tolerate: {type: "array[toleration]", at: tolerations}
    scheduler: {at: schedulerName}
    priority: int
    priorityClassName: string

nodeScheduling:
  as: nodeScheduling
  fields:
    nodeId: {type: "reference[node]", at: nodeName, as: node}
    requireAll: &expressions {type: "array[string]", maxLength: 4096}
    requireAny: *expressions
    preferred: *expressions

toleration:
  fields: {key: string, operator: string, value: string, effect: string, tolerationSeconds: int}

container:
  fields:
    name: {type: dnsLabel, required: true}
    image: {as: trimmed}
    imagePullPolicy: {options: [Always, IfNotPresent, Never]}
    entrypoint: {type: "array[string]", at: command}
    command: {type: "array[string]", at: args}
    workingDir: string
    env: array[envVar]
    envFrom: array[json]
    environment: {type: json, at: null, refused: use env}
    environmentFrom: {type: json, at: null, refused: use envFrom}
    ports: {type: "array[containerPort]", default: []}
    resources: resourceRequirements
    resizePolicy: array[json]
    restartPolicy: string
    volumeMounts: array[volumeMount]
    volumeDevices: array[json]
    livenessProbe: probe
    readinessProbe: probe
    startupProbe: probe
    stdin: *off
    stdinOnce: *off
    tty: *off
    terminationMessagePath: string
    terminationMessagePolicy: string
  under:
    lifecycle: {postStart: lifecycleHandler, preStop: lifecycleHandler, stopSignal: string}
    securityContext:
      uid: {type: int, at: runAsUser}
      runAsGroup: int
      runAsNonRoot: boolean
      privileged: boolean
      allowPrivilegeEscalation: boolean
      readOnly: {type: boolean, at: readOnlyRootFilesystem}
      capAdd: {type: "array[string]", at: capabilities.add}
      capDrop: {type: "array[string]", at: capabilities.drop}
      procMount: string
      appArmorProfile: json
      seccompProfile: json
      windowsOptions: json
    # The `containers` codec brings these in from the rest of the pod.
    added:
      initContainer: {type: boolean, at: init, default: false}
      state: {readOnly: true}
      transitioning: {readOnly: true}
      transitioningMessage: {readOnly: true}
      restartCount: {type: int, readOnly: true}
      exitCode: {type: int, readOnly: true}

envVar:
  fields: {name: string, value: string, valueFrom: json}

volumeMount:
  fields:
    name: string
    mountPath: string
    subPath: string
    subPathExpr: string
    readOnly: *off
    recursiveReadOnly: string
    mountPropagation: string

containerPort:
  fields:
    containerPort: {type: int, required: true, min: 1, max: 65535}
    protocol: {options: [TCP, UDP, SCTP], default: TCP}
    kind: {options: [ClusterIP, NodePort, LoadBalancer, HostPort]}
    sourcePort: {type: int, min: 0, max: 65535, default: 0}
    hostPort: {type: int, min: 0, max: 65535}
    hostIp: {at: hostIP}
    name: string
    dnsName: string

handler:
  fields:
    command: array[string]
    tcp: {type: boolean, default: false}
    host: string
    port: intOrString
    path: string
    scheme: string
    httpHeaders: array[json]

lifecycleHandler:
  as: handler
  embed: {handler: ""}
  fields: {sleep: json}

probe:
  as: handler
  embed: {handler: ""}
  fields:
    grpc: json
    initialDelaySeconds: int
    periodSeconds: int
    timeoutSeconds: int
    successThreshold: int
    failureThreshold: int
    terminationGracePeriodSeconds: int

volume:
  fields:
    name: {required: true}
    persistentVolumeClaim: persistentVolumeClaimVolumeSource
    hostPath: hostPathVolumeSource
    awsElasticBlockStore: json
    azureDisk: json
    azureFile: json
    cephfs: json
    cinder: json
    configMap: json
    csi: json
    downwardAPI: json
    emptyDir: json
    ephemeral: json
    fc: json
    flexVolume: json
    gcePersistentDisk: json
    image: json
    iscsi: json
    nfs: json
    portworxVolume: json
    projected: json
    rbd: json
    secret: json
    vsphereVolume: json

persistentVolumeClaimVolumeSource:
  fields:
    persistentVolumeClaimId: {type: "reference[persistentVolumeClaim]", at: claimName, as: neighbour}
    readOnly: boolean

pod:
  roots: [project]
  source: pod
  embed: {inProject: "", podTemplate: "", described: "", stateful: "", published: ""}
  fields:
    nodeId: {type: "reference[node]", at: spec.nodeName, as: node, update: false}
    workloadId: {type: "reference[workload]", at: null, readOnly: true}
    ephemeralContainers: {type: "array[json]", at: spec.ephemeralContainers, readOnly: true}
    status: podStatus

podStatus:
  fields:
    phase: string
    reason: string
    message: string
    podIp: {at: podIP}
    podIPs: array[json]
    nodeIp: {at: hostIP}
    nominatedNodeName: string
    qosClass: string
    startTime: date
    conditions: array[json]
    containerStatuses: array[json]
    initContainerStatuses: array[json]
    ephemeralContainerStatuses: array[json]

workloadMetadata:
  embed: {inProject: "", stateful: "", published: ""}
  fields:
    workloadLabels: {type: "map[string]", at: metadata.labels, as: guarded}
    workloadAnnotations: {type: "map[string]", at: metadata.annotations, as: guarded}

selecting:
  embed: {workloadMetadata: "", podTemplate: spec.template}
  fields:
    selector: {type: labelSelector, at: spec.selector, update: false}

scaling:
  embed: {selecting: ""}
  fields:
    scale: {type: int, at: spec.replicas, min: 0}

# Kubernetes leaves out a count of zero, and scripts poll these.
observed:
  fields:
    observedGeneration: &count {type: int, default: 0}
    conditions: array[json]

replicated:
  embed: {observed: ""}
  fields: {replicas: *count, readyReplicas: *count, availableReplicas: *count, terminatingReplicas: int}

deploymentStatus:
  embed: {replicated: ""}
  fields: {updatedReplicas: *count, unavailableReplicas: *count, collisionCount: int}

replicaSetStatus:
  embed: {replicated: ""}
  fields: {fullyLabeledReplicas: *count}

statefulSetStatus:
  embed: {replicated: ""}
  fields:
    {currentReplicas: *count, updatedReplicas: *count, currentRevision: string, updateRevision: string, collisionCount: int}

daemonSetStatus:
  embed: {observed: ""}
  fields:
    currentNumberScheduled: *count
    desiredNumberScheduled: *count
    updatedNumberScheduled: *count
    numberMisscheduled: *count
    numberReady: *count
    numberAvailable: *count
    numberUnavailable: *count
    collisionCount: int

jobStatus:
  fields:
    active: *count
    succeeded: *count
    failed: *count
    ready: int
    terminating: int
    startTime: string
    completionTime: string
    completedIndexes: string
    failedIndexes: string
    conditions: array[json]

deployment:
  roots: [project]
  base: workload
  source: apps.deployment
  embed: {scaling: ""}
  fields:
    deploymentStatus: {type: deploymentStatus, at: status}
  under:
    spec:
      paused: {type: boolean, default: false}
      deploymentConfig: {type: deploymentConfig, at: ""}

# A strategy comes after its parameters, which it removes if it takes none.
deploymentConfig:
  fields:
    maxSurge: {type: intOrString, at: strategy.rollingUpdate.maxSurge}
    maxUnavailable: {type: intOrString, at: strategy.rollingUpdate.maxUnavailable}
    strategy: {as: strategy, options: [RollingUpdate, Recreate]}
    minReadySeconds: {type: int, default: 0}
    progressDeadlineSeconds: int
    revisionHistoryLimit: int

deploymentRollbackInput:
  fields:
    replicaSetId: {type: "reference[replicaSet]", required: true}

daemonSet:
  roots: [project]
  base: workload
  source: apps.daemonset
  embed: {selecting: ""}
  fields:
    daemonSetStatus: {type: daemonSetStatus, at: status}
  under:
    spec:
      daemonSetConfig: {type: daemonSetConfig, at: ""}

daemonSetConfig:
  fields:
    maxUnavailable: {type: intOrString, at: updateStrategy.rollingUpdate.maxUnavailable}
    strategy: &update-strategy {at: updateStrategy, as: strategy, options: [RollingUpdate, OnDelete]}
    minReadySeconds: {type: int, default: 0}
    revisionHistoryLimit: int

statefulSet:
  roots: [project]
  base: workload
  source: apps.statefulset
  embed: {scaling: ""}
  fields:
    statefulSetStatus: {type: statefulSetStatus, at: status}
  under:
    spec:
      statefulSetConfig: {type: statefulSetConfig, at: ""}
      minReadySeconds: int
      ordinals: json
      persistentVolumeClaimRetentionPolicy: json

statefulSetConfig:
  fields:
    partition: {type: int, at: updateStrategy.rollingUpdate.partition}
    strategy: *update-strategy
    revisionHistoryLimit: int
    serviceName: {update: false}
    podManagementPolicy: {options: [OrderedReady, Parallel], update: false}
    volumeClaimTemplates: {type: "array[volumeClaimTemplate]", update: false}

volumeClaimTemplate:
  embed: {claimSpec: ""}
  under:
    metadata:
      name: {required: true}
      labels: map[string]
      annotations: map[string]

replicaSet:
  roots: [project]
  base: workload
  source: apps.replicaset
  embed: {scaling: ""}
  fields:
    replicaSetStatus: {type: replicaSetStatus, at: status}
  under:
    spec:
      replicaSetConfig: {type: replicaSetConfig, at: ""}

replicaSetConfig: &replica-config
  fields:
    minReadySeconds: {type: int, default: 0}

replicationController:
  roots: [project]
  base: workload
  source: replicationcontroller
  embed: {scaling: ""}
  fields:
    replicationControllerStatus: {type: replicaSetStatus, at: status}
  under:
    spec:
      selector: {type: labelSelector, as: plainSelector, update: false}
      replicationControllerConfig: {type: replicationControllerConfig, at: ""}

replicationControllerConfig: *replica-config

jobSpec:
  embed: {podTemplate: template}
  fields:
    restartPolicy: {at: template.spec.restartPolicy, options: [OnFailure, Never], default: OnFailure}
    completionMode: string
    ttlSecondsAfterFinished: int

job:
  roots: [project]
  base: workload
  source: batch.job
  embed: {workloadMetadata: "", jobSpec: spec}
  fields:
    jobStatus: {type: jobStatus, at: status}
  under:
    spec:
      jobConfig: {type: jobConfig, at: ""}
      selector: {type: labelSelector, update: false}
      suspend: boolean

jobConfig:
  fields:
    {parallelism: int, completions: int, backoffLimit: int, activeDeadlineSeconds: int, manualSelector: boolean}

cronJob:
  roots: [project]
  base: workload
  source: batch.cronjob
  embed: {workloadMetadata: "", jobSpec: spec.jobTemplate.spec}
  fields:
    cronJobStatus: {type: json, at: status}
  under:
    spec:
      cronJobConfig: {type: cronJobConfig, at: "", required: true}
      timeZone: string

cronJobConfig:
  fields:
    schedule: {required: true}
    concurrencyPolicy: {options: [Allow, Forbid, Replace]}
    startingDeadlineSeconds: int
    successfulJobsHistoryLimit: int
    failedJobsHistoryLimit: int
    suspend: boolean
    jobLabels: {type: "map[string]", at: jobTemplate.metadata.labels}
    jobAnnotations: {type: "map[string]", at: jobTemplate.metadata.annotations}
  under:
    jobTemplate.spec:
      jobConfig: {type: jobConfig, at: ""}

# Only the schema: each resource is read and written as its own kind. Of fields that share a name, the last counts.
workload:
  roots: [project]
  embed: {cronJob: "", job: "", replicationController: "", replicaSet: "", statefulSet: "", daemonSet: "", deployment: ""}
  fields:
    cronJobConfig: cronJobConfig
