"""Turns Drover's role bindings into Kubernetes RBAC in each cluster that it manages."""

from gateway.clusters.cluster import Cluster
from gateway.kube.client import with_query
from gateway.kube.resources import Resource
from gateway.management.kinds import ensure, manifest
from gateway.management.users import Users

RBAC = "rbac.authorization.k8s.io"
CLUSTER_ROLE_BINDINGS = Resource(RBAC, "v1", "ClusterRoleBinding", "clusterrolebindings")

_ADMIN_LABEL = "drover.cattle.io/global-admin"


async def grant_admins(cluster: Cluster, users: Users) -> None:
    """Make exactly the global admins cluster-admin."""
    client, path = cluster.connection.client, CLUSTER_ROLE_BINDINGS.path
    wanted = {f"drover-admin-{id}": id for id in users.admins if id in users.records.by_id}
    found = await client.call("GET", with_query(path(), {"labelSelector": _ADMIN_LABEL}))
    present = {binding["metadata"]["name"] for binding in found["items"]}
    for name in present - wanted.keys():
        await client.attempt("DELETE", path(name=name), unless=404)
    for name in wanted.keys() - present:
        binding = manifest(
            CLUSTER_ROLE_BINDINGS,
            name,
            metadata={"labels": {_ADMIN_LABEL: "true"}},
            roleRef={"apiGroup": RBAC, "kind": "ClusterRole", "name": "cluster-admin"},
            subjects=[{"apiGroup": RBAC, "kind": "User", "name": wanted[name]}],
        )
        await ensure(client, CLUSTER_ROLE_BINDINGS, binding)
