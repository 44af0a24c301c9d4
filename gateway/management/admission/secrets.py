"""Project-wide secrets: Secrets in a project's backing namespace, written as Drover for those who may."""

from dataclasses import dataclass
from typing import Any

import msgspec

from gateway.access.identity import Identity
from gateway.access.rights import Rights, Rule, Rules, grants_of
from gateway.clusters.writer import Options, Writer
from gateway.errors import denied, invalid_body, not_allowed
from gateway.kube.client import JSON, Reply
from gateway.management.admission.own import OwnWriter
from gateway.management.kinds import GROUP, PROJECT_SECRET, PROJECT_SECRET_CLUSTER, SECRETS
from gateway.management.model import backing_namespace
from gateway.management.service import Management
from gateway.shapes import mapping

_VERB_OF_METHOD = {"POST": "create", "PUT": "update"}


def secret_rights(management: Management, identity: Identity) -> Rights:
    """The rights on `projectsecrets`, as rights on the Secrets of backing namespaces."""
    rights = management.access.rights(identity)
    namespaces = [backing_namespace(project.id) for project in management.state.projects.by_id.values()]
    bound: dict[Rules, set[str]] = {}
    for verb in "get", "list", "watch", "create", "update", "delete":
        if allowed := set(filter(rights.scope(verb, GROUP, "projectsecrets", True).allows, namespaces)):
            bound[Rule((verb,), ("",), ("secrets",)),] = allowed
    return management.access.share(grants_of(bound))


def project_labels(namespace: str) -> dict[str, str]:
    """Of a project-wide secret in this backing namespace."""
    cluster, _, name = namespace.rpartition("-p-")
    return {PROJECT_SECRET: f"p-{name}", PROJECT_SECRET_CLUSTER: cluster}


@dataclass(frozen=True)
class ProjectSecretWriter:
    management: Management
    identity: Identity
    rights: Rights

    def _upstream(self, verb: str, namespace: str) -> Writer:
        if not self.rights.scope(verb, "", "secrets", True).allows(namespace):
            raise denied(f"you may not {verb} this project's secrets")
        return OwnWriter(self.management.local, self.identity, SECRETS)

    async def get(
        self, namespace: str, name: str, options: Options | None = None, accept: str = JSON
    ) -> Reply:
        return await self._upstream("get", namespace).get(namespace, name, options, accept)

    async def write(
        self,
        method: str,
        namespace: str,
        name: str,
        body: bytes,
        options: Options | None = None,
        content_type: str = JSON,
    ) -> Reply:
        if method not in _VERB_OF_METHOD:
            raise not_allowed("a project-wide secret is replaced whole, not patched")
        upstream = self._upstream(_VERB_OF_METHOD[method], namespace)
        secret: dict[str, Any] = msgspec.json.decode(body)
        # The local cluster would fill such a Secret with a token of its own.
        if secret.get("type") == "kubernetes.io/service-account-token":
            raise invalid_body("a service account's token cannot be project-wide", "type")
        given = mapping(secret.get("metadata"))
        metadata = {
            key: given[key]
            for key in ("name", "generateName", "resourceVersion", "annotations")
            if key in given
        }
        # With the labels of a copy, it would be taken for one.
        labels = {
            key: value
            for key, value in mapping(given.get("labels")).items()
            if not key.startswith("drover.cattle.io/")
        } | project_labels(namespace)
        body = msgspec.json.encode(secret | {"metadata": metadata | {"labels": labels}})
        return await upstream.write(method, namespace, name, body, options)

    async def delete(self, namespace: str, name: str, options: bytes = b"{}", dry_run: bool = False) -> Reply:
        return await self._upstream("delete", namespace).delete(namespace, name, options, dry_run)
