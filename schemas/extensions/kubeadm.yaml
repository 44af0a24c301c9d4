schemas:
  kubeadm.config:
    description: The configuration that kubeadm keeps in the cluster, and how far each node follows it.
    fields:
      kubernetesVersion: string
      clusterConfiguration: map[json]
      kubelet: map[json]
      kubeProxy: map[json]
      endpoints: map[string]
      nodes: array[json]
      warnings: array[string]
  kubeadm.joinInput:
    fields:
      ttl: {type: string, default: 24h, description: How long the token stays valid}
  kubeadm.joinOutput:
    fields: {token: string, expiration: date, command: string}

states:
  kubeadm.config:
    states:
      - {if: {set: warnings}, name: incomplete, message: Some parts cannot be read; see warnings}
      - {name: active}
