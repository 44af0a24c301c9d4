# The /v1 types that are Drover's own and not Kubernetes kinds: each one's plural and its fields' types.
apiRoot:
  plural: apiRoots
  fields: {apiVersion: "map[json]", path: string}
schema:
  plural: schemas
  fields:
    attributes: map[json]
    collectionActions: map[json]
    collectionMethods: array[string]
    pluralName: string
    resourceActions: map[json]
    resourceFields: map[json]
    resourceMethods: array[string]
schemaDefinition:
  plural: schemaDefinitions
  fields: {definitionType: string, definitions: "map[json]"}
count:
  plural: counts
  fields: {counts: "map[json]"}
subscribe:
  plural: subscribe
  fields:
    resourceType: string
    namespace: string
    id: string
    selector: string
    resourceVersion: string
    mode: string
    debounceMs: int
    stop: boolean
    cluster: string
    snapshot: boolean
    bookmarks: boolean
    query: string
    access: string
apigroup:
  plural: apigroups
  attributes: {group: "", version: v1, kind: APIGroup}
  fields: {name: string, versions: "array[json]", preferredVersion: json}
userpreference:
  plural: userpreferences
  fields: {data: "map[string]"}
syncstatus:
  plural: syncstatuses
  fields: {status: string, count: int, lastContact: date, lastError: string}
management.cattle.io.cluster:
  plural: management.cattle.io.clusters
  attributes: {group: management.cattle.io, version: v3, kind: Cluster}
  fields: {spec: json, status: json}
search:
  plural: search
  fields: {cluster: string, resourceType: string, metadata: json}
applyInput:
  plural: applyInputs
  fields: {yaml: string, defaultNamespace: string}
applyOutput:
  plural: applyOutputs
  fields: {resources: "array[json]"}
