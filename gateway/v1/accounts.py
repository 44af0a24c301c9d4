"""The requests by which the Dashboard finds its user, sets passwords and gets kubeconfigs. None is stored."""

import base64
from abc import abstractmethod
from dataclasses import dataclass
from typing import Any, TypeVar

import msgspec
from msgspec import Struct, field

from gateway import data
from gateway.apispec.call import Call
from gateway.auth.authenticator import caller_of, reach
from gateway.cache.row import plain_row
from gateway.clusters.writer import Objects, Options
from gateway.errors import invalid_body, not_allowed
from gateway.kube.client import JSON, Reply
from gateway.management.accounts import Account, set_first_password
from gateway.management.admission.secrets import project_labels
from gateway.management.kinds import PASSWORD_NAMESPACE, PROJECT_SECRET, random_text
from gateway.management.service import Management
from gateway.shapes import dig, mapping, text, without_nulls
from gateway.v1.computed import Declared
from gateway.v1.types import Methods, Outcome, Viewer

T = TypeVar("T")

MAX_KUBECONFIG_CLUSTERS = 200


class _Request(Declared):
    offered = Methods(("POST",), ())

    def __init__(self, id: str, management: Management) -> None:
        super().__init__(id, data.load("dashboard")[id])
        self._management = management

    def methods(self, viewer: Viewer) -> Methods:
        return self.offered if viewer.identity.local else Methods((), ())

    def visible(self, viewer: Viewer) -> bool:
        return viewer.identity.local

    @abstractmethod
    async def status(self, call: Call, account: Account) -> dict[str, Any]: ...

    async def write(self, call: Call, viewer: Viewer, namespace: str, name: str) -> Outcome:
        status = await self.status(call, caller_of(call).account(self._management))
        served, name = self.declaration["attributes"], random_text(5)
        kind = {"apiVersion": f"{served['group']}/{served['version']}", "kind": served["kind"]}
        return Outcome(plain_row(self.id, name, {**kind, "metadata": {"name": name}, "status": status}), 201)


async def _spec(call: Call, shape: type[T]) -> T:
    try:
        return msgspec.convert(without_nulls((await call.document()).get("spec") or {}), shape)
    except msgspec.ValidationError as error:
        raise invalid_body(f"cannot read the spec: {error}", "spec") from error


class SelfUsers(_Request):
    def __init__(self, management: Management) -> None:
        super().__init__("ext.cattle.io.selfuser", management)

    async def status(self, call: Call, account: Account) -> dict[str, Any]:
        return {"userID": account.user.name}


class _PasswordChange(Struct, rename="camel"):
    new_password: str
    current_password: str = ""
    user_id: str = field(default="", name="userID")


class PasswordChanges(_Request):
    def __init__(self, management: Management) -> None:
        super().__init__("ext.cattle.io.passwordchangerequest", management)

    async def status(self, call: Call, account: Account) -> dict[str, Any]:
        change = await _spec(call, _PasswordChange)
        own = change.user_id in ("", account.user.name)
        if own and (change.current_password or not account.may_manage(account.user.name)):
            await account.change_password(call.address, change.current_password, change.new_password)
        else:
            await account.set_password(change.user_id or account.user.name, change.new_password)
        return {"summary": "Completed"}


class _Clusters(Struct):
    clusters: list[str]


class Kubeconfigs(_Request):
    def __init__(self, management: Management) -> None:
        super().__init__("ext.cattle.io.kubeconfig", management)

    async def status(self, call: Call, account: Account) -> dict[str, Any]:
        ids = dict.fromkeys((await _spec(call, _Clusters)).clusters)
        if not 0 < len(ids) <= MAX_KUBECONFIG_CLUSTERS:
            raise invalid_body(f"name 1 to {MAX_KUBECONFIG_CLUSTERS} clusters", "spec.clusters")
        clusters = [reach(self._management, caller_of(call), id) for id in ids]
        return {"summary": "Complete", "value": await account.kubeconfig(call.base, clusters)}


def _with_project_labels(namespace: str, body: bytes) -> bytes:
    """The Dashboard labels a project-wide secret with its project, and leaves the cluster to the server."""
    secret, wanted = msgspec.json.decode(body), project_labels(namespace)
    labels = mapping(dig(secret, "metadata", "labels"))
    if labels.get(PROJECT_SECRET) != wanted[PROJECT_SECRET]:
        return body
    secret["metadata"]["labels"] = labels | wanted
    return msgspec.json.encode(secret)


@dataclass(frozen=True)
class PasswordSecrets:
    """The local cluster's Secrets. The Dashboard posts a new user's password as one, which is hashed instead."""

    others: Objects
    management: Management
    viewer: Viewer

    async def get(
        self, namespace: str, name: str, options: Options | None = None, accept: str = JSON
    ) -> Reply:
        return await self.others.get(namespace, name, options, accept)

    async def delete(self, namespace: str, name: str, options: bytes = b"{}", dry_run: bool = False) -> Reply:
        return await self.others.delete(namespace, name, options, dry_run)

    async def write(
        self,
        method: str,
        namespace: str,
        name: str,
        body: bytes,
        options: Options | None = None,
        content_type: str = JSON,
    ) -> Reply:
        if namespace != PASSWORD_NAMESPACE:
            body = body if method == "PATCH" else _with_project_labels(namespace, body)
            return await self.others.write(method, namespace, name, body, options, content_type)
        if method != "POST" or (options or {}).get("dryRun"):
            raise not_allowed("a password is changed by the action setpassword of /v3/users")
        secret = msgspec.json.decode(body)
        try:
            password = (
                text(dig(secret, "stringData", "password"))
                or base64.b64decode(text(dig(secret, "data", "password"))).decode()
            )
        except ValueError:
            raise invalid_body("data.password must be UTF-8 text in base64", "data") from None
        user_id = text(dig(secret, "metadata", "name"))
        await set_first_password(self.management, self.viewer.identity, user_id, password)
        return Reply(201, msgspec.json.encode({"metadata": {"name": user_id, "namespace": namespace}}), [])
