"""Guards the registering, changing and removing of clusters. `kubeconfig` is accepted and never stored here."""

import asyncio
from contextlib import suppress

from gateway.clusters.cluster import LOCAL
from gateway.errors import ApiError, denied, invalid_body, not_allowed
from gateway.kube.credentials import Credentials
from gateway.management.admission.guard import Guard, Request, required
from gateway.management.kinds import GROUP, ensure_namespace
from gateway.management.model import Cluster, ClusterStatus
from gateway.management.registration import FINALIZER, parse_kubeconfig

MAX_NAME_LENGTH = 253
# How long a reply waits for the cluster to be usable, or gone. The work goes on regardless.
SETTLE_SECONDS = 5
REMOVAL_SECONDS = 12


class ClusterGuard(Guard[Cluster]):
    names_itself = True

    async def check(self, request: Request, old: Cluster | None, new: Cluster) -> None:
        management, name, text = (
            request.management,
            new.spec.display_name,
            request.body.get("kubeconfig") or "",
        )
        required(name, "name")
        if len(name) > MAX_NAME_LENGTH or not name.isprintable():
            raise ApiError(
                422, "InvalidCharacters", f"a name has at most {MAX_NAME_LENGTH} printable characters", "name"
            )
        if any(name in (id, management.fleet.title(id)) for id in management.fleet.ids() if id != new.name):
            raise ApiError(422, "NotUnique", f"there is already a cluster named {name!r}", "name")
        new.spec.internal = new.name == LOCAL
        new.status = (
            ClusterStatus(
                projects_seeded=old.status.projects_seeded, credential_secret=old.status.credential_secret
            )
            if old
            else ClusterStatus()
        )
        if not old:
            required(text, "kubeconfig")
            new.metadata.finalizers = [FINALIZER]
        if text:
            if not isinstance(text, str) or new.name == LOCAL:
                raise invalid_body("kubeconfig takes a file's text, for any cluster but local", "kubeconfig")
            credentials = await parse_kubeconfig(text)
            if old:
                await _check_address(request, old, credentials)
            if not request.dry_run:
                new.status.credential_secret = await management.registrations.store_credential(new.name, text)

    async def delete(self, request: Request, old: Cluster) -> None:
        if old.name == LOCAL:
            raise not_allowed("the local cluster cannot be removed")

    async def written(self, request: Request, old: Cluster | None, new: Cluster | None) -> None:
        management = request.management
        state, registrations = management.state, management.registrations
        if new is None:
            assert old
            await state.clusters.changed.until(lambda: not state.clusters.exists(old.name), REMOVAL_SECONDS)
            return
        if old is None:
            await ensure_namespace(state.client, new.name)
            for role in management.access.roles.for_creators("cluster"):
                subject = management.users.as_subject(request.identity.user)
                await state.cluster_bindings.ensure(
                    f"creator-{role.name}",
                    new.name,
                    clusterName=new.name,
                    roleTemplateName=role.name,
                    **subject,
                )
        elif old.status.credential_secret != new.status.credential_secret:
            await registrations.drop_credential(old.status.credential_secret)
        if new.name != LOCAL:
            with suppress(TimeoutError, ApiError):
                async with asyncio.timeout(SETTLE_SECONDS):
                    # A renewal may already have replaced the credential that was given.
                    await registrations.changed.until(
                        lambda: registrations.connected(state.clusters.by_id.get(new.name, new))
                    )
                    await _usable(request, new.name, first=old is None)


async def _check_address(request: Request, old: Cluster, given: Credentials) -> None:
    """A cluster's owner may replace its credential, but not choose what Drover dials."""
    management = request.management
    if not management.access.rights(request.identity).scope("create", GROUP, "clusters", False):
        stored = await parse_kubeconfig(await management.registrations.kubeconfig(old))
        if given.address != stored.address:
            raise denied("changing a cluster's server or proxy needs the right to register clusters")


async def _usable(request: Request, id: str, first: bool) -> None:
    """So that a script can use a cluster as soon as it has registered it."""
    management = request.management
    cluster = management.registry.clusters[id]
    await cluster.connection.changed.until(lambda: cluster.connection.version or cluster.connection.error)
    if first and not cluster.connection.error:
        await management.projects.seed(cluster)
        while not await cluster.connection.allows(request.identity, verb="list", resource="namespaces"):
            await asyncio.sleep(0.05)
