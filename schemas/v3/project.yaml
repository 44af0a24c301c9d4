# The types under /v3/project/<id>, apart from workloads and secrets.

configMap:
  roots: [project]
  source: configmap
  embed: {inProject: ""}
  fields:
    data: {type: "map[string]", at: "", as: data}
    binaryData: map[base64]
    immutable: boolean
