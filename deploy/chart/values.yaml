image:
  # Build it from the Dockerfile, and push it to where your nodes can pull it.
  repository: drover
  # Default: the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
  pullSecrets: []

replicas: 2

# What links start with. Default: https://<ingress.host> with an Ingress, else whatever each caller addressed.
publicUrl: ""
# CIDRs whose forwarded headers are believed: your ingress controller's pods, and no tenant's.
trustedProxies: []

# The first password of the user admin. With neither value set, one is made up and kept in a Secret.
bootstrap:
  password: ""
  # A Secret with the key `password`.
  secretName: ""

tls:
  # A kubernetes.io/tls Secret for the pods to serve. Without one they serve plain HTTP to an Ingress, or
  # with no Ingress, certificates from a CA of Drover's own.
  secretName: ""

ingress:
  enabled: false
  host: ""
  className: ""
  annotations: {}
  # The certificate for `host`. Default: the ingress controller's own.
  secretName: ""

service:
  type: ClusterIP
  annotations: {}

oidc:
  # Setting this turns OIDC on.
  issuer: ""
  clientId: ""
  clientSecret: ""
  # In place of clientSecret: a Secret with the key `client-secret`.
  secretName: ""
  groupsClaim: ""
  adminGroup: ""
  scopes: []
  # The issuer's CA as PEM text, unless it is a public one.
  ca: ""

# Memory grows with the clusters in use, since their objects are cached.
resources:
  requests: {cpu: 250m, memory: 256Mi}
  limits: {memory: 2Gi}

# Further flags of `drover serve`, and further entries of the container's `env`.
extraArgs: []
extraEnv: []

podAnnotations: {}
nodeSelector: {}
tolerations: []
