schemas:
  knative.destination:
    description: Has no objects. Its actions resolve and call whatever Knative can address.
    fields: {url: string}
  knative.resolveInput:
    fields: &target
      namespace: {type: string, default: default, description: For a ref or an operation that names none}
      destination: {type: json, description: "{ref: {apiVersion, kind, name, namespace, address}, uri}"}
      operation:
        type: string
        description: In place of a destination, such as knative:services.v1.serving.knative.dev/order
      path: {type: string, description: In place of the operation's path}
      clusterDomain: {type: string, default: cluster.local}
  knative.resolveOutput:
    fields: {url: string}
  knative.invokeInput:
    fields:
      <<: *target
      method: {type: enum, default: POST, options: [GET, HEAD, POST, PUT, PATCH, DELETE, OPTIONS]}
      data: {type: json, description: The body}
      event: {type: json, description: "A CloudEvent's attributes: type, source and any others"}
      asCloudEvent: {type: boolean, description: "By default as the operation says, or whether there is an event"}
  knative.invokeOutput:
    fields:
      status: int
      headers: map[string]
      body: string
      bodyEncoding: string
      truncated: boolean
      delivered: boolean
