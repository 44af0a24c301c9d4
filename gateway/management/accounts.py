"""What users do with their own credentials, and admins with other people's."""

import base64

from gateway.access.identity import Identity
from gateway.clusters.cluster import Cluster
from gateway.documents import dump_yaml
from gateway.errors import ApiError, denied, invalid_body, not_found
from gateway.management.access import refuse_limited
from gateway.management.kinds import GROUP
from gateway.management.model import Token, User
from gateway.management.service import Management
from gateway.management.tokens import Purpose


def _may_manage(management: Management, identity: Identity, user_id: str) -> bool:
    rights = management.rights(identity)
    return bool(rights and rights.scope("update", GROUP, "users", False).allows("", user_id))


async def _managed_user(management: Management, identity: Identity, user_id: str) -> User:
    if not _may_manage(management, identity, user_id):
        raise denied("you may not set this user's password")
    user = management.state.users.by_id.get(user_id)
    if user is None:
        raise not_found(f"there is no user {user_id!r}")
    await management.escalation.user(identity, user)
    return user


async def set_first_password(management: Management, identity: Identity, user_id: str, password: str) -> None:
    """For a user who has just been made. It leaves mustChangePassword as it is."""
    user = await _managed_user(management, identity, user_id)
    if user.service_user or not user.username:
        raise invalid_body("this user does not log in with a password", "password")
    management.users.check_password(user.username, password, "password")
    if not await management.users.passwords.set(user_id, password, replace=False):
        raise ApiError(409, "AlreadyExists", "this user already has a password")


def check_limit(management: Management, identity: Identity, cluster_id: str, field: str) -> None:
    """A new token may be limited only to a cluster that its maker may use."""
    cluster = management.registry.clusters.get(cluster_id)
    if cluster_id and not (cluster and management.may_enter(identity, cluster)):
        raise ApiError(422, "InvalidReference", f"there is no cluster {cluster_id!r} that you may use", field)


class Account:
    """A caller who is one of Drover's own users, acting as themselves."""

    def __init__(
        self, management: Management, identity: Identity, token: Token | None, presented: str
    ) -> None:
        """`presented` is the text of `token`."""
        user = management.state.users.by_id.get(identity.user)
        if not (identity.local and token and user):
            raise denied("only one of Drover's own users can do this, and not by impersonation")
        self.user = user
        self.token = token
        self._presented = presented
        self._management = management
        self._identity = identity

    async def change_password(self, address: str, current: str, new: str) -> None:
        refuse_limited(self._identity, "change a password")
        users = self._management.users
        verified = await users.verify(address, self.user.username, current)
        if verified is None or verified.name != self.user.name:
            raise invalid_body("the current password is wrong", "currentPassword")
        if new == current:
            raise invalid_body("the new password must differ from the current one", "newPassword")
        await users.set_password(self.user, new)
        await users.end_sessions(self.user.name, but=self.token.name)

    def may_manage(self, user_id: str) -> bool:
        return _may_manage(self._management, self._identity, user_id)

    async def set_password(self, user_id: str, new: str) -> None:
        users = self._management.users
        await users.set_password(await _managed_user(self._management, self._identity, user_id), new)
        await users.end_sessions(user_id, but=self.token.name)

    async def api_token(
        self, milliseconds: int, cluster_id: str, description: str, user_id: str
    ) -> tuple[Token, str]:
        """For the caller or, by an admin, for a service user."""
        management, owner = self._management, self.user
        if user_id not in ("", owner.name):
            owner = self._service_user(user_id)
        check_limit(management, self._identity, cluster_id, "clusterId")
        provider = self.token.auth_provider if owner is self.user else "local"
        return await management.tokens.issue(
            owner,
            Purpose.API,
            milliseconds=milliseconds,
            cluster=cluster_id,
            description=description,
            provider=provider,
        )

    def _service_user(self, user_id: str) -> User:
        user = self._management.state.users.by_id.get(user_id)
        if not (self._identity.admin and user and user.service_user):
            raise denied("a token for someone else can be made only by an admin, and only for a service user")
        return user

    async def kubeconfig(self, base: str, clusters: list[Cluster]) -> str:
        config: dict[str, list[object]] = {"clusters": [], "users": [], "contexts": []}
        authority = self._management.authority
        trust = (
            {"certificate-authority-data": base64.b64encode(authority.encode()).decode()} if authority else {}
        )
        for cluster in clusters:
            name = cluster.name
            config["clusters"].append(
                {"name": name, "cluster": {"server": f"{base}/k8s/clusters/{cluster.id}", **trust}}
            )
            config["users"].append({"name": name, "user": {"token": await self._token_for(cluster)}})
            config["contexts"].append({"name": name, "context": {"cluster": name, "user": name}})
        return dump_yaml(
            {"apiVersion": "v1", "kind": "Config", **config, "current-context": clusters[0].name}
        ).decode()

    async def _token_for(self, cluster: Cluster) -> str:
        """One that works there alone. A limited token gets itself back: a new one would outlast it."""
        if self._identity.limit:
            return self._presented
        _, text = await self._management.tokens.issue(
            self.user,
            Purpose.KUBECONFIG,
            cluster=cluster.id,
            description="kubeconfig",
            provider=self.token.auth_provider,
        )
        return text
