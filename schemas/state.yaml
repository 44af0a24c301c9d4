# How an object gets its metadata.state. docs/state.md explains the steps and the rule language.
# A kind's settings are `defaults`, overlaid key by key with `groups` (by suffix), then `kinds`.

defaults:
  # Condition type: the status that makes the object `error`.
  faults: {Stalled: "True", Failed: "True"}
  fault_reason: Error

  # Condition type: state name, or null for the condition's reason.
  # False is an error and always names the state. Unknown is transitioning.
  milestones:
    AbleToScale: pending
    Active: activating
    AddonDeploy: provisioning
    AgentDeployed: provisioning
    BackingNamespaceCreated: configuring
    Built: building
    CertsGenerated: provisioning
    ConfigOK: configuring
    Created: creating
    CreatorMadeOwner: configuring
    DefaultNamespaceAssigned: configuring
    DefaultNetworkPolicyCreated: configuring
    DefaultProjectCreated: configuring
    Deployed: deploying
    DockerProvisioned: provisioning
    Downloaded: downloading
    Drained: draining
    Inactive: deactivating
    InitialRolesPopulated: activating
    Initialized: initializing
    Installed: installing
    NodeHealthy: null
    NodeReady: null
    NodesCreated: provisioning
    Pending: pending
    PodScheduled: scheduling
    Processed: processed
    Provisioned: provisioning
    Reconciled: reconciling
    Refreshed: refreshed
    Registered: registering
    Removed: removing
    RunCompleted: running
    Saved: saving
    ScalingActive: pending
    Updated: updating
    Updating: updating
    Upgraded: upgrading
    Waiting: waiting
    etcd: provisioning

  # True is transitioning.
  activities:
    Deleting: null
    Paused: null
    Reconciling: reconciling
    ScalingDown: null
    ScalingUp: null

  # False is transitioning. Unknown is an error.
  readiness:
    Available: updating
    BootstrapConfigReady: null
    Completed: activating
    InfrastructureReady: null
    MachinesReady: updating
    Ready: unavailable

  # Exceptions to the tables above: False says nothing, always or on an object that is Ready.
  healthy_when_false: [Drained, Inactive, Pending, Removed, Updating, Waiting]
  healthy_when_false_if_ready: [Active, Completed, Upgraded]

  # These name the state whatever the conditions say, and end a transition.
  settled_phases: [Succeeded, Bound]
  # Compared in lower case.
  failed_phases: [failed, error, lost]

  fallback:
    - {if: {condition: {type: Ready, status: "True"}}, message: Resource is Ready}
    - {message: Resource is current}

# Tried before a kind's own fallback.
common_fallback:
  - if: {set: metadata.deletionTimestamp}
    name: removing
    flag: transitioning
    message: Resource scheduled for deletion
  - if: {differ: [metadata.generation, status.observedGeneration], whole: [metadata.generation, status.observedGeneration]}
    <<: &in-progress {name: in-progress, flag: transitioning}
    message: "{kind} generation is {metadata.generation}, but latest observed generation is {status.observedGeneration}"
  - {if: {mistyped: status}}
  - if: {condition: {type: Stalled, status: "True"}}
    <<: &failed {name: failed, flag: error}
    message: "{message}"

groups:
  # Rancher's controllers set any milestone False to report that its step failed.
  cattle.io:
    healthy_when_false: []
    healthy_when_false_if_ready: []
    explained_unready_is_error: true
    has_update_time: true
  # Knative keeps False for failure, and says Unknown while it works.
  knative.dev:
    flags:
      - {type: Ready, status: Unknown, flag: transitioning}

