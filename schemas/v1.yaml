# The /v1 types that are Drover's own and not Kubernetes kinds: each one's plural and its fields' types.
# One with `attributes` and no fields is described by the cluster's OpenAPI model of that kind.
# `writable` marks the fields as ones that a client may send, although the type has no PUT.
apiRoot:
  plural: apiRoots
  fields: {apiVersion: "map[json]", path: string}
schema:
  plural: schemas
  fields:
    attributes: map[json]
    collectionActions: map[json]
    collectionFields: map[json]
    collectionFilters: map[json]
    collectionMethods: array[string]
    pluralName: string
    resourceActions: map[json]
    resourceFields: map[json]
    resourceMethods: array[string]
    version: map[json]
schemaDefinition:
  plural: schemaDefinitions
  fields: {}
count:
  plural: counts
  writable: true
  fields: {id: string, counts: "map[itemCount]"}
subscribe:
  plural: subscribe
  writable: true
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
  fields: {}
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
