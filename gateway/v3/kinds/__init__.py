"""What Kubernetes' own kinds need beyond their declarations."""

from gateway.v3.kinds import (
    autoscalers,
    containers,
    ingresses,
    namespaces,
    nodes,
    pods,
    scheduling,
    secrets,
    services,
    targets,
    workloads,
)
from gateway.v3.types import ApiType

_SECRETS = ("secret", *secrets.SUBTYPES.values())

TYPES: dict[str, type[ApiType]] = {
    **{kind.id: workloads.Workload for kind in targets.KINDS.values()},
    **dict.fromkeys(_SECRETS, secrets.ProjectSecrets),
    **dict.fromkeys(map(secrets.namespaced, _SECRETS), secrets.NamespacedSecrets),
    "deployment": workloads.Deployment,
    "dnsRecord": services.Services,
    "horizontalPodAutoscaler": autoscalers.Autoscalers,
    "ingress": ingresses.Ingresses,
    "namespace": namespaces.Namespaces,
    "node": nodes.Nodes,
    "nodePool": nodes.NodePools,
    "pod": pods.Pods,
    "service": services.Services,
    "workload": workloads.Workloads,
}
CODECS = {
    name: codec
    for module in (
        autoscalers,
        containers,
        ingresses,
        nodes,
        scheduling,
        secrets,
        services,
        targets,
        workloads,
    )
    for name, codec in module.CODECS.items()
}
