"""Removes what has expired, and finishes removals that a process did not live to finish."""

import asyncio
import logging
import time

from gateway.errors import ApiError
from gateway.kube.client import Client, with_query
from gateway.management.kinds import CREDENTIAL, SECRETS, SYSTEM_NAMESPACE, remove_namespace
from gateway.management.model import Cluster, Record
from gateway.management.projects import release
from gateway.management.reconcile.cluster import remove_everything
from gateway.management.registration import CLUSTER_LABEL, parse_kubeconfig
from gateway.management.service import Management
from gateway.times import parse_time

logger = logging.getLogger(__name__)

# Records arrive in any order, after a restore too, so one is an orphan only once it is this old.
ORPHAN_SECONDS = 3600
# How long a removed cluster that does not answer delays its removal.
_FAREWELL_SECONDS = 8


def _old(created: str) -> bool:
    return time.time() - (parse_time(created) or 0) > ORPHAN_SECONDS


def _settled(record: Record) -> bool:
    return _old(record.metadata.creation_timestamp)


async def sweep(management: Management) -> None:
    state = management.state
    await state.tokens.remove_all(lambda token: token.expired)
    owners = {each.user_id for each in state.tokens.by_id.values() if _settled(each)}
    owners |= {
        each.user_name for records in state.bindings for each in records.by_id.values() if _settled(each)
    }
    for user_id in owners - {""}:
        if not state.users.exists(user_id):
            await management.users.purge(user_id)
    for project_id in {each.project_name for each in state.project_bindings.by_id.values() if _settled(each)}:
        if not state.projects.exists(project_id.replace(":", "/", 1)):
            await management.projects.purge(project_id, None)

    params = {"labelSelector": CLUSTER_LABEL, "fieldSelector": f"type={CREDENTIAL}"}
    secrets = await state.client.call("GET", with_query(SECRETS.path(SYSTEM_NAMESPACE), params))
    in_use = {record.status.credential_secret for record in state.clusters.by_id.values()}
    for metadata in (secret["metadata"] for secret in secrets["items"]):
        id = metadata["labels"][CLUSTER_LABEL]
        unreadable = state.clusters.exists(id) and id not in state.clusters.by_id
        if metadata["name"] not in in_use and _old(metadata["creationTimestamp"]) and not unreadable:
            await management.registrations.drop_credential(metadata["name"])


async def sweep_hashes(management: Management) -> None:
    """Those of tokens that were never made, or were deleted behind Drover's back. They open nothing."""
    tokens = management.tokens
    async for metadata in tokens.hashes.listed():
        if not tokens.records.exists(metadata["name"]) and _old(metadata["creationTimestamp"]):
            await tokens.hashes.remove(metadata["name"])


async def finish_removal(management: Management, record: Cluster) -> None:
    state, id = management.state, record.name
    projects = [each for each in state.projects.by_id.values() if each.metadata.namespace == id]
    try:
        client = Client(await parse_kubeconfig(await management.registrations.kubeconfig(record)))
        try:
            async with asyncio.timeout(_FAREWELL_SECONDS):
                await client.call("GET", "/version")
            clean = await remove_everything(client, id)
            for project in projects:
                await release(client, project.id)
        finally:
            await client.close()
    except (ApiError, TimeoutError):
        clean = False
    if not clean:
        logger.warning(
            "Cluster %s keeps what Drover put there: delete what is labelled %s=%s", id, CLUSTER_LABEL, id
        )
    await management.registrations.drop_credential(record.status.credential_secret)
    for project in projects:
        await state.projects.delete(project.name, id)
        await management.projects.purge(project.id, None)
    await state.cluster_bindings.remove_all(lambda binding: binding.metadata.namespace == id)
    await state.tokens.remove_all(lambda token: token.cluster_name == id)
    await remove_namespace(state.client, id)
    await state.clusters.patch(id, {"metadata": {"finalizers": None}})
