"""What a project puts into each of its namespaces, and the policy that guards them. No I/O."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Any

from gateway import data
from gateway.clusters.cluster import LOCAL
from gateway.errors import ApiError
from gateway.kube.resources import Resource
from gateway.management.kinds import PROJECT_SECRET, RESERVED_NAMESPACES, SECRETS
from gateway.management.model import Metadata, Project
from gateway.management.quotas import CONTAINER_KEYS, QUOTA_KEYS, Shares, container_limits
from gateway.management.reconcile.owned import Content, Key
from gateway.quantities import format_quantity

_ADMISSION = "admissionregistration.k8s.io"
POLICIES = Resource(_ADMISSION, "v1", "ValidatingAdmissionPolicy", "validatingadmissionpolicies")
POLICY_BINDINGS = Resource(
    _ADMISSION, "v1", "ValidatingAdmissionPolicyBinding", "validatingadmissionpolicybindings"
)
QUOTAS = Resource("", "v1", "ResourceQuota", "resourcequotas", namespaced=True)
LIMIT_RANGES = Resource("", "v1", "LimitRange", "limitranges", namespaced=True)

_COPY = "management.cattle.io/project-scoped-secret-copy"


def wanted_guard(cluster_id: str) -> dict[Key, Content]:
    name, spec = f"drover-{cluster_id}-namespaces", data.load("namespace-guard")
    reserved = f"object.metadata.name.matches('{RESERVED_NAMESPACES}')" if cluster_id == LOCAL else "false"
    return {
        (POLICIES, "", name): {
            "spec": spec | {"variables": [*spec["variables"], {"name": "reserved", "expression": reserved}]}
        },
        (POLICY_BINDINGS, "", name): {"spec": {"policyName": name, "validationActions": ["Deny"]}},
    }


def wanted_inside(
    project: Project, namespaces: Iterable[Metadata], shares: Shares, secrets: Iterable[Mapping[str, Any]]
) -> dict[Key, Content]:
    """`secrets` are the project's project-wide ones."""
    wanted: dict[Key, Content] = {}
    for namespace in (each for each in namespaces if not each.deletion_timestamp):
        if share := shares.by_namespace.get(namespace.name):
            hard = {QUOTA_KEYS[key]: format_quantity(amount) for key, amount in share.items()}
            wanted[QUOTAS, namespace.name, "drover-project"] = {"spec": {"hard": hard}}
        # An annotation that cannot be read sets no defaults.
        with suppress(ApiError):
            defaults: dict[str, Any] = {}
            for key, amount in container_limits(namespace, project).items():
                side, resource = CONTAINER_KEYS[key].split(".")
                defaults.setdefault("default" if side == "limits" else "defaultRequest", {})[resource] = (
                    format_quantity(amount)
                )
            if defaults:
                wanted[LIMIT_RANGES, namespace.name, "drover-project"] = {
                    "spec": {"limits": [{"type": "Container", **defaults}]}
                }
        for secret in secrets:
            wanted[SECRETS, namespace.name, secret["metadata"]["name"]] = {
                "metadata": {"labels": {PROJECT_SECRET: project.name}, "annotations": {_COPY: "true"}},
                "type": secret["type"],
                "data": secret.get("data", {}),
            }
    return wanted
