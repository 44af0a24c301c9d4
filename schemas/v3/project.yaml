# The types under /v3/project/<id>, apart from workloads and secrets.

configMap:
  roots: [project]
  source: configmap
  embed: {inProject: ""}
  fields:
    data: {type: "map[string]", at: "", as: data}
    binaryData: map[base64]
    immutable: boolean

dnsRecord:
  roots: [project]
  source: service
  embed: {inProject: "", described: "", stateful: "", published: ""}
  fields:
    name: {type: dnsLabel, at: metadata.name, required: true, update: false}
    ipAddresses: {type: "array[string]", annotation: true}
    targetWorkloadIds: {type: "array[reference[workload]]", annotation: true}
    targetDnsRecordIds: {type: "array[reference[dnsRecord]]", annotation: true}
    workloadId: {type: "reference[workload]", at: null, readOnly: true}
  under:
    spec:
      hostname: {at: externalName}
      selector: map[string]
      clusterIp: {at: clusterIP, as: clusterIp, readOnly: true}
      clusterIPs: {type: "array[string]", readOnly: true}
      ports: {type: "array[servicePort]", readOnly: true}
      ipFamilies: array[string]
      ipFamilyPolicy: string
      trafficDistribution: string

service:
  roots: [project]
  source: service
  embed: {dnsRecord: ""}
  under:
    spec:
      kind: {at: type, options: [ClusterIP, NodePort, LoadBalancer, ExternalName]}
      clusterIp: {at: clusterIP, as: clusterIp, update: false}
      ports: array[servicePort]
      allocateLoadBalancerNodePorts: boolean
      externalIPs: array[string]
      externalTrafficPolicy: string
      healthCheckNodePort: int
      internalTrafficPolicy: string
      loadBalancerClass: string
      loadBalancerIP: string
      loadBalancerSourceRanges: array[string]
      publishNotReadyAddresses: boolean
      sessionAffinity: string
      sessionAffinityConfig: json

servicePort:
  fields:
    name: string
    port: {type: int, required: true, min: 1, max: 65535}
    protocol: {options: [TCP, UDP, SCTP]}
    targetPort: intOrString
    nodePort: int
    appProtocol: string

ingress:
  roots: [project]
  plural: ingresses
  source: networking.k8s.io.ingress
  as: ingress
  embed: {inProject: "", described: "", stateful: "", published: ""}
  fields:
    status: json
  under:
    spec:
      ingressClassName: string
      defaultBackend: ingressBackend
      rules: array[ingressRule]
      tls: array[ingressTLS]

ingressRule:
  fields:
    host: string
    paths: {type: "array[httpIngressPath]", at: http.paths}

httpIngressPath:
  embed: {ingressBackend: backend}
  fields:
    path: string
    pathType: {options: [Exact, Prefix, ImplementationSpecific], default: ImplementationSpecific}

ingressBackend:
  fields:
    serviceId: {type: "reference[service]", at: service.name, as: neighbour}
    targetPort: {type: intOrString, at: service.port, as: backendPort}
    workloadIds: array[reference[workload]]
    resource: json

ingressTLS:
  fields:
    hosts: array[string]
    certificateId: {type: "reference[certificate]", at: secretName, as: certificate}

claimSpec:
  under:
    spec:
      accessModes: {type: "array[string]", default: [ReadWriteOnce]}
      resources: resourceRequirements
      selector: labelSelector
      storageClassId: {type: "reference[storageClass]", at: storageClassName}
      volumeId: {type: "reference[persistentVolume]", at: volumeName}
      volumeMode: string
      volumeAttributesClassName: string
      dataSource: json
      dataSourceRef: json

persistentVolumeClaim:
  roots: [project]
  source: persistentvolumeclaim
  embed: {inProject: "", stateful: "", claimSpec: ""}
  fields:
    status: json

horizontalPodAutoscaler:
  roots: [project]
  source: autoscaling.horizontalpodautoscaler
  embed: {inProject: "", described: "", stateful: ""}
  under:
    spec:
      workloadId: {type: "reference[workload]", at: scaleTargetRef, as: workload, required: true}
      minReplicas: int
      maxReplicas: {type: int, required: true, min: 1}
      metrics: array[metric]
      behavior: json
    status:
      currentReplicas: int
      desiredReplicas: int
      observedGeneration: int
      lastScaleTime: date
      conditions: array[condition]

metric:
  as: metric
  fields:
    type: {options: [Resource, ContainerResource, Pods, Object, External], required: true}
    name: {required: true}
    container: string
    selector: labelSelector
    describedObject: json
    target: metricTarget
    current: {type: metricValueStatus, readOnly: true}

metricValueStatus:
  fields:
    utilization: {type: int, at: averageUtilization}
    value: string
    averageValue: string

metricTarget:
  embed: {metricValueStatus: ""}
  fields:
    type: {options: [Utilization, Value, AverageValue]}
