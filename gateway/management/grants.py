"""Lets a reply wait until the reconciler has turned roles into RBAC, since a script's next request needs it."""

from collections.abc import Iterable
from copy import copy

from gateway.kube.resources import object_id
from gateway.management.kinds import NAMESPACES
from gateway.management.model import Metadata
from gateway.management.projects import by_project
from gateway.management.reconcile.rbac import wanted_rbac
from gateway.management.roles import Holdings
from gateway.management.service import Management
from gateway.signals import until

GRANT_SECONDS = 5


async def granted(management: Management, subjects: Iterable[str], scope: str, namespace: str = "") -> None:
    """For their roles in a cluster or a project, which `scope` is the id of; there, perhaps in one namespace only.

    An idle cluster is not woken for this.
    """
    cluster_id, in_project, _ = scope.partition(":")
    cluster = management.registry.clusters.get(cluster_id)
    if cluster is None or cluster.live is None or cluster.connection.error:
        return
    feeds, roles = cluster.live.cache.feeds, management.access.roles
    own = copy(roles)
    own.by_subject = {}
    for subject in subjects:
        held = roles.of([subject])
        own.by_subject[subject] = (
            Holdings(projects={scope: held.projects[scope]})
            if in_project
            else Holdings(clusters={scope: held.clusters[scope]})
        )
    if namespace:
        namespaces = {scope: [Metadata(name=namespace)]}
    else:
        feed = feeds.get(NAMESPACES.id)
        namespaces = by_project(cluster_id, feed.store.table.rows() if feed and in_project else ())
    # The objects that a cluster gets whether or not it can guard namespaces.
    due = list(wanted_rbac(own, cluster_id, namespaces, guarded=False))
    stores = {kind: feeds[kind.id].store for kind, _, _ in due if kind.id in feeds}

    def arrived() -> bool:
        due[:] = [
            key for key in due if key[0] in stores and not stores[key[0]].table.get(object_id(*key[1:]))
        ]
        return not due

    await until([store.changed for store in stores.values()], arrived, GRANT_SECONDS)