# By /v1 type id.
kinds:
  configmap: &always-ready
    fallback: [{message: Resource is always ready}]
  secret: *always-ready
  batch.cronjob: *always-ready

  pod:
    flags:
      - {type: Initialized, status: "False", flag: transitioning}
      - {type: PodScheduled, status: "False", reason: SchedulingGated, flag: transitioning}
    failed_phases: [failed, unknown]
    container_faults:
      - CrashLoopBackOff
      - CreateContainerConfigError
      - CreateContainerError
      - ErrImageNeverPull
      - ErrImagePull
      - ImageInspectError
      - ImagePullBackOff
      - InvalidImageName
      - OOMKilled
      - PostStartHookError
      - PreCreateHookError
      - PreStartHookError
      - RegistryUnavailable
      - RunContainerError
      - SignatureValidationFailed

  node:
    faults: {OutOfDisk: "True", MemoryPressure: "True", DiskPressure: "True", NetworkUnavailable: "True"}
    flags:
      - {type: Ready, status: "False", flag: error}

  namespace:
    flags:
      - {type: NamespaceDeletionContentFailure, status: "True", flag: error}
      - {type: NamespaceDeletionDiscoveryFailure, status: "True", flag: error}
      - {type: NamespaceDeletionGroupVersionParsingFailure, status: "True", flag: error}

  replicationcontroller:
    faults: {ReplicaFailure: "True"}

  service:
    fallback:
      - if: {equal: {spec.type: LoadBalancer}}
        unless: {set: spec.clusterIP}
        <<: *in-progress
        message: "ClusterIP not set. Service type: LoadBalancer"
      - if: {equal: {spec.type: LoadBalancer}}
        unless: {set: status.loadBalancer.ingress}
        name: pending
        flag: transitioning
        message: [Service is ready, Load balancer is being provisioned]
      - {message: Service is ready}

  apiextensions.k8s.io.customresourcedefinition:
    fallback:
      - {if: {condition: {type: NamesAccepted, status: "False"}}, <<: *failed, message: "{message}"}
      - {if: {condition: {type: Established, status: "True"}}, message: CRD is established}
      - if: {condition: {type: Established, status: "False"}}
        unless: {condition: {type: Established, reason: Installing}}
        <<: *failed
        message: "{message}"
      - {<<: *in-progress, message: Install in progress}

  apiregistration.k8s.io.apiservice:
    flags:
      - {type: Available, status: "False", flag: error}

  apps.daemonset:
    numbers:
      wanted: {at: status.desiredNumberScheduled}
      current: {at: status.currentNumberScheduled}
      updated: {at: status.updatedNumberScheduled}
      available: {at: status.numberAvailable}
      ready: {at: status.numberReady}
    fallback:
      - {unless: {whole: [status.observedGeneration]}, <<: *in-progress, message: "{kind} status.observedGeneration not found"}
      - {if: {below: [current, wanted]}, <<: *in-progress, message: "Current: {current}/{wanted}"}
      - &few-updated {if: {below: [updated, wanted]}, <<: *in-progress, message: "Updated: {updated}/{wanted}"}
      - &few-available {if: {below: [available, wanted]}, <<: *in-progress, message: "Available: {available}/{wanted}"}
      - &few-ready {if: {below: [ready, wanted]}, <<: *in-progress, message: "Ready: {ready}/{wanted}"}
      - {message: "All replicas scheduled as expected. Replicas: {wanted}"}

  apps.deployment:
    faults: {ReplicaFailure: "True", Progressing: "False"}
    has_update_time: true
    numbers:
      <<: &replicas
        wanted: {at: spec.replicas, default: 1}
        replicas: {at: status.replicas}
        surplus: {at: status.replicas, minus: wanted}
        updated: {at: status.updatedReplicas}
        available: {at: status.availableReplicas}
        ready: {at: status.readyReplicas}
      # The largest int32 is how Kubernetes says "no deadline"; Progressing is then not reported.
      deadline: {at: spec.progressDeadlineSeconds, default: 2147483647}
    fallback:
      - &few-replicas {if: {below: [replicas, wanted]}, <<: *in-progress, message: "Replicas: {replicas}/{wanted}"}
      - *few-updated
      - &surplus {if: {below: [wanted, replicas]}, <<: *in-progress, message: "Pending termination: {surplus}"}
      - {if: {below: [available, updated]}, <<: *in-progress, message: "Available: {available}/{updated}"}
      - *few-ready
      - if: {below: [deadline, 2147483647]}
        unless: {condition: {type: Progressing, status: "True", reason: NewReplicaSetAvailable}}
        <<: *in-progress
        message: ReplicaSet not Available
      - {unless: {condition: {type: Available, status: "True"}}, <<: *in-progress, message: Deployment not Available}
      - {message: "Deployment is available. Replicas: {replicas}"}

  apps.replicaset:
    faults: {ReplicaFailure: "True"}
    numbers:
      <<: *replicas
      labelled: {at: status.fullyLabeledReplicas}
    fallback:
      - {if: {below: [labelled, wanted]}, <<: *in-progress, message: "Labelled: {labelled}/{wanted}"}
      - *few-available
      - *few-ready
      - *surplus
      - {message: "ReplicaSet is available. Replicas: {replicas}"}

  apps.statefulset:
    numbers:
      <<: *replicas
      current: {at: status.currentReplicas}
      partition: {at: spec.updateStrategy.rollingUpdate.partition, default: -1}
      due: {at: spec.replicas, default: 1, minus: partition}
    fallback:
      - {if: {equal: {spec.updateStrategy.type: OnDelete}}, message: StatefulSet is using the ondelete update strategy}
      - *few-replicas
      - *few-ready
      - *surplus
      - {if: {below: [updated, due]}, unless: {below: [partition, 0]}, <<: *in-progress, message: "updated: {updated}/{due}"}
      - {unless: {below: [partition, 0]}, message: "Partition rollout complete. updated: {updated}"}
      - {if: {below: [current, wanted]}, <<: *in-progress, message: "current: {current}/{wanted}"}
      - if: {differ: [status.currentRevision, status.updateRevision]}
        <<: *in-progress
        message: Waiting for updated revision to match current
      - {message: "All replicas scheduled as expected. Replicas: {replicas}"}

  autoscaling.horizontalpodautoscaler:
    flags:
      - {type: ScalingActive, status: "False", reason: ScalingDisabled, flag: null}

  batch.job:
    numbers:
      parallelism: {at: spec.parallelism, default: 1}
      completions: {at: spec.completions, default: parallelism}
      succeeded: {at: status.succeeded}
      active: {at: status.active}
      failed: {at: status.failed}
    fallback:
      - {if: {condition: {type: Complete, status: "True"}}, message: "Job Completed. succeeded: {succeeded}/{completions}"}
      - {unless: {set: status.startTime}, <<: *in-progress, message: Job not started}
      - {message: "Job in progress. success:{succeeded}, active: {active}, failed: {failed}"}

  certificates.k8s.io.certificatesigningrequest:
    has_update_time: true

  helm.cattle.io.helmchart:
    faults: {Failed: "True"}

  policy.poddisruptionbudget:
    fallback: [{message: AllowedDisruptions has been computed.}]
