"""Renews a registered cluster's credential where it is a service account token that expires."""

import base64
import time
from typing import Any

import msgspec

from gateway.clusters.cluster import Cluster
from gateway.documents import dump_yaml, load_yaml
from gateway.kube.client import DROVER
from gateway.management.kinds import SERVICE_ACCOUNTS
from gateway.management.service import Management
from gateway.shapes import Object, gather, mapping

# What a token can be bound to. One that is bound to a pod names the pod's node too.
_ANCHORS = ("Pod", "Secret", "Node")


class _Claims(msgspec.Struct):
    sub: str
    iat: int
    exp: int
    aud: list[str] = []
    private: dict[str, Any] = msgspec.field(default={}, name="kubernetes.io")

    def request(self) -> Object:
        """For a token on the same terms, so that whatever would have revoked this one revokes that too."""
        spec: Object = {"expirationSeconds": max(self.exp - self.iat, 600), "audiences": self.aud}
        if kind := next((kind for kind in _ANCHORS if kind.lower() in self.private), None):
            spec["boundObjectRef"] = {"apiVersion": "v1", "kind": kind} | mapping(self.private[kind.lower()])
        return {"spec": spec}


def _claims(token: str) -> _Claims | None:
    try:
        claims = msgspec.json.decode(base64.urlsafe_b64decode(token.split(".")[1] + "=="), type=_Claims)
    except (IndexError, ValueError, msgspec.DecodeError):
        return None
    return claims if claims.sub.startswith("system:serviceaccount:") and claims.sub.count(":") == 3 else None


async def renew(management: Management, cluster: Cluster) -> None:
    """Once a third of its life has passed, so that an outage of either side rarely outlasts it."""
    record, client = management.state.clusters.by_id.get(cluster.id), cluster.connection.client
    if not (record and record.status.credential_secret and management.registrations.connected(record)):
        return
    token = (await client.login(DROVER)).headers.get("Authorization", "").removeprefix("Bearer ")
    claims = _claims(token)
    if claims is None or time.time() < claims.iat + (claims.exp - claims.iat) / 3:
        return
    _, _, namespace, name = claims.sub.split(":")
    issued = await client.call("POST", f"{SERVICE_ACCOUNTS.path(namespace, name)}/token", claims.request())
    [config] = load_yaml(await management.registrations.kubeconfig(record))
    for user in gather(config, ("users", "user")):
        if str(user.get("token")).strip() == token:
            user["token"] = issued["status"]["token"]
    await management.registrations.replace_credential(record, dump_yaml(config).decode())
