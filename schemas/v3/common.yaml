# Parts that types under every root embed. docs/v3.md describes the notation.

# What every stored resource has. `named` adds the object's own name, for types without a displayName.
metadata:
  under:
    metadata:
      uuid: {at: uid, readOnly: true}
      created: {type: date, at: creationTimestamp, readOnly: true}
      removed: {type: date, at: deletionTimestamp, readOnly: true}
      labels: {type: "map[string]", as: guarded}
      annotations: {type: "map[string]", as: guarded}
      ownerReferences: {type: "array[ownerReference]", readOnly: true}
      creatorId: {type: "reference[user]", annotation: true, readOnly: true}

named:
  embed: {metadata: ""}
  fields:
    name: {type: hostname, at: metadata.name, required: true, update: false}

inProject:
  embed: {named: ""}
  fields:
    namespaceId: {type: "reference[namespace]", at: metadata.namespace, required: true, update: false}
    projectId: {type: "reference[project]", at: null, readOnly: true}

described:
  fields:
    description: {annotation: true}

# Filled from the object's state summary.
stateful:
  fields:
    state: {at: null, readOnly: true}
    transitioning: {at: null, readOnly: true, options: ["yes", "no", error]}
    transitioningMessage: {at: null, readOnly: true}

ownerReference:
  fields:
    {apiVersion: string, kind: string, name: string, uid: string, controller: boolean, blockOwnerDeletion: boolean}

condition:
  fields:
    type: string
    status: string
    reason: string
    message: string
    lastTransitionTime: date
    lastUpdateTime: date
    lastHeartbeatTime: date

labelSelector:
  fields:
    matchLabels: map[string]
    matchExpressions: array[labelSelectorRequirement]

labelSelectorRequirement:
  fields:
    key: string
    operator: string
    values: array[string]

resourceQuotaLimit:
  fields:
    pods: string
    services: string
    replicationControllers: string
    secrets: string
    configMaps: string
    persistentVolumeClaims: string
    servicesNodePorts: string
    servicesLoadBalancers: string
    requestsCpu: string
    requestsMemory: string
    requestsStorage: string
    limitsCpu: string
    limitsMemory: string
    extended: {type: json, at: null, refused: a quota covers only the resources that have a field}

namespaceResourceQuota:
  fields:
    limit: resourceQuotaLimit

containerResourceLimit:
  fields: {requestsCpu: string, requestsMemory: string, limitsCpu: string, limitsMemory: string}

localObjectReference:
  fields: {name: string}

resourceRequirements:
  fields:
    limits: map[string]
    requests: map[string]
    claims: array[json]

hostPathVolumeSource:
  fields:
    path: string
    kind: {at: type}

publicEndpoint:
  fields:
    addresses: array[string]
    port: int
    protocol: string
    hostname: string
    path: string
    allNodes: boolean
    nodeId: reference[node]
    serviceId: reference[service]
    ingressId: reference[ingress]
    podId: reference[pod]

published:
  fields:
    publicEndpoints: {type: "array[publicEndpoint]", at: null, readOnly: true}
