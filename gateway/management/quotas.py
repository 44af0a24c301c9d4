"""Shares a project's quota out among its namespaces. No I/O."""

from collections.abc import Iterable
from dataclasses import dataclass
from decimal import Decimal

import msgspec

from gateway.errors import ApiError, invalid_body
from gateway.management.model import Limits, Metadata, Project, Quota
from gateway.quantities import format_quantity, parse_quantity

PROJECT_ID = "field.cattle.io/projectId"
QUOTA = "field.cattle.io/resourceQuota"
CONTAINER_LIMITS = "field.cattle.io/containerDefaultResourceLimit"

CONTAINER_KEYS = {
    "requestsCpu": "requests.cpu",
    "requestsMemory": "requests.memory",
    "limitsCpu": "limits.cpu",
    "limitsMemory": "limits.memory",
}
# Rancher's name of each limited resource, and Kubernetes'.
QUOTA_KEYS = {
    "pods": "pods",
    "services": "services",
    "replicationControllers": "replicationcontrollers",
    "secrets": "secrets",
    "configMaps": "configmaps",
    "persistentVolumeClaims": "persistentvolumeclaims",
    "servicesNodePorts": "services.nodeports",
    "servicesLoadBalancers": "services.loadbalancers",
    "requestsStorage": "requests.storage",
    **CONTAINER_KEYS,
}


def amounts(limits: Limits, keys: Iterable[str], field: str) -> dict[str, Decimal]:
    """Raises a 422 unless every entry is a known resource with a quantity. Empty entries are left out."""
    parsed = {}
    for key, text in limits.items():
        amount = parse_quantity(text)
        if text and key not in keys:
            raise ApiError(422, "InvalidOption", f"{key!r} is not a resource that can be limited here", field)
        if text and (amount is None or amount < 0):
            raise ApiError(422, "InvalidFormat", f"{key} must be a quantity such as 500m or 2Gi", field)
        if amount is not None:
            parsed[key] = amount
    return parsed


def requested_quota(namespace: Metadata) -> dict[str, Decimal]:
    try:
        asked = msgspec.json.decode(namespace.annotations.get(QUOTA) or "null", type=Quota | None)
    except (msgspec.DecodeError, RecursionError) as error:
        raise invalid_body(f"cannot read the namespace's quota: {error}", "resourceQuota") from error
    return amounts(asked.limit if asked else {}, QUOTA_KEYS, "resourceQuota")


def container_limits(namespace: Metadata, project: Project) -> dict[str, Decimal]:
    """The namespace's own default limits, else its project's."""
    field = "containerDefaultResourceLimit"
    try:
        own = msgspec.json.decode(namespace.annotations.get(CONTAINER_LIMITS) or "null", type=Limits | None)
    except msgspec.DecodeError as error:
        raise invalid_body(f"cannot read the namespace's default limits: {error}", field) from error
    return amounts(own or project.spec.container_default_resource_limit, CONTAINER_KEYS, field)


@dataclass
class Shares:
    by_namespace: dict[str, dict[str, Decimal]]
    used: Limits
    # For each namespace whose request did not fit, the resources of which it therefore gets none.
    refused: dict[str, list[str]]


def share_out(project: Project, namespaces: Iterable[Metadata]) -> Shares:
    """In the order given. The sum never exceeds the project's limit, whatever the annotations ask for."""
    total = amounts(project.spec.resource_quota.limit, QUOTA_KEYS, "resourceQuota")
    default = amounts(
        project.spec.namespace_default_resource_quota.limit, QUOTA_KEYS, "namespaceDefaultResourceQuota"
    )
    used = dict.fromkeys(total, Decimal(0))
    shares = Shares({}, {}, {})
    for namespace in namespaces if total else ():
        try:
            asked = default | requested_quota(namespace)
        except ApiError:
            asked = default
        share = shares.by_namespace[namespace.name] = {key: asked.get(key, Decimal(0)) for key in total}
        for key, amount in share.items():
            if used[key] + amount > total[key]:
                shares.refused.setdefault(namespace.name, []).append(key)
                share[key] = Decimal(0)
            used[key] += share[key]
    shares.used = {key: format_quantity(amount) for key, amount in used.items()}
    return shares


def require_room(before: Shares, after: Shares, field: str) -> None:
    """Raises a 422 if a change leaves a namespace short of something that it was not short of."""
    for name, keys in after.refused.items():
        if short := [key for key in keys if key not in before.refused.get(name, ())]:
            message = f"the project's quota would have no room for the {', '.join(short)} of namespace {name}"
            raise ApiError(422, "MaxLimitExceeded", message, field)
