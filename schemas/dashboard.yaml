# /v1 types that exist because the Rancher Dashboard asks for them, in the notation of v1.yaml.
ext.cattle.io.selfuser:
  plural: ext.cattle.io.selfusers
  attributes: {group: ext.cattle.io, version: v1, kind: SelfUser, resource: selfusers, namespaced: false, verbs: [create]}
  fields: {status: json}
ext.cattle.io.passwordchangerequest:
  plural: ext.cattle.io.passwordchangerequests
  attributes:
    group: ext.cattle.io
    version: v1
    kind: PasswordChangeRequest
    resource: passwordchangerequests
    namespaced: false
    verbs: [create]
  fields: {spec: json, status: json}
ext.cattle.io.kubeconfig:
  plural: ext.cattle.io.kubeconfigs
  attributes: {group: ext.cattle.io, version: v1, kind: Kubeconfig, resource: kubeconfigs, namespaced: false, verbs: [create]}
  fields: {spec: json, status: json}
# Drover provisions nothing, but the side bar shows no clusters without this schema.
provisioning.cattle.io.cluster:
  plural: provisioning.cattle.io.clusters
  attributes:
    group: provisioning.cattle.io
    version: v1
    kind: Cluster
    resource: clusters
    namespaced: true
    verbs: [get, list, watch]
    columns: [{name: Name, type: string, format: name, description: "", priority: 0, field: "$.metadata.fields[0]"}]
  fields: {spec: json, status: json}
