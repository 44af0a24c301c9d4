"""Decides who a credential belongs to in the cluster that a request addresses."""

from dataclasses import dataclass

from gateway.access.identity import Identity
from gateway.apispec.call import Call
from gateway.auth.credential import Credential
from gateway.auth.impersonation import impersonate
from gateway.clusters.cluster import Cluster
from gateway.errors import denied, not_found, unauthorized
from gateway.management.access import Limited
from gateway.management.accounts import Account
from gateway.management.model import Token, User
from gateway.management.service import Management
from gateway.signals import Answers

# A review's answer is shared for this long. With the sweep of open streams that keeps within 2 s.
REVIEW_SECONDS = 1.4

# Where a request's scope holds its Caller.
CALLER = "drover.caller"
_TOKEN_REVIEWS = "/apis/authentication.k8s.io/v1/tokenreviews"


@dataclass(frozen=True, slots=True)
class Caller:
    identity: Identity
    cluster: Cluster
    credential: Credential
    # Set when the credential is one of Drover's own, whoever it impersonates.
    token: Token | None = None
    user: User | None = None
    # Whose credential it is. Differs from `identity` under impersonation.
    holder: str = ""

    def account(self, management: Management) -> Account:
        return Account(management, self.identity, self.token, self.credential.token)

    def describe(self) -> dict[str, object]:
        """For the audit log."""
        return {
            "user": self.holder,
            "username": self.user and (self.user.username or self.user.display_name),
            "token": self.token and self.token.name,
            "impersonating": self.identity.user if self.identity.impersonation else None,
        }


def caller_of(call: Call) -> Caller:
    """Of a request that has been authenticated."""
    caller: Caller = call.scope[CALLER]
    return caller


def reach(management: Management, caller: Caller, cluster_id: str) -> Cluster:
    """A cluster that a request names besides the one that it addresses."""
    limit = caller.identity.cluster or (caller.token and caller.token.cluster_name)
    cluster = management.registry.clusters.get(cluster_id)
    if cluster is None or (limit and limit != cluster_id):
        raise not_found(f"there is no cluster {cluster_id!r} that you may use")
    if caller.identity.local and not management.may_enter(caller.identity, cluster):
        raise not_found(f"there is no cluster {cluster_id!r} that you may use")
    return cluster


class Authenticator:
    def __init__(self, management: Management) -> None:
        self._management = management
        self._reviews: Answers[Identity | None] = Answers(REVIEW_SECONDS)

    async def authenticate(
        self, credential: Credential | None, cluster_id: str, about: str | None = None
    ) -> Caller:
        """`about` is the cluster that the URL belongs to, or "": a token limited to one works only there."""
        if credential is None:
            raise unauthorized()
        management = self._management
        cluster = management.registry.clusters.get(cluster_id)
        token = user = None
        if credential.ours:
            # Users and tokens come from the local cluster's cache, which must be in contact like any other.
            if refusal := management.local.authority.refusal(None):
                raise refusal
            verified = await management.tokens.verify(credential.token)
            if verified is None:
                raise unauthorized()
            token, user = verified
            if token.cluster_name and about not in (None, token.cluster_name):
                raise unauthorized()
            identity: Identity | None = management.access.identity(user)
            assert identity
            if token.cluster_name:
                identity = Limited.by(token, identity)
            if cluster is None or not management.may_enter(identity, cluster):
                raise (not_found if identity.admin else denied)(
                    f"there is no cluster {cluster_id!r} that you may use"
                )
        elif cluster is None or cluster.connection.attached:
            raise unauthorized()
        else:
            identity = await self._reviews.get(
                (cluster, credential.token), lambda: _review(cluster, credential.token)
            )
        holder = identity.user if identity else ""
        if identity and credential.impersonation:
            caller, asked = identity, credential.impersonation
            # An answer from before an RBAC change that this process has seen is not used again.
            changes = cluster.live.authority.changed.count if cluster.live else 0
            question = cluster, caller, asked, changes
            identity = await self._reviews.get(question, lambda: impersonate(caller, cluster, asked))
        if identity is None:
            raise unauthorized()
        return Caller(identity, cluster, credential, token, user, holder)


async def _review(cluster: Cluster, token: str) -> Identity | None:
    if not (token.isascii() and token.isprintable()):
        return None
    reply = await cluster.connection.client.call("POST", _TOKEN_REVIEWS, {"spec": {"token": token}})
    status = reply.get("status", {})
    if not status.get("authenticated"):
        return None
    return Identity(status["user"]["username"], tuple(status["user"].get("groups", ())), cluster.id, token)
