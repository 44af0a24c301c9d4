schemas:
  apisix.effectiveupstream:
    description: A Service port that APISIX routes to, with its nodes and the settings that it inherits.
    namespaced: true
    fields:
      service: string
      port: int
      scheme: string
      retries: int
      loadbalancer: map[json]
      timeout: map[string]
      nodes: array[json]
      warnings: array[string]

states:
  apisix.effectiveupstream:
    states:
      - {if: {set: warnings}, name: misconfigured, flag: error, message: Its ApisixUpstream is malformed; see warnings}
      - {unless: {set: nodes}, name: unavailable, flag: transitioning, message: No endpoint is ready}
      - {name: active}

links:
  apisix.apache.org.apisixupstream:
    effective: /v1/apisix.effectiveupstreams/{namespace}?filter=service={name}
