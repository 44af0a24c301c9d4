# The types under /v3/cluster/<id>.

namespace:
  roots: [cluster]
  source: namespace
  embed: {named: "", described: "", stateful: ""}
  fields:
    name: {type: dnsLabel, at: metadata.name, required: true, update: false}
    projectId: {type: "reference[project]", annotation: true, update: false}
    resourceQuota: {type: namespaceResourceQuota, annotation: true}
    containerDefaultResourceLimit: {type: containerResourceLimit, annotation: true}

namespaceMove:
  fields:
    projectId: reference[project]

importClusterYamlInput:
  fields:
    yaml: {required: true}
    namespace: dnsLabel
    defaultNamespace: dnsLabel
    projectId: reference[project]

importYamlOutput:
  fields: {message: string}

node:
  roots: [management, cluster]
  source: node
  methods: [GET, PUT, DELETE]
  embed: {metadata: "", described: "", stateful: ""}
  fields:
    name: &own-name {at: metadata.name, readOnly: true}
    nodeName: *own-name
    requestedHostname: *own-name
    clusterId: {type: "reference[cluster]", at: null, readOnly: true}
    hostname: &computed {at: null, readOnly: true}
    ipAddress: *computed
    externalIpAddress: *computed
    worker: &role {type: boolean, at: null, readOnly: true}
    controlPlane: *role
    etcd: *role
    info: {type: json, at: null, readOnly: true}
  under:
    spec:
      unschedulable: {type: boolean, default: false, readOnly: true}
      taints: array[taint]
      nodeTaints: {type: "array[taint]", at: taints, readOnly: true}
      podCidr: {at: podCIDR, readOnly: true}
      podCidrs: {type: "array[string]", at: podCIDRs, readOnly: true}
      providerId: {at: providerID, readOnly: true}
    status:
      capacity: map[string]
      allocatable: map[string]
      conditions: array[condition]
      volumesInUse: array[string]

taint:
  fields:
    key: {required: true}
    value: string
    effect: {options: [NoSchedule, PreferNoSchedule, NoExecute], required: true}
    timeAdded: date

# Always empty, since Drover provisions nothing. Rancher's CLI lists these before it lists nodes.
nodePool:
  roots: [management]
  methods: [GET]
  fields:
    clusterId: {type: "reference[cluster]", readOnly: true}

nodeDrainInput:
  fields:
    force: {type: boolean, default: false}
    ignoreDaemonSets: {type: boolean, default: true}
    deleteLocalData: {type: boolean, default: false}
    gracePeriod: {type: int, default: -1, min: -1}
    timeout: {type: int, default: 120, min: 1, max: 10800}

persistentVolume:
  roots: [cluster]
  source: persistentvolume
  embed: {named: "", described: "", stateful: ""}
  fields:
    status: json
  under:
    spec:
      accessModes: array[string]
      capacity: map[string]
      claimRef: json
      mountOptions: array[string]
      persistentVolumeReclaimPolicy: string
      storageClassId: {type: "reference[storageClass]", at: storageClassName}
      volumeAttributesClassName: string
      volumeMode: {update: false}
      hostPath: {type: hostPathVolumeSource, update: false}
      nodeAffinity: &fixed {type: json, update: false}
      awsElasticBlockStore: *fixed
      azureDisk: *fixed
      azureFile: *fixed
      cephfs: *fixed
      cinder: *fixed
      csi: *fixed
      fc: *fixed
      flexVolume: *fixed
      gcePersistentDisk: *fixed
      iscsi: *fixed
      local: *fixed
      nfs: *fixed
      portworxVolume: *fixed
      rbd: *fixed
      vsphereVolume: *fixed

storageClass:
  roots: [cluster]
  plural: storageClasses
  source: storage.k8s.io.storageclass
  embed: {named: "", described: ""}
  fields:
    provisioner: {required: true, update: false}
    parameters: {type: "map[string]", update: false}
    reclaimPolicy: {options: [Delete, Retain], update: false}
    volumeBindingMode: {options: [Immediate, WaitForFirstConsumer], update: false}
    allowVolumeExpansion: boolean
    allowedTopologies: array[json]
    mountOptions: array[string]
