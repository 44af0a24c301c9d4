"""Who a caller is."""

from dataclasses import dataclass, field


@dataclass(frozen=True, slots=True)
class Identity:
    # The name and groups that Kubernetes authorizes.
    user: str
    groups: tuple[str, ...]
    # The only cluster in which the identity holds. None for Drover's own users, who are known in all.
    cluster: str | None = None
    # The caller's own Kubernetes token, which goes upstream in place of Drover's credential.
    token: str | None = field(default=None, repr=False)
    # The Impersonate-* headers by which the caller asked for this identity, once they have been checked.
    impersonation: tuple[tuple[str, str], ...] = ()
    # One of Drover's users who holds the global role admin.
    admin: bool = False
    # One of Drover's users whose token is limited to this cluster: only their roles in it count.
    limit: str = ""

    @property
    def local(self) -> bool:
        """One of Drover's own users, acting as themselves."""
        return self.cluster is None
