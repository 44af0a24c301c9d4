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
