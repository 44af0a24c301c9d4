"""Drover's own users, and the identity that each has in every cluster."""

from gateway.access.identity import Identity
from gateway.cache.cache import Cache
from gateway.kube.client import Client
from gateway.management.passwords import Passwords
from gateway.management.records import Record, Records

ADMIN_ROLE = "admin"
GROUPS = ("system:authenticated", "system:cattle:authenticated")


class User(Record):
    username: str = ""
    display_name: str = ""
    enabled: bool | None = None
    must_change_password: bool = False

    @property
    def active(self) -> bool:
        # The name becomes the Kubernetes user, so it may never be one that Kubernetes gives a meaning.
        return self.enabled is not False and not self.metadata.deletion_timestamp and ":" not in self.name


class GlobalRoleBinding(Record):
    global_role_name: str = ""
    user_name: str = ""


class Users:
    def __init__(self, client: Client, cache: Cache) -> None:
        self.records = Records("User", User, client, cache)
        self.bindings = Records("GlobalRoleBinding", GlobalRoleBinding, client, cache)
        self.passwords = Passwords(client)
        self._admins: tuple[int, frozenset[str]] = -1, frozenset()

    @property
    def admins(self) -> frozenset[str]:
        if self._admins[0] != self.bindings.changed.count:
            bindings = self.bindings.by_id.values()
            found = frozenset(
                binding.user_name for binding in bindings if binding.global_role_name == ADMIN_ROLE
            )
            self._admins = self.bindings.changed.count, found
        return self._admins[1]

    def named(self, username: str) -> User | None:
        return next(
            (user for user in self.records.by_id.values() if username and user.username == username), None
        )

    def identity(self, user: User) -> Identity:
        return Identity(user.name, GROUPS, admin=user.name in self.admins)
